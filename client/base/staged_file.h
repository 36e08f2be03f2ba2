// An output file that is written under a temporary name, and appears whole or not at all.
#ifndef KILN_CLIENT_BASE_STAGED_FILE_H
#define KILN_CLIENT_BASE_STAGED_FILE_H

#include "client/lib/kiln.h"

#include <sys/types.h>

// All zero is a valid state, in which only staged_file_open and staged_file_discard apply.
struct staged_file {
    const char *path; // borrowed
    char *temporary;
    int descriptor; // -1 once closed
};

// Refuses a path that can't be a file's, or that holds something other than a regular file, which a
// rename would destroy.
bool staged_file_check(const char *path, struct kiln_error *error);

// Creates missing folders. `mode` is reduced by the umask.
bool staged_file_open(struct staged_file *file, const char *path, mode_t mode,
                      struct kiln_error *error);
bool staged_file_write(struct staged_file *file, const void *bytes, size_t size,
                       struct kiln_error *error);

// Closing can fail, so a set of files is closed before the first of them is published.
bool staged_file_close(struct staged_file *file, struct kiln_error *error);
bool staged_file_publish(struct staged_file *file, struct kiln_error *error);

// Removes whatever wasn't published. Every opened file ends with this call.
void staged_file_discard(struct staged_file *file);

// All of those steps, for one file whose bytes are at hand.
bool staged_file_save(const char *path, const void *bytes, size_t size, struct kiln_error *error);

#endif
