// Keeps small entries in memory until a thread that can afford to wait for the writer stores them.
#include "storage/cache_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MEMOS = 1024 };

struct memo {
    STAILQ_ENTRY(memo) link;
    char namespace[CACHE_NAMESPACE_SIZE];
    struct cache_address address;
    size_t size;
    uint8_t record[];
};

static const struct memo *find_memo(const struct cache *cache,
                                    const struct cache_address *address) {
    const struct memo *memo = STAILQ_FIRST(&cache->memos);
    while (memo && !cache_address_equal(&memo->address, address))
        memo = STAILQ_NEXT(memo, link);
    return memo;
}

void cache_store_later(struct cache *cache, const struct cache_address *address, const void *record,
                       size_t size) {
    struct cache_entry *entry;
    cache_find(cache, address, &entry, &(struct storage_error){0});
    struct memo *memo = entry ? NULL : malloc(sizeof *memo + size);
    cache_release(entry);
    if (!memo)
        return;
    *memo = (struct memo){.address = {memo->namespace, address->kind, address->key}, .size = size};
    snprintf(memo->namespace, sizeof memo->namespace, "%s", address->namespace);
    memcpy(memo->record, record, size);
    pthread_mutex_lock(&cache->memos_lock);
    bool kept = cache->memo_count < MAX_MEMOS && !find_memo(cache, address);
    if (kept)
        STAILQ_INSERT_TAIL(&cache->memos, memo, link);
    cache->memo_count += kept;
    pthread_mutex_unlock(&cache->memos_lock);
    if (!kept)
        free(memo);
}

uint8_t *cache_recall_memo(struct cache *cache, const struct cache_address *address, size_t *size) {
    pthread_mutex_lock(&cache->memos_lock);
    const struct memo *memo = find_memo(cache, address);
    uint8_t *record = memo ? malloc(memo->size + 1) : NULL;
    if (record)
        memcpy(record, memo->record, *size = memo->size);
    pthread_mutex_unlock(&cache->memos_lock);
    return record;
}

void cache_count_memos(struct cache *cache, const char *namespace, struct cache_totals *totals) {
    pthread_mutex_lock(&cache->memos_lock);
    for (const struct memo *memo = STAILQ_FIRST(&cache->memos); memo;
         memo = STAILQ_NEXT(memo, link))
        totals->entries[memo->address.kind] += !namespace || !strcmp(namespace, memo->namespace);
    pthread_mutex_unlock(&cache->memos_lock);
}

// A memo stays in the list until it is in the database, so that no lookup misses it in both.
void cache_flush_memos(struct cache *cache) {
    pthread_mutex_lock(&cache->flush_lock);
    pthread_mutex_lock(&cache->memos_lock);
    for (size_t left = cache->memo_count; left > 0; left--) {
        struct memo *memo = STAILQ_FIRST(&cache->memos);
        pthread_mutex_unlock(&cache->memos_lock);
        struct cache_source source = {.record = memo->record, .record_size = memo->size};
        cache_write(cache, &memo->address, &source, &(struct storage_error){0});
        pthread_mutex_lock(&cache->memos_lock);
        STAILQ_REMOVE_HEAD(&cache->memos, link);
        cache->memo_count--;
        free(memo);
    }
    pthread_mutex_unlock(&cache->memos_lock);
    pthread_mutex_unlock(&cache->flush_lock);
}
