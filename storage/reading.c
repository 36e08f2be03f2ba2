// Finds entries and reads their chunks, each in a transaction of its own so that the log stays
// short.
#include "storage/cache_state.h"

#include <stdlib.h>
#include <string.h>

struct open_entry {
    struct cache_entry entry; // first, so that the two pointers convert
    struct cache *cache;
    struct pin pin;
    int64_t id;
    uint8_t *record;
};

static struct database *borrow_reader(struct cache *cache, struct storage_error *error) {
    pthread_mutex_lock(&cache->readers_lock);
    struct database *reader =
        cache->idle_reader_count > 0 ? cache->idle_readers[--cache->idle_reader_count] : NULL;
    pthread_mutex_unlock(&cache->readers_lock);
    return reader ? reader : database_open(cache->path, false, error);
}

// Ends the reader's transaction, and returns whether it went well.
static bool return_reader(struct cache *cache, struct database *reader,
                          struct storage_error *error) {
    bool succeeded = database_end(reader, error);
    pthread_mutex_lock(&cache->readers_lock);
    bool kept = cache->idle_reader_count < CACHE_MAX_IDLE_READERS;
    if (kept)
        cache->idle_readers[cache->idle_reader_count++] = reader;
    pthread_mutex_unlock(&cache->readers_lock);
    if (!kept)
        database_close(reader);
    return succeeded;
}

static bool drop_damaged(const struct open_entry *open, struct storage_error *error) {
    pthread_mutex_lock(&open->cache->writer_lock);
    bool removed = cache_remove(open->cache, open->id, error);
    pthread_mutex_unlock(&open->cache->writer_lock);
    char hex[DIGEST_HEX_SIZE];
    return storage_fail(error, "the cached entry %s is damaged%s",
                        digest_to_hex(&open->pin.key, hex), removed ? ", and was dropped" : "");
}

static bool column_equals(sqlite3_stmt *row, int column, const struct digest *expected) {
    const void *bytes = sqlite3_column_blob(row, column);
    return bytes && sqlite3_column_bytes(row, column) == DIGEST_SIZE &&
           memcmp(bytes, expected->bytes, DIGEST_SIZE) == 0;
}

// Returns whether the row is intact. The record stays null if memory has run out.
static bool copy_row(struct open_entry *open, const struct cache_address *address,
                     sqlite3_stmt *row) {
    open->id = sqlite3_column_int64(row, 0);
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

static bool look_up(struct open_entry *open, const struct cache_address *address, bool *found,
                    struct storage_error *error) {
    struct database *reader = borrow_reader(open->cache, error);
    if (!reader)
        return false;
    sqlite3_stmt *row =
        database_query(reader,
                       "SELECT id, size, record, checksum FROM entries"
                       " WHERE namespace = ? AND kind = ? AND key = ? AND published",
                       SQL_VALUES(SQL_TEXT(address->namespace), SQL_INTEGER(address->kind),
                                  SQL_BLOB(&address->key, DIGEST_SIZE)));
    *found = database_step(reader, row);
    bool damaged = *found && !copy_row(open, address, row);
    if (!return_reader(open->cache, reader, error))
        return false;
    if (damaged)
        return drop_damaged(open, error);
    return !*found || open->record || storage_fail(error, "out of memory");
}

bool cache_find(struct cache *cache, const struct cache_address *address,
                struct cache_entry **entry, struct storage_error *error) {
    *entry = NULL;
    struct open_entry *open = calloc(1, sizeof *open);
    if (!open)
        return storage_fail(error, "out of memory");
    open->cache = cache;
    // Pinning comes first, so that nothing found can be evicted afterwards.
    bool doomed = !usage_pin(&cache->usage, &open->pin, &address->key);
    bool found = false;
    bool succeeded = doomed || look_up(open, address, &found, error);
    if (succeeded && found) {
        usage_touch(&cache->usage, open->id);
        *entry = &open->entry;
    } else {
        cache_release(&open->entry);
    }
    return succeeded;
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
    struct database *reader = borrow_reader(open->cache, error);
    if (!reader)
        return false;
    size_t size = cache_chunk_size(entry->size, offset);
    sqlite3_stmt *row =
        database_query(reader, "SELECT checksum, data FROM chunks WHERE entry = ? AND position = ?",
                       SQL_VALUES(SQL_INTEGER(open->id), SQL_INTEGER(offset / CACHE_CHUNK_SIZE)));
    const void *data = database_step(reader, row) ? sqlite3_column_blob(row, 1) : NULL;
    bool intact = data && (size_t)sqlite3_column_bytes(row, 1) == size;
    if (intact) {
        memcpy(bytes, data, size);
        struct digest checksum = chunk_checksum(&open->pin.key, offset, bytes, size);
        intact = column_equals(row, 0, &checksum);
    }
    return return_reader(open->cache, reader, error) && (intact || drop_damaged(open, error));
}
