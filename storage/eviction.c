// Removes entries, least recently used first: to make room, or because someone has asked.
#include "storage/cache_state.h"

// Kernels are small, slow to make, and all that a retrained model can reuse. So up to this share of
// the cap they go only when nothing else can.
enum { KERNEL_SHARE_DIVISOR = 4 };

// What is to go, and what has gone.
struct cull {
    struct cache_scope scope;
    int64_t used_before;
    uint64_t excess;
    bool is_eviction, spares_kernels;
    struct cache_tally tally;
};

// The booking is for when the transaction has committed.
static struct booking delete_entry(struct cache *cache, int64_t id) {
    struct booking booking = {0};
    sqlite3_stmt *row =
        database_query(cache->writer,
                       "DELETE FROM entries WHERE id = ?"
                       " RETURNING namespace, kind, -(published <> 0), -max(charge, 0)",
                       SQL_VALUES(SQL_INTEGER(id)));
    while (database_step(cache->writer, row)) {
        column_copy_text(row, 0, booking.namespace, sizeof booking.namespace);
        booking.kind = sqlite3_column_int(row, 1);
        booking.entries = sqlite3_column_int64(row, 2);
        booking.bytes = sqlite3_column_int64(row, 3);
    }
    cache->has_slack = true;
    return booking;
}

bool cache_remove(struct cache *cache, struct row_id row, struct storage_error *error) {
    if (!cache_lock_writer(cache, error))
        return false;
    if (row.generation != cache->generation)
        return cache_unlock_writer(cache, true, error);
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    struct booking booking = delete_entry(cache, row.id);
    bool removed = database_end(cache->writer, error);
    if (removed)
        ledger_book(&cache->ledger, &booking);
    return cache_unlock_writer(cache, removed, error);
}

bool cache_save_recency(struct cache *cache, struct storage_error *error) {
    size_t count = usage_take_touches(&cache->usage, cache->touches);
    if (count == 0)
        return true;
    cache->has_slack = true;
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    for (const struct touch *touch = cache->touches; touch < cache->touches + count; touch++)
        database_run(cache->writer, "UPDATE entries SET used = ? WHERE id = ?",
                     SQL_VALUES(SQL_INTEGER(touch->time), SQL_INTEGER(touch->entry)));
    return database_end(cache->writer, error);
}

static size_t choose_victims(struct cache *cache, struct cull *cull,
                             int64_t victims[USAGE_MAX_CONDEMNED]) {
    size_t count = 0;
    sqlite3_stmt *row =
        database_query(cache->writer,
                       "SELECT id, key, charge, used, kind, namespace FROM entries WHERE " IN_SCOPE
                       " ORDER BY used",
                       SQL_VALUES(SCOPE_VALUES(cull->scope)));
    while (count < USAGE_MAX_CONDEMNED && database_step(cache->writer, row) &&
           (cull->excess > 0 || sqlite3_column_int64(row, 3) < cull->used_before)) {
        struct digest key;
        char namespace[CACHE_NAMESPACE_SIZE];
        column_copy_text(row, 5, namespace, sizeof namespace);
        column_copy_blob(row, 1, &key, DIGEST_SIZE);
        uint64_t charge = (uint64_t)sqlite3_column_int64(row, 2);
        bool is_spared = cull->spares_kernels && sqlite3_column_int(row, 4) == CACHE_KERNEL;
        if (!is_spared && usage_condemn(&cache->usage, usage_key(namespace, &key))) {
            victims[count++] = sqlite3_column_int64(row, 0);
            cull->excess -= charge < cull->excess ? charge : cull->excess;
        }
    }
    sqlite3_reset(row);
    return count;
}

static bool remove_batch(struct cache *cache, struct cull *cull, size_t *count,
                         struct storage_error *error) {
    int64_t victims[USAGE_MAX_CONDEMNED];
    struct booking bookings[USAGE_MAX_CONDEMNED];
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    *count = choose_victims(cache, cull, victims);
    for (size_t i = 0; i < *count; i++)
        bookings[i] = delete_entry(cache, victims[i]);
    bool removed = database_end(cache->writer, error);
    usage_end_eviction(&cache->usage);
    for (size_t i = 0; removed && i < *count; i++) {
        bookings[i].evictions = cull->is_eviction;
        ledger_book(&cache->ledger, &bookings[i]);
        cull->tally.entries++;
        cull->tally.bytes -= (uint64_t)bookings[i].bytes;
    }
    return removed;
}

// Pinned entries stay, so the cache can be over its cap until a later call.
bool cache_make_room(struct cache *cache, uint64_t incoming, struct storage_error *error) {
    struct cull cull = {{NULL, CACHE_ANY_KIND}, INT64_MIN, .is_eviction = true};
    for (size_t evicted = 1; evicted > 0;) {
        if (!cache_measure_excess(cache, incoming, &cull.excess, error))
            return false;
        if (cull.excess == 0)
            break;
        cull.spares_kernels =
            ledger_read(&cache->ledger, NULL).kernel_bytes <= cache->limit / KERNEL_SHARE_DIVISOR;
        if (!cache_save_recency(cache, error) || !remove_batch(cache, &cull, &evicted, error))
            return false;
        bool has_only_kernels = evicted == 0 && cull.spares_kernels;
        cull.spares_kernels = false;
        if (has_only_kernels && !remove_batch(cache, &cull, &evicted, error))
            return false;
    }
    return true;
}

static bool begin_pruning(struct cache *cache, struct cull *cull, uint64_t kept_bytes,
                          struct storage_error *error) {
    if (!cache_lock_writer(cache, error))
        return false;
    cache_drop_ballast(cache);
    uint64_t bytes =
        (uint64_t)database_run(cache->writer, "SELECT total(charge) FROM entries WHERE " IN_SCOPE,
                               SQL_VALUES(SCOPE_VALUES(cull->scope)));
    cull->excess = bytes > kept_bytes ? bytes - kept_bytes : 0;
    bool begun = database_end(cache->writer, error) && cache_save_recency(cache, error);
    return cache_unlock_writer(cache, begun, error);
}

// The lock is let go between batches, so that compiles can store meanwhile.
bool cache_prune(struct cache *cache, struct cache_scope scope, int64_t used_before,
                 uint64_t kept_bytes, struct cache_tally *tally, struct storage_error *error) {
    struct cull cull = {.scope = scope, .used_before = used_before};
    cache_flush_memos(cache);
    bool done = begin_pruning(cache, &cull, kept_bytes, error);
    for (size_t count = 1; done && count > 0;)
        done = cache_lock_writer(cache, error) &&
               cache_unlock_writer(cache, remove_batch(cache, &cull, &count, error), error);
    *tally = cull.tally;
    return done && cache_maintain(cache, error);
}
