// Opens, maintains and closes the cache.
#include "storage/cache_state.h"
#include "storage/schema.h"

#include <stdio.h>
#include <stdlib.h>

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

struct digest chunk_checksum(const struct digest *key, uint64_t offset, const void *bytes,
                             size_t size) {
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, key, sizeof *key);
    digester_add_number(&digester, offset);
    digester_add_field(&digester, bytes, size);
    return digester_finish(&digester);
}

size_t cache_chunk_size(uint64_t contents_size, uint64_t offset) {
    uint64_t rest = contents_size - offset;
    return rest < CACHE_CHUNK_SIZE ? (size_t)rest : CACHE_CHUNK_SIZE;
}

// Drops what a crash left half written, and counts the rest.
static bool take_stock(struct cache *cache, int64_t *latest_use, struct storage_error *error) {
    struct database *writer = cache->writer;
    cache->has_slack =
        database_run(writer, "DELETE FROM entries WHERE NOT published RETURNING id", NULL) != 0;
    for (int kind = 0; kind < CACHE_KIND_COUNT; kind++)
        cache->entries[kind] = (uint64_t)database_run(
            writer, "SELECT count(*) FROM entries WHERE kind = ?", SQL_VALUES(SQL_INTEGER(kind)));
    cache->bytes = (uint64_t)database_run(writer, "SELECT total(charge) FROM entries", NULL);
    *latest_use = database_run(writer, "SELECT max(used) FROM entries", NULL);
    return database_end(writer, error);
}

struct cache *cache_open(const struct folder *folder, uint64_t limit, struct storage_error *error) {
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        storage_fail(error, "out of memory");
        return NULL;
    }
    snprintf(cache->path, sizeof cache->path, "%s/cache.db", folder->path);
    cache->limit = limit;
    struct storage_error cause;
    int64_t latest_use;
    cache->writer = database_open(cache->path, true, &cause);
    if (!cache->writer || !schema_prepare(cache->writer, &cause) ||
        !take_stock(cache, &latest_use, &cause)) {
        storage_fail(error, "can't use '%s': %s\n  move it away, or choose another --cache-dir",
                     cache->path, cause.text);
        database_close(cache->writer);
        free(cache);
        return NULL;
    }
    usage_init(&cache->usage, latest_use);
    pthread_mutex_init(&cache->readers_lock, NULL);
    pthread_mutex_init(&cache->writer_lock, NULL);
    cache_maintain(cache, &cause); // if this fails, so will the next, whose caller reports it
    return cache;
}

void cache_close(struct cache *cache) {
    if (!cache)
        return;
    for (size_t i = 0; i < cache->idle_reader_count; i++)
        database_close(cache->idle_readers[i]);
    struct storage_error ignored; // only recency and space are at stake
    cache_maintain(cache, &ignored);
    database_close(cache->writer); // the last connection checkpoints and removes the log
    pthread_mutex_destroy(&cache->writer_lock);
    pthread_mutex_destroy(&cache->readers_lock);
    usage_destroy(&cache->usage);
    free(cache);
}

bool cache_maintain(struct cache *cache, struct storage_error *error) {
    pthread_mutex_lock(&cache->writer_lock);
    bool done = cache_save_recency(cache, error) && cache_make_room(cache, 0, error) &&
                cache_shrink(cache, error);
    pthread_mutex_unlock(&cache->writer_lock);
    return done;
}

struct cache_totals cache_measure(const struct cache *cache) {
    struct cache_totals totals = {
        .bytes = cache->bytes,
        .limit = cache->limit,
        .evictions = cache->evictions,
    };
    for (size_t kind = 0; kind < CACHE_KIND_COUNT; kind++)
        totals.entries[kind] = cache->entries[kind];
    return totals;
}
