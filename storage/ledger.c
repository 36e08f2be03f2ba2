// Adds up entries, bytes and evictions.
#include "storage/ledger.h"

#include <stdlib.h>
#include <string.h>

struct account {
    SLIST_ENTRY(account) link;
    char namespace[CACHE_NAMESPACE_SIZE];
    struct cache_totals totals;
};

void ledger_init(struct ledger *ledger) {
    *ledger = (struct ledger){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void ledger_destroy(struct ledger *ledger) {
    for (struct account *account = SLIST_FIRST(&ledger->accounts), *next; account; account = next) {
        next = SLIST_NEXT(account, link);
        free(account);
    }
}

static struct account *find_account(const struct ledger *ledger, const char *namespace) {
    struct account *account = SLIST_FIRST(&ledger->accounts);
    while (account && strcmp(account->namespace, namespace) != 0)
        account = SLIST_NEXT(account, link);
    return account;
}

// The amounts come from the database, where damage can make them anything.
static void add(uint64_t *total, int64_t amount) {
    if (__builtin_add_overflow(*total, amount, total))
        *total = amount < 0 ? 0 : UINT64_MAX;
}

static void apply(struct cache_totals *totals, const struct booking *booking) {
    if (booking->kind >= 0 && booking->kind < CACHE_KIND_COUNT)
        add(&totals->entries[booking->kind], booking->entries);
    if (booking->kind == CACHE_KERNEL)
        add(&totals->kernel_bytes, booking->bytes);
    add(&totals->bytes, booking->bytes);
    add(&totals->evictions, booking->evictions);
}

void ledger_book(struct ledger *ledger, const struct booking *booking) {
    pthread_mutex_lock(&ledger->lock);
    struct account *account = find_account(ledger, booking->namespace);
    if (!account && (account = calloc(1, sizeof *account))) {
        memcpy(account->namespace, booking->namespace, CACHE_NAMESPACE_SIZE);
        SLIST_INSERT_HEAD(&ledger->accounts, account, link);
    }
    if (account)
        apply(&account->totals, booking);
    apply(&ledger->whole, booking);
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_clear(struct ledger *ledger) {
    pthread_mutex_lock(&ledger->lock);
    ledger->whole = (struct cache_totals){.evictions = ledger->whole.evictions};
    for (struct account *account = SLIST_FIRST(&ledger->accounts); account;
         account = SLIST_NEXT(account, link))
        account->totals = (struct cache_totals){.evictions = account->totals.evictions};
    pthread_mutex_unlock(&ledger->lock);
}

struct cache_totals ledger_read(struct ledger *ledger, const char *namespace) {
    pthread_mutex_lock(&ledger->lock);
    const struct account *account = namespace ? find_account(ledger, namespace) : NULL;
    struct cache_totals totals = account     ? account->totals
                                 : namespace ? (struct cache_totals){0}
                                             : ledger->whole;
    pthread_mutex_unlock(&ledger->lock);
    return totals;
}
