// The inside of a cache, shared by the files that read, write and evict.
#ifndef KILN_STORAGE_CACHE_STATE_H
#define KILN_STORAGE_CACHE_STATE_H

#include "storage/cache.h"
#include "storage/database.h"
#include "storage/usage.h"

#include <stdatomic.h>

enum { CACHE_MAX_IDLE_READERS = 16 };

struct cache {
    char path[PATH_MAX];
    uint64_t limit;
    struct usage usage;

    pthread_mutex_t readers_lock;
    struct database *idle_readers[CACHE_MAX_IDLE_READERS];
    size_t idle_reader_count;

    // Every write and checkpoint goes through this one connection: SQLite is reported to corrupt a
    // WAL database when two do so at once. The lock guards the rest; atomics may be read without.
    pthread_mutex_t writer_lock;
    struct database *writer;
    struct touch touches[USAGE_MAX_TOUCHES];
    bool has_slack; // the file or its log is larger than it need be
    atomic_uint_least64_t entries[CACHE_KIND_COUNT], bytes, evictions;
};

// Checksums cover where the bytes belong, so that a damaged index can't pass off another entry's.
struct digest record_checksum(const struct cache_address *address, uint64_t size,
                              const void *record, size_t record_size);
struct digest chunk_checksum(const struct digest *key, uint64_t offset, const void *bytes,
                             size_t size);

// These need the writer's lock, and no open transaction.
bool cache_make_room(struct cache *cache, uint64_t incoming, struct storage_error *error);
bool cache_remove(struct cache *cache, int64_t id, struct storage_error *error);
bool cache_save_recency(struct cache *cache, struct storage_error *error);
bool cache_shrink(struct cache *cache, struct storage_error *error);

#endif
