// Opens and closes a shared cache, and keeps account of its trouble.
#include "storage/shared/state.h"

#include <stdio.h>
#include <stdlib.h>

enum { QUIET_MILLISECONDS = 10000, MIN_REST_MILLISECONDS = 1000, MAX_REST_MILLISECONDS = 60000 };
enum { REST_FACTOR = 4 };

struct shared_cache *shared_open(const struct shared_settings *settings) {
    struct shared_cache *shared = malloc(sizeof *shared);
    if (!shared || !couriers_prepare()) {
        free(shared);
        return NULL;
    }
    *shared = (struct shared_cache){.settings = *settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (settings->mode == SHARED_READ_ONLY || outbox_open(shared))
        return shared;
    shared_close(shared);
    return NULL;
}

void shared_close(struct shared_cache *shared) {
    if (!shared)
        return;
    outbox_close(shared);
    while (shared->idle_count > 0)
        courier_close(shared->idle_couriers[--shared->idle_count]);
    couriers_finish();
    free(shared);
}

void shared_note_trouble(struct shared_cache *shared, const struct transfer *transfer) {
    bool is_write = transfer->source != NULL;
    uint64_t now = monotonic_milliseconds();
    shared->errors++;
    pthread_mutex_lock(&shared->lock);
    bool is_quiet = now < shared->quiet_time[is_write];
    if (!is_quiet)
        shared->quiet_time[is_write] = now + QUIET_MILLISECONDS;
    pthread_mutex_unlock(&shared->lock);
    if (is_quiet)
        return;
    char path[OBJECT_PATH_SIZE], text[sizeof path + sizeof transfer->error.text + 64];
    object_path(transfer->address, path);
    snprintf(text, sizeof text, "can't %s the shared cache: %s, at %s", is_write ? "write" : "read",
             transfer->error.text, path + 1);
    shared->settings.report(text);
}

// A store that refuses connections costs nothing to try again. One that hangs can hold up a request
// for a fifth of the time at most.
uint64_t shared_resume_time(const struct transfer *transfer) {
    uint64_t rest = REST_FACTOR * transfer->milliseconds;
    return monotonic_milliseconds() + (rest < MIN_REST_MILLISECONDS   ? MIN_REST_MILLISECONDS
                                       : rest > MAX_REST_MILLISECONDS ? MAX_REST_MILLISECONDS
                                                                      : rest);
}

struct shared_condition shared_examine(const struct shared_cache *shared) {
    if (!shared)
        return (struct shared_condition){0};
    return (struct shared_condition){shared->errors, shared->writes, shared->pending_writes,
                                     shared->dropped_writes, shared->is_offline};
}
