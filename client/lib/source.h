// Bytes to hash or to send, in a file or in memory, read a part at a time. A file is never mapped,
// so one that shrinks meanwhile is an error and not a SIGBUS.
#ifndef KILN_CLIENT_LIB_SOURCE_H
#define KILN_CLIENT_LIB_SOURCE_H

#include "client/lib/waiter.h"
#include "proto/digest.h"
#include "proto/wire.h"

#include <sys/stat.h>

// Small enough to stay in the cache between being read and being hashed.
enum { SOURCE_PART_SIZE = 256 << 10 };

// All zero is an empty source in memory.
struct source {
    uint64_t size;
    const uint8_t *bytes; // in memory: borrowed
    const char *path;     // in a file: borrowed, and the rest apply
    int descriptor;
    struct stat status;
    uint8_t *buffer;
};

// Opens a regular file. On failure the source is left empty.
bool source_open(struct source *source, const char *path, struct kiln_error *error);
void source_close(struct source *source);

// Gives at least one byte from `offset`, which is below the size, until the next read.
bool source_read(const struct source *source, uint64_t offset, struct wire_bytes *part,
                 struct kiln_error *error);

bool source_digest(const struct source *source, const struct waiter *waiter, struct digest *digest,
                   struct kiln_error *error);

// Whether `path` names the open file, and that hasn't been written since it was opened.
bool source_is_at(const struct source *source, const char *path);

#endif
