// A chained hash table that copies its keys.
#include "server/compiler/base/table.h"

#include <string.h>

struct table_entry {
    struct table_entry *next;
    uint64_t hash;
    void *value;
    size_t size;
    char key[];
};

static uint64_t hash_bytes(const char *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash;
}

static struct table_entry *find_entry(const struct table *table, uint64_t hash, const void *key,
                                      size_t size) {
    struct table_entry *entry = table->buckets ? table->buckets[hash % table->bucket_count] : NULL;
    while (entry && (entry->hash != hash || entry->size != size ||
                     (size > 0 && memcmp(entry->key, key, size) != 0)))
        entry = entry->next;
    return entry;
}

static void link_entry(struct table *table, struct table_entry *entry) {
    struct table_entry **bucket = &table->buckets[entry->hash % table->bucket_count];
    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct table *table) {
    struct table old = *table;
    size_t bucket_count = 4 * old.bucket_count + 7;
    table->buckets = NEW_ARRAY(table->context, struct table_entry *, bucket_count);
    table->bucket_count = bucket_count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
    }
}

struct table *table_new(struct context *context) {
    return duplicate(context, &(struct table){.context = context}, 1, sizeof(struct table));
}

void *table_find(const struct table *table, const void *key, size_t size) {
    struct table_entry *entry = find_entry(table, hash_bytes(key, size), key, size);
    return entry ? entry->value : NULL;
}

void **table_slot(struct table *table, const void *key, size_t size) {
    uint64_t hash = hash_bytes(key, size);
    struct table_entry *entry = find_entry(table, hash, key, size);
    if (entry)
        return &entry->value;
    if (table->count >= table->bucket_count)
        grow(table);
    entry = allocate(table->context, 1, sizeof *entry + size);
    entry->hash = hash;
    entry->size = size;
    if (size > 0)
        memcpy(entry->key, key, size);
    link_entry(table, entry);
    table->count++;
    return &entry->value;
}
