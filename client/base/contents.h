// A whole input file in memory: mapped if it is a regular file, and read if it is a pipe.
#ifndef KILN_CLIENT_BASE_CONTENTS_H
#define KILN_CLIENT_BASE_CONTENTS_H

#include "client/lib/kiln.h"

struct contents {
    uint8_t *bytes; // read-only, and null for an empty file
    size_t size;
    bool regular; // the file can be read again
};

// On failure `contents` is left empty. The caller releases it.
bool contents_load(struct contents *contents, const char *path, struct kiln_error *error);
void contents_release(struct contents *contents);

#endif
