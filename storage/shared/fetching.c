// Reads entries from a shared cache into nameless files, on the caller's thread.
#include "storage/shared/state.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct download {
    struct transfer transfer; // first, so that the two pointers convert
    struct unpacker unpacker;
    const struct folder *folder;
    int contents;
};

// One call of shared_fetch.
struct errand {
    struct shared_cache *shared;
    const struct shared_search *search;
    struct courier *courier;
    size_t started;
    uint64_t deadline; // for starting more
    struct storage_error *error;
    bool met_trouble;
};

static struct courier *borrow_courier(struct shared_cache *shared) {
    pthread_mutex_lock(&shared->lock);
    struct courier *idle = shared->idle_count ? shared->idle_couriers[--shared->idle_count] : NULL;
    pthread_mutex_unlock(&shared->lock);
    return idle ? idle : courier_open(shared->settings.location, shared_patience(shared));
}

static void return_courier(struct shared_cache *shared, struct courier *courier) {
    pthread_mutex_lock(&shared->lock);
    bool is_kept = shared->idle_count < MAX_IDLE_COURIERS;
    if (is_kept)
        shared->idle_couriers[shared->idle_count++] = courier;
    pthread_mutex_unlock(&shared->lock);
    if (!is_kept)
        courier_close(courier);
}

// After its rest, an offline store is tried by one caller, while the others go on without it.
static bool may_ask(struct shared_cache *shared) {
    uint64_t now = monotonic_milliseconds();
    pthread_mutex_lock(&shared->lock);
    bool may = !shared->is_offline || now >= shared->resume_time;
    if (may && shared->is_offline)
        shared->resume_time = now + shared_patience(shared);
    pthread_mutex_unlock(&shared->lock);
    return may;
}

static void note_availability(struct shared_cache *shared, const struct transfer *transfer) {
    pthread_mutex_lock(&shared->lock);
    shared->is_offline = transfer->outcome == TRANSFER_UNAVAILABLE;
    shared->resume_time = shared_resume_time(transfer);
    pthread_mutex_unlock(&shared->lock);
}

static bool keep_contents(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                          struct storage_error *error) {
    struct download *download =
        (struct download *)((char *)unpacker - offsetof(struct download, unpacker));
    if (download->contents < 0)
        download->contents =
            folder_make_file(download->folder, unpacker->stream.contents_size, error);
    while (download->contents >= 0 && size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(download->contents, bytes, size));
        if (written < 0)
            return storage_fail(error, "the daemon can't write in its cache folder: %m");
        bytes += written;
        size -= (size_t)written;
    }
    return download->contents >= 0;
}

static void give_up(struct errand *errand) {
    errand->started = errand->search->count;
    courier_abandon(errand->courier);
}

static void start_more(struct errand *errand) {
    if (monotonic_milliseconds() >= errand->deadline)
        errand->started = errand->search->count;
    while (errand->started < errand->search->count && courier_has_room(errand->courier)) {
        const struct cache_address *address = &errand->search->addresses[errand->started++];
        struct download *download = malloc(sizeof *download);
        if (!download)
            continue;
        *download = (struct download){
            .transfer = {.address = address, .unpacker = &download->unpacker},
            .unpacker.keep = keep_contents,
            .folder = errand->shared->settings.folder,
            .contents = -1,
        };
        unpacker_start(&download->unpacker, address);
        courier_start(errand->courier, &download->transfer);
    }
}

static void note_outcome(struct errand *errand, const struct transfer *transfer) {
    if (transfer->outcome != TRANSFER_ABANDONED)
        note_availability(errand->shared, transfer);
    if (transfer->outcome == TRANSFER_FAILED || transfer->outcome == TRANSFER_UNAVAILABLE) {
        shared_note_trouble(errand->shared, transfer);
        *errand->error = transfer->error;
        errand->met_trouble = true;
    }
    if (transfer->outcome == TRANSFER_UNAVAILABLE)
        give_up(errand);
}

static void finish(struct errand *errand, struct download *download) {
    const struct shared_search *search = errand->search;
    const struct object_stream *stream = &download->unpacker.stream;
    struct shared_entry entry = {download->unpacker.record, (size_t)stream->record_size,
                                 download->contents, stream->contents_size};
    note_outcome(errand, &download->transfer);
    if (download->transfer.outcome == TRANSFER_DONE)
        search->arrive(search->user, (size_t)(download->transfer.address - search->addresses),
                       &entry);
    if (entry.contents >= 0)
        close(entry.contents);
    free(entry.record);
    free(download);
}

bool shared_fetch(struct shared_cache *shared, const struct shared_search *search,
                  struct storage_error *error) {
    struct errand errand = {shared, search, .error = error};
    if (search->count == 0 || search->waited >= shared_patience(shared) || !may_ask(shared) ||
        !(errand.courier = borrow_courier(shared)))
        return true;
    errand.deadline = monotonic_milliseconds() + shared_patience(shared) - search->waited;
    for (start_more(&errand); !courier_is_idle(errand.courier); start_more(&errand)) {
        if (*search->cancelled)
            give_up(&errand);
        struct transfer *transfer = courier_wait(errand.courier);
        if (transfer)
            finish(&errand, (struct download *)transfer);
    }
    return_courier(shared, errand.courier);
    return !errand.met_trouble;
}
