// Finds an artifact's descriptor symbol without loading the file.
#ifndef KILN_CLIENT_LOADER_ELF_SCAN_H
#define KILN_CLIENT_LOADER_ELF_SCAN_H

#include "client/base/contents.h"

// Checks that `file` is a whole shared object for this machine with exactly one descriptor, and
// points `symbol` at that name within it. `path` is for messages.
bool elf_find_descriptor(const struct contents *file, const char *path, const char **symbol,
                         struct kiln_error *error);

#endif
