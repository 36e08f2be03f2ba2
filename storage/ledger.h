// What the cache holds, in all and for each namespace, so that asking costs no I/O.
//
// Any thread may call.
#ifndef KILN_STORAGE_LEDGER_H
#define KILN_STORAGE_LEDGER_H

#include "storage/cache.h"

#include <pthread.h>
#include <sys/queue.h>

struct ledger {
    pthread_mutex_t lock;
    struct cache_totals whole;
    SLIST_HEAD(, account) accounts;
};

// Amounts to add, which may be negative.
struct booking {
    char namespace[CACHE_NAMESPACE_SIZE];
    int kind; // counts no entries if it is not a cache_kind
    int64_t entries, bytes, evictions;
};

void ledger_init(struct ledger *ledger);
void ledger_destroy(struct ledger *ledger);

void ledger_book(struct ledger *ledger, const struct booking *booking);
// Forgets the contents, but not the evictions.
void ledger_clear(struct ledger *ledger);
// `namespace` is null for the whole cache.
struct cache_totals ledger_read(struct ledger *ledger, const char *namespace);

#endif
