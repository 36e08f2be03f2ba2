// The shared cache: a bucket or an HTTP cache that holds the entries of many daemons.
//
// Reads are verified, and writes happen in the background. Nothing that the store does is worse
// than a miss, and one that has failed is left alone for a while.
//
// Between shared_open and shared_close any thread may call. Only shared_fetch waits for the store.
#ifndef KILN_STORAGE_SHARED_SHARED_H
#define KILN_STORAGE_SHARED_SHARED_H

#include "storage/cache.h"
#include "storage/shared/location.h"

#include <stdatomic.h>

enum shared_mode { SHARED_READ_WRITE, SHARED_READ_ONLY };

// The pointers are borrowed until shared_close.
struct shared_settings {
    const struct location *location;
    const struct folder *folder; // for what is being downloaded
    enum shared_mode mode;
    uint64_t timeout; // in seconds
    cache_report *report;
};

struct shared_cache;

// These two are for a process that has no other thread. Opening asks nothing of the store, and
// returns NULL for want of memory or a thread. Closing first finishes the writes, for a minute at
// most, unless the store fails.
struct shared_cache *shared_open(const struct shared_settings *settings);
void shared_close(struct shared_cache *shared);

// An entry that has arrived whole. Whoever gets it may take either, and leave null or -1.
struct shared_entry {
    uint8_t *record;
    size_t record_size;
    int contents; // a nameless file, or -1 if there are none
    uint64_t size;
};

struct shared_search {
    const struct cache_address *addresses;
    size_t count;
    void (*arrive)(void *user, size_t index, struct shared_entry *entry);
    void *user;
    const atomic_bool *cancelled;
    uint64_t waited; // the milliseconds that it has spent in a queue, which count as the store's
};

// Calls `arrive`, in any order, for the entries that it finds. It asks for no more of them once the
// timeout has passed. Returns false if it met trouble, which it has counted and reported.
bool shared_fetch(struct shared_cache *shared, const struct shared_search *search,
                  struct storage_error *error);

// Queues a write, unless too much is waiting. With no `release` the source is copied. Otherwise it
// must last until `release` gets its `user`, on any thread and perhaps before this returns.
void shared_publish(struct shared_cache *shared, const struct cache_address *address,
                    const struct cache_source *source, void (*release)(const void *user));

struct shared_condition {
    uint64_t errors, writes, pending_writes, dropped_writes;
    bool is_offline; // the latest read got no answer
};

// All is zero for a null cache.
struct shared_condition shared_examine(const struct shared_cache *shared);

#endif
