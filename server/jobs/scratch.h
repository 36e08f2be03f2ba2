// Files in a job's scratch folder, by their plain names. Any thread may call.
#ifndef KILN_JOBS_SCRATCH_H
#define KILN_JOBS_SCRATCH_H

#include "server/jobs/failure.h"

#include <stdio.h>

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

#endif
