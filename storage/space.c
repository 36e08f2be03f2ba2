// Measures the cache against its cap and its disk, and gives free space back.
#include "storage/cache_state.h"
#include "storage/schema.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    FILE_OVERHEAD = 16 * SCHEMA_PAGE_SIZE, // tables take whole pages even when almost empty
    SMALL_CAP = 16 << 20,                  // below which that may come on top of the cap
    MAX_LOG_SIZE = 16 << 20,
    MIN_LOG_SIZE = 256 << 10,
    MAX_RESERVE = 64 << 20,
    BALLAST_SIZE = 2 << 20,
    VACUUM_PAGES = 16, // what the log has room for once the ballast is gone
};

static uint64_t subtract(uint64_t total, uint64_t part) {
    return part < total ? total - part : 0;
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

int cache_log_pages(const struct cache *cache) {
    uint64_t room = least(cache->limit, measure_disk(cache->folder->path).size);
    uint64_t size = least(room / 64, MAX_LOG_SIZE);
    return (int)((size > MIN_LOG_SIZE ? size : MIN_LOG_SIZE) / SCHEMA_PAGE_SIZE);
}

static uint64_t size_of_pages(int64_t pages) {
    return (uint64_t)(pages > 0 ? pages : 0) * SCHEMA_PAGE_SIZE;
}

static uint64_t measure_free_pages(struct cache *cache) {
    return size_of_pages(database_run(cache->writer, "PRAGMA freelist_count", NULL));
}

// Rows of awkward sizes leave pages half empty, so the pages in use count as well as the entries'
// own sizes. On a disk smaller than the cap, the cache stops growing short of a reserve. If
// something else has used up half of that too, evicting would only feed it.
bool cache_measure_excess(struct cache *cache, uint64_t incoming, uint64_t *excess,
                          struct storage_error *error) {
    uint64_t file = size_of_pages(database_run(cache->writer, "PRAGMA page_count", NULL));
    uint64_t unused = measure_free_pages(cache), charged = ledger_read(&cache->ledger, NULL).bytes;
    uint64_t forgiven = least(FILE_OVERHEAD, subtract(SMALL_CAP, cache->limit));
    uint64_t used = subtract(file, unused + forgiven);
    *excess = subtract(used > charged ? used : charged, cache->limit - incoming);
    if (!database_end(cache->writer, error))
        return false;
    if (incoming == 0)
        return true;
    struct disk disk = measure_disk(cache->folder->path);
    uint64_t reserve = least(disk.size / 4, MAX_RESERVE);
    uint64_t lacking = subtract(subtract(incoming + reserve, unused), disk.available);
    if (disk.available < reserve / 2 || lacking > charged) {
        storage_fail(error, "the disk is full");
        error->fault = STORAGE_DISK;
        return false;
    }
    *excess = lacking > *excess ? lacking : *excess;
    return true;
}

// Vacuuming moves pages through the log, so it goes in steps that checkpoints can follow.
bool cache_shrink(struct cache *cache, struct storage_error *error) {
    if (!cache->has_slack)
        return true;
    bool is_tight = measure_disk(cache->folder->path).available < MAX_RESERVE;
    for (uint64_t left = measure_free_pages(cache); left > 0;
         left = subtract(left, size_of_pages(VACUUM_PAGES))) {
        if (is_tight)
            database_run(cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
        database_script(cache->writer, "PRAGMA incremental_vacuum(16)");
    }
    bool was_busy = database_run(cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    if (!database_end(cache->writer, error))
        return false;
    cache->has_slack = was_busy;
    return true;
}

void cache_take_ballast(struct cache *cache) {
    if (cache->ballast >= 0 ||
        measure_disk(cache->folder->path).available < 4 * (uint64_t)BALLAST_SIZE)
        return;
    cache->ballast = open(cache->folder->path, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (cache->ballast >= 0 && fallocate(cache->ballast, 0, 0, BALLAST_SIZE) != 0)
        cache_drop_ballast(cache);
}

void cache_drop_ballast(struct cache *cache) {
    if (cache->ballast >= 0)
        close(cache->ballast);
    cache->ballast = -1;
}
