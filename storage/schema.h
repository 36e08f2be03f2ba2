// The cache's tables and the settings of its one writing connection.
#ifndef KILN_STORAGE_SCHEMA_H
#define KILN_STORAGE_SCHEMA_H

#include "storage/database.h"

enum { SCHEMA_PAGE_SIZE = 65536 };

// Brings an empty or an older database to this version. Leaves one untouched, and fails, if it has
// a later version or is not kiln's; with STORAGE_DAMAGED_FILE if only a damaged header says so. The
// log is checkpointed at `log_pages`.
bool schema_prepare(struct database *writer, int log_pages, struct storage_error *error);

#endif
