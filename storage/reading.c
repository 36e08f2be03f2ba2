// Finds entries and reads their chunks, each in its own transaction so that the log stays short.
#include "storage/cache_state.h"

#include <stdlib.h>
#include <string.h>

struct open_entry {
    struct cache_entry entry; // first, so that the two pointers convert
    struct cache *cache;
    struct digest key;
    struct pin pin;
    struct row_id row;
    uint8_t *record;
};

static bool drop_damaged(const struct open_entry *open, struct storage_error *error) {
    bool removed = cache_remove(open->cache, open->row, error);
    char hex[DIGEST_HEX_SIZE];
    storage_fail(error, "the cached entry %s is damaged%s", digest_to_hex(&open->key, hex),
                 removed ? ", and was dropped" : "");
    error->fault = STORAGE_DAMAGED_ENTRY;
    open->cache->damaged_entries++;
    return false;
}

static bool column_equals(sqlite3_stmt *row, int column, const struct digest *expected) {
    struct digest found;
    column_copy_blob(row, column, &found, DIGEST_SIZE);
    return digest_equal(&found, expected);
}

// Returns whether the row is intact. The record stays null if memory has run out.
static bool copy_row(struct open_entry *open, const struct cache_address *address,
                     sqlite3_stmt *row) {
    open->row = (struct row_id){sqlite3_column_int64(row, 0), open->cache->generation};
    uint64_t size = (uint64_t)sqlite3_column_int64(row, 1);
    const void *record = sqlite3_column_blob(row, 2);
    size_t record_size = record ? (size_t)sqlite3_column_bytes(row, 2) : 0;
    open->record = malloc(record_size + 1);
    if (open->record && record)
        memcpy(open->record, record, record_size);
    open->entry = (struct cache_entry){open->record, record_size, size};
    struct digest checksum = record_checksum(address, size, record, record_size);
    return column_equals(row, 3, &checksum);
}

static sqlite3_stmt *select_row(struct database *reader, const struct cache_address *address,
                                const struct cache_item *item) {
    if (item)
        return database_query(reader, "SELECT id, size, record, checksum FROM entries WHERE id = ?",
                              SQL_VALUES(SQL_INTEGER(item->id)));
    return database_query(reader,
                          "SELECT id, size, record, checksum FROM entries"
                          " WHERE namespace = ? AND kind = ? AND key = ? AND published",
                          SQL_VALUES(SQL_TEXT(address->namespace), SQL_INTEGER(address->kind),
                                     SQL_BLOB(&address->key, DIGEST_SIZE)));
}

// Leaves the record null if there is no such entry.
static bool look_up(struct open_entry *open, const struct cache_address *address,
                    const struct cache_item *item, struct storage_error *error) {
    if (!item &&
        (open->record = cache_recall_memo(open->cache, address, &open->entry.record_size))) {
        open->entry.record = open->record;
        return true;
    }
    struct database *reader = cache_borrow_reader(open->cache, error);
    if (!reader)
        return false;
    sqlite3_stmt *row = select_row(reader, address, item);
    bool found = database_step(reader, row);
    bool damaged = found && !copy_row(open, address, row);
    if (!cache_return_reader(open->cache, reader, error))
        return false;
    if (damaged)
        return drop_damaged(open, error);
    if (found && !item)
        usage_touch(&open->cache->usage, open->row.id);
    return !found || open->record || storage_fail(error, "out of memory");
}

static bool open_entry(struct cache *cache, const struct cache_address *address,
                       const struct cache_item *item, struct cache_entry **entry,
                       struct storage_error *error) {
    *entry = NULL;
    struct open_entry *open = calloc(1, sizeof *open);
    if (!open)
        return storage_fail(error, "out of memory");
    open->cache = cache;
    open->key = address->key;
    // Pinning comes first, so that nothing found can be evicted afterwards.
    bool doomed =
        !usage_pin(&cache->usage, &open->pin, usage_key(address->namespace, &address->key));
    bool succeeded = doomed || look_up(open, address, item, error);
    if (succeeded && open->record)
        *entry = &open->entry;
    else
        cache_release(&open->entry);
    return succeeded;
}

bool cache_find(struct cache *cache, const struct cache_address *address,
                struct cache_entry **entry, struct storage_error *error) {
    return open_entry(cache, address, NULL, entry, error);
}

bool cache_open_item(struct cache *cache, const struct cache_item *item, struct cache_entry **entry,
                     struct storage_error *error) {
    struct cache_address address = {item->namespace, (enum cache_kind)item->kind, item->key};
    return open_entry(cache, &address, item, entry, error);
}

void cache_release(struct cache_entry *entry) {
    struct open_entry *open = (struct open_entry *)entry;
    if (!open)
        return;
    usage_unpin(&open->cache->usage, &open->pin);
    free(open->record);
    free(open);
}

bool cache_read(struct cache_entry *entry, uint64_t offset, uint8_t *bytes,
                struct storage_error *error) {
    const struct open_entry *open = (struct open_entry *)entry;
    struct database *reader = cache_borrow_reader(open->cache, error);
    if (!reader)
        return false;
    size_t size = cache_chunk_size(entry->size, offset);
    sqlite3_stmt *row = database_query(
        reader, "SELECT checksum, data FROM chunks WHERE entry = ? AND position = ?",
        SQL_VALUES(SQL_INTEGER(open->row.id), SQL_INTEGER(offset / CACHE_CHUNK_SIZE)));
    const void *data = database_step(reader, row) ? sqlite3_column_blob(row, 1) : NULL;
    bool intact = data && (size_t)sqlite3_column_bytes(row, 1) == size;
    if (intact) {
        memcpy(bytes, data, size);
        struct digest checksum = chunk_checksum(&open->key, offset, bytes, size);
        intact = column_equals(row, 0, &checksum);
    }
    return cache_return_reader(open->cache, reader, error) && (intact || drop_damaged(open, error));
}
