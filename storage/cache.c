// Opens, maintains and closes the cache.
#include "storage/cache_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct digest record_checksum(const struct cache_address *address, uint64_t size,
                              const void *record, size_t record_size) {
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, address->namespace);
    digester_add_number(&digester, address->kind);
    digester_add(&digester, &address->key, sizeof address->key);
    digester_add_number(&digester, size);
    digester_add_field(&digester, record, record_size);
    return digester_finish(&digester);
}

// SHA-256 of the bytes themselves was two fifths of the daemon's time for a large hit. This has
// only accidents to find, and the client checks each file's SHA-256.
struct digest chunk_checksum(const struct digest *key, uint64_t offset, const void *bytes,
                             size_t size) {
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, key, sizeof *key);
    digester_add_number(&digester, offset);
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    digester_add_number(&digester, hash.low64);
    digester_add_number(&digester, hash.high64);
    return digester_finish(&digester);
}

const char *cache_kind_name(enum cache_kind kind) {
    static const char *const names[CACHE_KIND_COUNT] = {"artifact", "kernel", "graph-hash"};
    return names[kind];
}

bool cache_address_equal(const struct cache_address *a, const struct cache_address *b) {
    return digest_equal(&a->key, &b->key) && a->kind == b->kind &&
           strcmp(a->namespace, b->namespace) == 0;
}

size_t cache_chunk_size(uint64_t contents_size, uint64_t offset) {
    uint64_t rest = contents_size - offset;
    return rest < CACHE_CHUNK_SIZE ? (size_t)rest : CACHE_CHUNK_SIZE;
}

static struct cache *new_cache(const struct folder *folder, uint64_t limit, cache_report *report) {
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->folder = folder;
    snprintf(cache->path, sizeof cache->path, "%s/" CACHE_FILE, folder->path);
    cache->limit = limit;
    cache->report = report;
    cache->ballast = -1;
    usage_init(&cache->usage);
    ledger_init(&cache->ledger);
    STAILQ_INIT(&cache->memos);
    cache->file_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    cache->readers_lock = cache->memos_lock = cache->flush_lock = cache->writer_lock =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return cache;
}

static void free_cache(struct cache *cache) {
    cache_disconnect(cache);
    cache_drop_ballast(cache);
    ledger_destroy(&cache->ledger);
    usage_destroy(&cache->usage);
    free(cache);
}

struct cache *cache_open(const struct folder *folder, uint64_t limit, cache_report *report,
                         struct storage_error *error) {
    struct cache *cache = new_cache(folder, limit, report);
    if (!cache) {
        storage_fail(error, "out of memory");
        return NULL;
    }
    struct storage_error cause;
    if (cache_maintain(cache, &cause) || !cache->is_offline || cause.fault == STORAGE_DISK)
        return cache; // a failure will recur in the next maintenance, whose caller reports it
    storage_fail(error, "can't use '%s': %s\n  move it away, or choose another cache folder",
                 cache->path, cause.text);
    free_cache(cache);
    return NULL;
}

void cache_close(struct cache *cache) {
    if (!cache)
        return;
    cache_maintain(cache, &(struct storage_error){0}); // only recency and space are at stake
    free_cache(cache);
}

bool cache_store(struct cache *cache, const struct cache_address *address,
                 const struct cache_source *source, struct storage_error *error) {
    cache_flush_memos(cache);
    return cache_write(cache, address, source, error);
}

bool cache_maintain(struct cache *cache, struct storage_error *error) {
    cache_flush_memos(cache);
    if (!cache_lock_writer(cache, error))
        return false;
    bool done = cache_save_recency(cache, error) && cache_make_room(cache, 0, error) &&
                cache_shrink(cache, error);
    cache_take_ballast(cache);
    return cache_unlock_writer(cache, done, error);
}

struct cache_totals cache_measure(struct cache *cache, const char *namespace) {
    struct cache_totals totals = ledger_read(&cache->ledger, namespace);
    cache_count_memos(cache, namespace, &totals);
    return totals;
}

struct cache_condition cache_examine(const struct cache *cache) {
    return (struct cache_condition){cache->limit, cache->damaged_entries, cache->damaged_files,
                                    cache->is_offline};
}
