// Tells, in one system call, that nothing has happened to a set of paths: not to the files, nor in
// any folder on the way to them. Any thread may call.
//
// It sees neither mounts nor another machine's writes, so it vouches for a second at a time.
#ifndef KILN_TOOLCHAIN_LOOKOUT_H
#define KILN_TOOLCHAIN_LOOKOUT_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct lookout {
    pthread_mutex_t lock;
    int events;           // from inotify, or -1 if it can't vouch for anything
    uint64_t quiet_until; // in nanoseconds
};

void lookout_open(struct lookout *lookout);
void lookout_close(struct lookout *lookout);

// `path` is absolute, and need not exist. Add all paths before the first check.
void lookout_add(struct lookout *lookout, const char *path);

// Returns what `is_unchanged` does, but spares the call if all has been quiet since it was true.
bool lookout_check(struct lookout *lookout, bool (*is_unchanged)(const void *user),
                   const void *user);

#endif
