// The cache: entries under a size cap in one SQLite file, evicted least recently used first.
//
// An entry has a short record, which comes with a lookup, and contents of any size, which are read
// a chunk at a time. Both are checked on every read, and a damaged entry is dropped. A
// damaged database is set aside by the next write, and the cache starts anew.
//
// Between cache_open and cache_close any thread may call. Lookups and reads don't wait for writes.
// Only cache_release, cache_measure and cache_examine are free of I/O.
#ifndef KILN_STORAGE_CACHE_H
#define KILN_STORAGE_CACHE_H

#include "proto/digest.h"
#include "storage/folder.h"

#define CACHE_FILE "cache.db"

enum { CACHE_CHUNK_SIZE = 1 << 20, CACHE_NAMESPACE_SIZE = 64 };

// These numbers are in the database.
enum cache_kind { CACHE_ARTIFACT, CACHE_KERNEL, CACHE_GRAPH_HASH, CACHE_KIND_COUNT };

const char *cache_kind_name(enum cache_kind kind);

struct cache_address {
    const char *namespace; // not empty, and shorter than CACHE_NAMESPACE_SIZE
    enum cache_kind kind;
    struct digest key;
};

bool cache_address_equal(const struct cache_address *a, const struct cache_address *b);

struct cache;

// An entry that was found. It is safe from eviction until cache_release.
struct cache_entry {
    const uint8_t *record;
    size_t record_size;
    uint64_t size; // of the contents
};

// An entry to store. `read` supplies the contents in order, and returns false to give up.
struct cache_source {
    const void *record;
    size_t record_size;
    uint64_t size;
    bool (*read)(const void *user, uint64_t offset, uint8_t *bytes, size_t size);
    const void *user;
    int64_t used; // in microseconds since 1970, or 0 for now
};

struct cache_totals {
    uint64_t entries[CACHE_KIND_COUNT];
    uint64_t bytes, kernel_bytes, evictions;
};

struct cache_condition {
    uint64_t limit;
    uint64_t damaged_entries, damaged_files; // met since the cache was opened
    bool is_offline;
};

// Hears, on any thread, what the cache has done about trouble.
typedef void cache_report(const char *text);

// Evicts at once if the cache holds more than `limit` bytes. Returns NULL on failure, but if only
// the disk is at fault the cache opens offline, and each write tries again. `folder` is borrowed,
// and `report` may be null.
struct cache *cache_open(const struct folder *folder, uint64_t limit, cache_report *report,
                         struct storage_error *error);
// Every entry must have been released. It leaves one file, with no log beside it.
void cache_close(struct cache *cache);

// Sets `*entry`, to NULL if there is none. It is NULL too when this returns false.
bool cache_find(struct cache *cache, const struct cache_address *address,
                struct cache_entry **entry, struct storage_error *error);
void cache_release(struct cache_entry *entry);

// Reads the chunk at `offset`, a multiple of CACHE_CHUNK_SIZE, into cache_chunk_size bytes.
bool cache_read(struct cache_entry *entry, uint64_t offset, uint8_t *bytes,
                struct storage_error *error);
size_t cache_chunk_size(uint64_t contents_size, uint64_t offset);

// Makes room and stores an entry, which lookups see only once it is whole. Storing one that exists
// changes nothing. Storing one that is larger than the cap fails, and evicts nothing.
bool cache_store(struct cache *cache, const struct cache_address *address,
                 const struct cache_source *source, struct storage_error *error);

// Stores an entry that has only a record, without waiting for other writes. Lookups see it at once,
// and it reaches the disk, if it can, with the next cache_store or cache_maintain.
void cache_store_later(struct cache *cache, const struct cache_address *address, const void *record,
                       size_t size);

// Saves recency, evicts what pins held back, and returns free space. Call it every few seconds.
bool cache_maintain(struct cache *cache, struct storage_error *error);

// `namespace` is null for the whole cache.
struct cache_totals cache_measure(struct cache *cache, const char *namespace);
struct cache_condition cache_examine(const struct cache *cache);

#endif
