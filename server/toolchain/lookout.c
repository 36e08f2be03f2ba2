// Watches paths with inotify, whose events are queued before the change that causes them returns.
#include "server/toolchain/lookout.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <uv.h>

enum {
    CHANGES =
        IN_ATTRIB | IN_MODIFY | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF,
    MAX_LINKS = 16,
    VOUCHED_NANOSECONDS = 1000000000,
};

void lookout_open(struct lookout *lookout) {
    *lookout =
        (struct lookout){PTHREAD_MUTEX_INITIALIZER, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), 0};
}

void lookout_close(struct lookout *lookout) {
    if (lookout->events >= 0)
        close(lookout->events);
    lookout->events = -1;
}

static bool watch_way(int events, const char *path, int links_left);

// `folder_size` is the length of the link's folder, with its slash.
static bool watch_link(int events, const char *path, int folder_size, int links_left) {
    char target[PATH_MAX], whole[2 * PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target - 1);
    if (size < 0)
        return true;
    target[size] = '\0';
    snprintf(whole, sizeof whole, "%.*s%s", target[0] == '/' ? 0 : folder_size, path, target);
    return links_left > 0 && watch_way(events, whole, links_left - 1);
}

// What is missing would have to appear in the folder before it, which is watched.
static bool watch_way(int events, const char *path, int links_left) {
    char start[PATH_MAX];
    for (int end = 1;; end += 1 + (int)strcspn(path + end + 1, "/")) {
        snprintf(start, sizeof start, "%.*s", end, path);
        if (!watch_link(events, start, (int)(strrchr(start, '/') + 1 - start), links_left))
            return false;
        if (inotify_add_watch(events, start, CHANGES) < 0)
            return errno == ENOENT || errno == ENOTDIR;
        if (!path[end])
            return true;
    }
}

void lookout_add(struct lookout *lookout, const char *path) {
    if (lookout->events >= 0 && (path[0] != '/' || !watch_way(lookout->events, path, MAX_LINKS)))
        lookout_close(lookout);
}

static bool take_events(const struct lookout *lookout) {
    char events[16 << 10];
    return read(lookout->events, events, sizeof events) >= 0 || errno != EAGAIN;
}

// The lock keeps a thread from trusting the quiet while another is looking into an event.
bool lookout_check(struct lookout *lookout, bool (*is_unchanged)(const void *user),
                   const void *user) {
    if (lookout->events < 0)
        return is_unchanged(user);
    pthread_mutex_lock(&lookout->lock);
    uint64_t now = uv_hrtime();
    if (take_events(lookout) || now >= lookout->quiet_until)
        lookout->quiet_until = is_unchanged(user) ? now + VOUCHED_NANOSECONDS : 0;
    bool is_quiet = lookout->quiet_until > 0;
    pthread_mutex_unlock(&lookout->lock);
    return is_quiet;
}
