// Keeps the cache under its cap: removes the least recently used entries, and shrinks the file.
#include "storage/cache_state.h"
#include "storage/schema.h"

#include <string.h>

// Tables and indexes take whole pages even when they are almost empty.
enum { FILE_OVERHEAD = 16 * SCHEMA_PAGE_SIZE };

// What a transaction has deleted. It leaves the totals once that has committed.
struct removals {
    uint64_t entries[CACHE_KIND_COUNT], bytes;
};

static void delete_entry(struct cache *cache, int64_t id, struct removals *removals) {
    sqlite3_stmt *row = database_query(
        cache->writer, "DELETE FROM entries WHERE id = ? RETURNING kind, published, charge",
        SQL_VALUES(SQL_INTEGER(id)));
    while (database_step(cache->writer, row)) {
        int kind = sqlite3_column_int(row, 0);
        if (kind >= 0 && kind < CACHE_KIND_COUNT && sqlite3_column_int(row, 1))
            removals->entries[kind]++;
        removals->bytes += (uint64_t)sqlite3_column_int64(row, 2);
    }
}

static uint64_t subtract(uint64_t total, uint64_t part) {
    return part < total ? total - part : 0;
}

static bool commit_removals(struct cache *cache, const struct removals *removals,
                            struct storage_error *error) {
    if (!database_end(cache->writer, error))
        return false;
    for (size_t kind = 0; kind < CACHE_KIND_COUNT; kind++)
        cache->entries[kind] = subtract(cache->entries[kind], removals->entries[kind]);
    cache->bytes = subtract(cache->bytes, removals->bytes);
    cache->has_slack |= removals->bytes > 0;
    return true;
}

bool cache_remove(struct cache *cache, int64_t id, struct storage_error *error) {
    struct removals removals = {0};
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    delete_entry(cache, id, &removals);
    return commit_removals(cache, &removals, error);
}

bool cache_save_recency(struct cache *cache, struct storage_error *error) {
    size_t count = usage_take_touches(&cache->usage, cache->touches);
    if (count == 0)
        return database_end(cache->writer, error);
    cache->has_slack = true;
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    for (const struct touch *touch = cache->touches; touch < cache->touches + count; touch++)
        database_run(cache->writer, "UPDATE entries SET used = ? WHERE id = ?",
                     SQL_VALUES(SQL_INTEGER(touch->time), SQL_INTEGER(touch->entry)));
    return database_end(cache->writer, error);
}

// The bytes that must go before `incoming` more can come. Rows of awkward sizes leave pages half
// empty, so the pages in use count as well as the entries' own sizes.
static uint64_t measure_excess(struct cache *cache, uint64_t incoming) {
    int64_t pages = database_run(cache->writer, "PRAGMA page_count", NULL) -
                    database_run(cache->writer, "PRAGMA freelist_count", NULL);
    uint64_t on_disk =
        subtract((uint64_t)(pages > 0 ? pages : 0) * SCHEMA_PAGE_SIZE, FILE_OVERHEAD);
    uint64_t used = on_disk > cache->bytes ? on_disk : cache->bytes;
    return subtract(used, cache->limit - incoming);
}

static size_t choose_victims(struct cache *cache, uint64_t excess,
                             int64_t victims[USAGE_MAX_CONDEMNED]) {
    size_t count = 0;
    sqlite3_stmt *row =
        database_query(cache->writer, "SELECT id, key, charge FROM entries ORDER BY used", NULL);
    while (excess > 0 && count < USAGE_MAX_CONDEMNED && database_step(cache->writer, row)) {
        struct digest key = {0};
        const void *bytes = sqlite3_column_blob(row, 1);
        if (bytes && sqlite3_column_bytes(row, 1) == DIGEST_SIZE)
            memcpy(&key, bytes, DIGEST_SIZE);
        if (usage_condemn(&cache->usage, &key)) {
            victims[count++] = sqlite3_column_int64(row, 0);
            excess = subtract(excess, (uint64_t)sqlite3_column_int64(row, 2));
        }
    }
    sqlite3_reset(row);
    return count;
}

static bool evict_batch(struct cache *cache, uint64_t excess, size_t *count,
                        struct storage_error *error) {
    int64_t victims[USAGE_MAX_CONDEMNED];
    struct removals removals = {0};
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    *count = choose_victims(cache, excess, victims);
    for (size_t i = 0; i < *count; i++)
        delete_entry(cache, victims[i], &removals);
    bool evicted = commit_removals(cache, &removals, error);
    usage_end_eviction(&cache->usage);
    cache->evictions += evicted ? *count : 0;
    return evicted;
}

// Pinned entries stay, so the cache can be over its cap until a later call.
bool cache_make_room(struct cache *cache, uint64_t incoming, struct storage_error *error) {
    for (size_t evicted = 1; evicted > 0;) {
        uint64_t excess = measure_excess(cache, incoming);
        if (excess == 0)
            break;
        if (!cache_save_recency(cache, error) || !evict_batch(cache, excess, &evicted, error))
            return false;
    }
    return database_end(cache->writer, error);
}

// Vacuuming moves pages through the log, so it goes in steps that checkpoints can follow. The file
// is cut only by the last of those.
bool cache_shrink(struct cache *cache, struct storage_error *error) {
    enum { STEP_PAGES = 256 };
    if (!cache->has_slack)
        return true;
    int64_t free_pages = database_run(cache->writer, "PRAGMA freelist_count", NULL);
    for (; free_pages > 0; free_pages -= STEP_PAGES)
        database_script(cache->writer, "PRAGMA incremental_vacuum(256)");
    bool was_busy = database_run(cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    if (!database_end(cache->writer, error))
        return false;
    cache->has_slack = was_busy;
    return true;
}
