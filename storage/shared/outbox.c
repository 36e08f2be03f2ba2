// Writes entries to a shared cache on a thread of its own, from a bounded queue.
#include "storage/shared/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A small entry waits as a copy in memory. A large one holds on to its descriptors and disk space.
enum { MAX_COPY_SIZE = 1 << 20, MAX_COPIED_BYTES = 64 << 20, MAX_HELD_COUNT = 64 };
#define MAX_HELD_BYTES OBJECT_MAX_SIZE

// With a second's rest between them, the attempts outlast a store's restart.
enum { MAX_ATTEMPTS = 30, CLOSING_MILLISECONDS = 60000 };

struct parcel {
    struct transfer transfer; // first, so that the two pointers convert
    TAILQ_ENTRY(parcel) link;
    char namespace[CACHE_NAMESPACE_SIZE];
    struct cache_address address;
    struct cache_source source;
    void (*release)(const void *user); // null for a copy
    int attempts;
    uint8_t bytes[]; // the record, and then a copy's contents
};

static bool read_copy(const void *contents, uint64_t offset, uint8_t *bytes, size_t size) {
    memcpy(bytes, (const uint8_t *)contents + offset, size);
    return true;
}

static struct parcel *pack(const struct cache_address *address, const struct cache_source *source,
                           bool is_copy) {
    struct parcel *parcel =
        malloc(sizeof *parcel + source->record_size + (is_copy ? source->size : 0));
    if (!parcel)
        return NULL;
    *parcel = (struct parcel){.transfer = {.address = &parcel->address, .source = &parcel->source},
                              .address = {parcel->namespace, address->kind, address->key},
                              .source = *source};
    snprintf(parcel->namespace, sizeof parcel->namespace, "%s", address->namespace);
    parcel->source.record = parcel->bytes;
    if (source->record_size > 0)
        memcpy(parcel->bytes, source->record, source->record_size);
    if (!is_copy)
        return parcel;
    uint8_t *contents = parcel->bytes + source->record_size;
    parcel->source.read = read_copy;
    parcel->source.user = contents;
    if (source->size == 0 || source->read(source->user, 0, contents, (size_t)source->size))
        return parcel;
    free(parcel);
    return NULL;
}

// With the lock. `sign` is 1 or -1.
static void book(struct shared_cache *shared, const struct parcel *parcel, int sign) {
    struct outbox *outbox = &shared->outbox;
    uint64_t size = object_size(&parcel->source), factor = (uint64_t)sign;
    shared->pending_writes += factor;
    outbox->copied_bytes += parcel->release ? 0 : factor * (size + sizeof *parcel);
    outbox->held_bytes += parcel->release ? factor * size : 0;
    outbox->held_count += parcel->release ? factor : 0;
}

static bool enqueue(struct shared_cache *shared, struct parcel *parcel) {
    struct outbox *outbox = &shared->outbox;
    uint64_t size = object_size(&parcel->source);
    pthread_mutex_lock(&outbox->lock);
    bool fits = parcel->release ? outbox->held_count < MAX_HELD_COUNT &&
                                      outbox->held_bytes + size <= MAX_HELD_BYTES
                                : outbox->copied_bytes + size <= MAX_COPIED_BYTES;
    if (fits) {
        book(shared, parcel, 1);
        TAILQ_INSERT_TAIL(&outbox->waiting, parcel, link);
        pthread_cond_signal(&outbox->changed);
    }
    pthread_mutex_unlock(&outbox->lock);
    return fits;
}

void shared_publish(struct shared_cache *shared, const struct cache_address *address,
                    const struct cache_source *source, void (*release)(const void *user)) {
    bool is_wanted = shared->settings.mode == SHARED_READ_WRITE;
    bool is_copy = !release || source->size <= MAX_COPY_SIZE;
    struct parcel *parcel = is_wanted ? pack(address, source, is_copy) : NULL;
    if (parcel && !is_copy)
        parcel->release = release;
    bool is_queued = parcel && enqueue(shared, parcel);
    if (!is_queued)
        free(parcel);
    shared->dropped_writes += is_wanted && !is_queued;
    if (release && (is_copy || !is_queued))
        release(source->user);
}

// The writer's thread, which has the lock except while it waits.

static void dispose(struct shared_cache *shared, struct parcel *parcel, bool is_written) {
    shared->writes += is_written;
    shared->dropped_writes += !is_written;
    book(shared, parcel, -1);
    if (parcel->release)
        parcel->release(parcel->source.user);
    free(parcel);
}

static void give_up(struct shared_cache *shared) {
    struct outbox *outbox = &shared->outbox;
    courier_abandon(outbox->courier);
    for (struct parcel *parcel = TAILQ_FIRST(&outbox->waiting), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        dispose(shared, parcel, false);
    }
    TAILQ_INIT(&outbox->waiting);
}

// One that the store keeps failing on goes to the back, so that it holds up no other for long.
static void conclude(struct shared_cache *shared, struct parcel *parcel) {
    struct outbox *outbox = &shared->outbox;
    enum transfer_outcome outcome = parcel->transfer.outcome;
    if (outcome == TRANSFER_FAILED || outcome == TRANSFER_UNAVAILABLE)
        shared_note_trouble(shared, &parcel->transfer);
    if (outcome == TRANSFER_UNAVAILABLE)
        outbox->resume_time = shared_resume_time(&parcel->transfer);
    if (outcome == TRANSFER_UNAVAILABLE && parcel->attempts < MAX_ATTEMPTS)
        TAILQ_INSERT_TAIL(&outbox->waiting, parcel, link);
    else
        dispose(shared, parcel, outcome == TRANSFER_DONE);
    if (outcome == TRANSFER_UNAVAILABLE && outbox->closing_time)
        give_up(shared);
}

static void start_more(struct outbox *outbox) {
    if (!outbox->closing_time && monotonic_milliseconds() < outbox->resume_time)
        return;
    for (struct parcel *parcel;
         courier_has_room(outbox->courier) && (parcel = TAILQ_FIRST(&outbox->waiting));) {
        TAILQ_REMOVE(&outbox->waiting, parcel, link);
        parcel->attempts++;
        courier_start(outbox->courier, &parcel->transfer);
    }
}

static void wait_for_work(struct outbox *outbox) {
    struct timespec until = {(time_t)(outbox->resume_time / 1000),
                             (long)(outbox->resume_time % 1000) * 1000000};
    if (TAILQ_EMPTY(&outbox->waiting))
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    else
        pthread_cond_timedwait(&outbox->changed, &outbox->lock, &until);
}

static void wait_for_store(struct shared_cache *shared) {
    struct outbox *outbox = &shared->outbox;
    pthread_mutex_unlock(&outbox->lock);
    struct transfer *transfer = courier_wait(outbox->courier);
    pthread_mutex_lock(&outbox->lock);
    if (transfer)
        conclude(shared, (struct parcel *)transfer);
    if (outbox->closing_time && monotonic_milliseconds() >= outbox->closing_time)
        give_up(shared);
}

static void *write_parcels(void *argument) {
    struct shared_cache *shared = argument;
    struct outbox *outbox = &shared->outbox;
    pthread_mutex_lock(&outbox->lock);
    while (!outbox->closing_time || shared->pending_writes > 0) {
        start_more(outbox);
        if (courier_is_idle(outbox->courier))
            wait_for_work(outbox);
        else
            wait_for_store(shared);
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

bool outbox_open(struct shared_cache *shared) {
    struct outbox *outbox = &shared->outbox;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&outbox->changed, &attributes);
    pthread_mutex_init(&outbox->lock, NULL);
    TAILQ_INIT(&outbox->waiting);
    outbox->courier = courier_open(shared->settings.location, shared_patience(shared));
    if (outbox->courier && pthread_create(&outbox->writer, NULL, write_parcels, shared) == 0)
        return true;
    courier_close(outbox->courier);
    outbox->courier = NULL;
    return false;
}

void outbox_close(struct shared_cache *shared) {
    struct outbox *outbox = &shared->outbox;
    if (!outbox->courier)
        return;
    pthread_mutex_lock(&outbox->lock);
    outbox->closing_time = monotonic_milliseconds() + CLOSING_MILLISECONDS;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->writer, NULL);
    courier_close(outbox->courier);
}
