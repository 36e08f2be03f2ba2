// The inside of a cache, shared by the files that read, write, evict and recover.
#ifndef KILN_STORAGE_CACHE_STATE_H
#define KILN_STORAGE_CACHE_STATE_H

#include "storage/care.h"
#include "storage/database.h"
#include "storage/ledger.h"
#include "storage/usage.h"

enum { CACHE_MAX_IDLE_READERS = 16 };

struct cache {
    const struct folder *folder;
    char path[PATH_MAX];
    uint64_t limit;
    cache_report *report;
    struct usage usage;
    struct ledger ledger;
    atomic_uint_least64_t damaged_entries, damaged_files;

    // Readers share this lock. Replacing the database takes it alone, after the writer's.
    pthread_rwlock_t file_lock;
    uint64_t generation; // of the database, so that an id from an earlier one isn't used
    atomic_bool is_damaged, is_offline;

    pthread_mutex_t readers_lock;
    struct database *idle_readers[CACHE_MAX_IDLE_READERS];
    size_t idle_reader_count;

    // Only the holder of `flush_lock` removes memos. It comes before the writer's lock.
    pthread_mutex_t memos_lock, flush_lock;
    STAILQ_HEAD(, memo) memos;
    size_t memo_count;

    // Every write and checkpoint goes through this one connection: SQLite is reported to corrupt a
    // WAL database when two do so at once. The lock guards the rest.
    pthread_mutex_t writer_lock;
    struct database *writer; // null while the cache is offline
    struct touch touches[USAGE_MAX_TOUCHES];
    bool has_slack; // the file or its log is larger than it need be
    int ballast;    // a nameless file that keeps room for deleting on a full disk, or -1
};

// An entry's row, in the database of one generation.
struct row_id {
    int64_t id;
    uint64_t generation;
};

// A condition on entries, and its two parameters.
#define IN_SCOPE "?1 IN ('', namespace) AND ?2 IN (-1, kind)"
#define SCOPE_VALUES(scope) \
    SQL_TEXT((scope).namespace ? (scope).namespace : ""), SQL_INTEGER((scope).kind)

// Checksums cover where the bytes belong, so that a damaged index can't pass off another entry's.
struct digest record_checksum(const struct cache_address *address, uint64_t size,
                              const void *record, size_t record_size);
struct digest chunk_checksum(const struct digest *key, uint64_t offset, const void *bytes,
                             size_t size);

// connections.c

// Takes the writer's lock, after opening the database or replacing a damaged one if need be. After
// a failure the lock is not held.
bool cache_lock_writer(struct cache *cache, struct storage_error *error);
// Passes `succeeded` on, and takes note if the error is damage.
bool cache_unlock_writer(struct cache *cache, bool succeeded, struct storage_error *error);
struct database *cache_borrow_reader(struct cache *cache, struct storage_error *error);
// Ends the reader's transaction, and returns whether it went well.
bool cache_return_reader(struct cache *cache, struct database *reader, struct storage_error *error);
void cache_disconnect(struct cache *cache);

// reading.c

// Like cache_find, by the row that cache_list gave, and without counting as a use.
bool cache_open_item(struct cache *cache, const struct cache_item *item, struct cache_entry **entry,
                     struct storage_error *error);

// writing.c

bool cache_write(struct cache *cache, const struct cache_address *address,
                 const struct cache_source *source, struct storage_error *error);

// memos.c

// Returns a copy of the record for the caller to free, or NULL.
uint8_t *cache_recall_memo(struct cache *cache, const struct cache_address *address, size_t *size);
void cache_count_memos(struct cache *cache, const char *namespace, struct cache_totals *totals);
void cache_flush_memos(struct cache *cache);

// eviction.c

bool cache_remove(struct cache *cache, struct row_id row, struct storage_error *error);
// These need the writer's lock, and no open transaction.
bool cache_make_room(struct cache *cache, uint64_t incoming, struct storage_error *error);
bool cache_save_recency(struct cache *cache, struct storage_error *error);

// space.c, likewise

// The size at which the log is checkpointed.
int cache_log_pages(const struct cache *cache);
// The bytes that must go before `incoming` more can come. Fails if no eviction would help.
bool cache_measure_excess(struct cache *cache, uint64_t incoming, uint64_t *excess,
                          struct storage_error *error);
bool cache_shrink(struct cache *cache, struct storage_error *error);
void cache_take_ballast(struct cache *cache);
void cache_drop_ballast(struct cache *cache);

#endif
