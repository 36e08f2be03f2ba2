// Files in a job's scratch folder, by their plain names. Any thread may call.
#ifndef KILN_SERVER_BASE_SCRATCH_H
#define KILN_SERVER_BASE_SCRATCH_H

#include "proto/digest.h"
#include "server/base/failure.h"
#include "storage/folder.h"

#include <stdio.h>

// As folder_make_scratch.
bool scratch_make_folder(const struct folder *folder, uint64_t size, char path[SCRATCH_PATH_SIZE],
                         struct failure *failure);

// Returns NULL on failure. The stream's own errors show in scratch_finish, which closes it.
FILE *scratch_create(const char *folder, const char *name, struct failure *failure);
bool scratch_finish(FILE *file, struct failure *failure);
// The two in one.
bool scratch_write(const char *folder, const char *name, const void *bytes, size_t size,
                   struct failure *failure);
// Records why a write has just failed.
bool scratch_fail(struct failure *failure);

bool scratch_exists(const char *folder, const char *name);
// Returns a descriptor for reading, or -1.
int scratch_open(const char *folder, const char *name, uint64_t *size, struct failure *failure);
// Reads exactly `size` bytes.
bool scratch_read(int descriptor, uint64_t offset, uint8_t *bytes, size_t size);
// Digests all of a file. Like the above, it leaves the cause of a failure in errno.
bool scratch_digest(int descriptor, struct digest *digest);

#endif
