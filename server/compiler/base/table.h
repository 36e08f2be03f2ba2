// A hash table from byte strings to pointers. It can't be listed, so its order never shows.
#ifndef KILN_COMPILER_TABLE_H
#define KILN_COMPILER_TABLE_H

#include "server/compiler/base/context.h"

// Zeroed but for `context`, a table is empty.
struct table {
    struct context *context;
    struct table_entry **buckets;
    size_t count, bucket_count;
};

struct table *table_new(struct context *context);
// Returns the key's value, or NULL.
void *table_find(const struct table *table, const void *key, size_t size);
// Returns the lasting place of the key's value, which holds NULL if the key is new.
void **table_slot(struct table *table, const void *key, size_t size);

#endif
