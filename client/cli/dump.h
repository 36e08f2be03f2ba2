// Writes the program's text after each stage to a folder, as 01-import.txt and so on.
#ifndef KILN_CLIENT_CLI_DUMP_H
#define KILN_CLIENT_CLI_DUMP_H

#include "client/lib/kiln.h"

#include <limits.h>
#include <stdio.h>

// Set `folder`, and zero the rest.
struct dump {
    const char *folder;
    unsigned count;
    char stage[64], path[PATH_MAX];
    FILE *file;
    struct kiln_error error; // the first, as a callback can't return one
};

// A kiln_dump_callback, whose `user` is a dump.
void dump_write(void *user, const char *stage, const char *text, size_t size);

// Closes the last file, reports any failure, and leaves the dump ready to start again.
bool dump_finish(struct dump *dump, struct kiln_error *error);

#endif
