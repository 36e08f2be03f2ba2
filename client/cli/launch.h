// What a private daemon is started with, and starting one.
#ifndef KILN_CLIENT_CLI_LAUNCH_H
#define KILN_CLIENT_CLI_LAUNCH_H

#include "client/cli/call.h"

#include <limits.h>
#include <sys/types.h>

struct launch {
    char cache[PATH_MAX];
    char program[PATH_MAX];
    char compiler[PATH_MAX]; // empty if there is none, which is for the daemon to report
    const char *cache_size;  // or null for the daemon's default
    char socket[24];         // a file name, made from a digest of all the above
    bool is_temporary;       // it serves one command, from a folder that is then removed
    pid_t child;             // the daemon last started, or 0
};

// Sets `cache` from the environment.
bool launch_find_cache(struct launch *launch, struct kiln_error *error);

// Makes an empty `cache` among the temporary files. launch_remove follows a success.
bool launch_make_temporary(struct launch *launch, struct kiln_error *error);

// Ends a temporary daemon, and removes its folder.
void launch_remove(const struct launch *launch);

// Sets the rest, and makes `cache`, which must exist by now, absolute.
bool launch_identify(struct launch *launch, struct kiln_error *error);

// Starts the daemon in `folder`, with `log` as its output, and waits until it listens.
bool launch_daemon(struct launch *launch, int folder, int log, const struct call *call,
                   struct kiln_error *error);

#endif
