// The inside of a shared cache, for the files that read it and write it.
#ifndef KILN_STORAGE_SHARED_STATE_H
#define KILN_STORAGE_SHARED_STATE_H

#include "storage/shared/courier.h"
#include "storage/shared/shared.h"

#include <pthread.h>
#include <sys/queue.h>

enum { MAX_IDLE_COURIERS = 8 };

struct outbox {
    pthread_t writer;
    struct courier *courier; // the writer's; null if the cache is read-only

    pthread_mutex_t lock; // for the rest
    pthread_cond_t changed;
    TAILQ_HEAD(, parcel) waiting;
    uint64_t copied_bytes, held_bytes, held_count; // of all parcels, waiting or under way
    uint64_t resume_time, closing_time;            // the latter is 0 until shared_close
};

struct shared_cache {
    struct shared_settings settings;
    atomic_uint_least64_t errors, writes, pending_writes, dropped_writes;
    atomic_bool is_offline;
    struct outbox outbox;

    pthread_mutex_t lock; // for the rest
    struct courier *idle_couriers[MAX_IDLE_COURIERS];
    size_t idle_count;
    uint64_t resume_time;   // of reads
    uint64_t quiet_time[2]; // until when trouble goes unreported: of reads, and of writes
};

static inline uint64_t shared_patience(const struct shared_cache *shared) {
    return 1000 * shared->settings.timeout;
}

// Counts a transfer that has failed, and reports it unless another has just been.
void shared_note_trouble(struct shared_cache *shared, const struct transfer *transfer);
// When to try again, after a transfer has found the store unavailable.
uint64_t shared_resume_time(const struct transfer *transfer);

bool outbox_open(struct shared_cache *shared);
void outbox_close(struct shared_cache *shared);

#endif
