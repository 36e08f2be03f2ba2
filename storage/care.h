// What an administrator does with a cache in use: list, verify, prune and copy it.
//
// Any thread may call. None of these counts as a use of an entry, or holds up lookups.
#ifndef KILN_STORAGE_CARE_H
#define KILN_STORAGE_CARE_H

#include "storage/cache.h"

#include <stdatomic.h>

enum { CACHE_ANY_KIND = -1, CACHE_PAGE_ITEMS = 256 };

struct cache_scope {
    const char *namespace; // null for all
    int kind;              // a cache_kind, or CACHE_ANY_KIND
};

struct cache_item {
    int64_t id;
    char namespace[CACHE_NAMESPACE_SIZE];
    int kind;
    struct digest key;
    uint64_t bytes; // counted against the cap
    int64_t used;   // microseconds since 1970
};

// Start it zeroed.
struct cache_page {
    struct cache_item items[CACHE_PAGE_ITEMS];
    size_t count;
    int64_t last_id; // entries that were stored after the first page are left out
};

// Replaces the page with the next, in the order of storing. The one past the end is empty.
bool cache_list(struct cache *cache, struct cache_scope scope, struct cache_page *page,
                struct storage_error *error);

struct cache_tally {
    uint64_t entries, bytes;
    uint64_t damaged_entries; // met on the way, and dropped
    bool damaged_file;        // and so it was set aside
};

// Reads every entry. With all in scope, it also checks the database's structure.
bool cache_verify(struct cache *cache, struct cache_scope scope, const atomic_bool *cancelled,
                  struct cache_tally *tally, struct storage_error *error);

// Removes the entries that were last used before `used_before`, and then the least recently used
// until `kept_bytes` remain in scope. Those being read stay. The tally is of what has gone.
bool cache_prune(struct cache *cache, struct cache_scope scope, int64_t used_before,
                 uint64_t kept_bytes, struct cache_tally *tally, struct storage_error *error);

// Writes the intact entries to a new CACHE_FILE in the empty directory `destination`.
bool cache_copy(struct cache *cache, struct cache_scope scope, const char *destination,
                const atomic_bool *cancelled, struct cache_tally *tally,
                struct storage_error *error);

#endif
