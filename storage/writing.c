// Stores an entry, a chunk to a transaction, so that no other write waits long.
#include "storage/cache_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ENTRY_OVERHEAD = 256 }; // about what an entry's row and its places in the indexes take

struct new_entry {
    struct cache *cache;
    const struct cache_address *address;
    const struct cache_source *source;
    uint64_t charge;
    struct row_id row; // 0 until it is committed
    bool redundant;    // another thread has stored the same
};

static bool is_published(const struct new_entry *entry) {
    const struct cache_address *address = entry->address;
    return database_run(
        entry->cache->writer,
        "SELECT 1 FROM entries WHERE namespace = ? AND kind = ? AND key = ? AND published",
        SQL_VALUES(SQL_TEXT(address->namespace), SQL_INTEGER(address->kind),
                   SQL_BLOB(&address->key, DIGEST_SIZE)));
}

static int64_t insert_row(const struct new_entry *entry) {
    const struct cache_address *address = entry->address;
    const struct cache_source *source = entry->source;
    struct digest checksum =
        record_checksum(address, source->size, source->record, source->record_size);
    return database_run(entry->cache->writer,
                        "INSERT INTO entries (namespace, kind, key, published, used, charge, size, "
                        "record, checksum)"
                        " VALUES (?, ?, ?, 0, 0, ?, ?, ?, ?) RETURNING id",
                        SQL_VALUES(SQL_TEXT(address->namespace), SQL_INTEGER(address->kind),
                                   SQL_BLOB(&address->key, DIGEST_SIZE), SQL_INTEGER(entry->charge),
                                   SQL_INTEGER(source->size),
                                   SQL_BLOB(source->record, source->record_size),
                                   SQL_BLOB(&checksum, DIGEST_SIZE)));
}

struct chunk {
    uint64_t offset;
    uint8_t *bytes;
    size_t size;
    struct digest checksum;
};

// The first chunk's transaction adds the row and the last one's publishes it, so a small entry
// takes only one.
static bool commit_chunk(struct new_entry *entry, const struct chunk *chunk,
                         struct storage_error *error) {
    struct cache *cache = entry->cache;
    bool is_first = chunk->offset == 0,
         is_last = chunk->offset + chunk->size == entry->source->size;
    database_run(cache->writer, "BEGIN IMMEDIATE", NULL);
    int64_t id = is_first ? insert_row(entry) : entry->row.id;
    int64_t used = entry->source->used ? entry->source->used : usage_now(&cache->usage);
    if (chunk->size > 0)
        database_run(cache->writer, "INSERT INTO chunks VALUES (?, ?, ?, ?)",
                     SQL_VALUES(SQL_INTEGER(id), SQL_INTEGER(chunk->offset / CACHE_CHUNK_SIZE),
                                SQL_BLOB(&chunk->checksum, DIGEST_SIZE),
                                SQL_BLOB(chunk->bytes, chunk->size)));
    if (is_last)
        database_run(cache->writer, "UPDATE entries SET published = 1, used = ? WHERE id = ?",
                     SQL_VALUES(SQL_INTEGER(used), SQL_INTEGER(id)));
    if (!database_end(cache->writer, error))
        return false;
    entry->row = (struct row_id){id, cache->generation};
    struct booking booking = {.kind = (int)entry->address->kind,
                              .entries = is_last,
                              .bytes = is_first ? (int64_t)entry->charge : 0};
    snprintf(booking.namespace, sizeof booking.namespace, "%s", entry->address->namespace);
    ledger_book(&cache->ledger, &booking);
    cache->has_slack = true;
    return true;
}

static bool write_chunk(struct new_entry *entry, const struct chunk *chunk,
                        struct storage_error *error) {
    struct cache *cache = entry->cache;
    if (!cache_lock_writer(cache, error))
        return false;
    entry->redundant = is_published(entry);
    bool written = database_end(cache->writer, error);
    if (written && chunk->offset > 0 && entry->row.generation != cache->generation)
        written = storage_fail(error, "the database was replaced meanwhile");
    // On a full disk even a deletion fails, so eviction comes first.
    if (written && !entry->redundant)
        written = (chunk->offset > 0 || cache_make_room(cache, entry->charge, error)) &&
                  commit_chunk(entry, chunk, error);
    return cache_unlock_writer(cache, written, error);
}

static bool write_chunks(struct new_entry *entry, struct storage_error *error) {
    const struct cache_source *source = entry->source;
    struct chunk chunk = {.bytes = malloc(cache_chunk_size(source->size, 0) + 1)};
    if (!chunk.bytes)
        return storage_fail(error, "out of memory");
    bool written;
    do {
        chunk.size = cache_chunk_size(source->size, chunk.offset);
        written = chunk.size == 0 ||
                  source->read(source->user, chunk.offset, chunk.bytes, chunk.size) ||
                  storage_fail(error, "its contents could not be read");
        if (written) {
            chunk.checksum =
                chunk_checksum(&entry->address->key, chunk.offset, chunk.bytes, chunk.size);
            written = write_chunk(entry, &chunk, error);
        }
        chunk.offset += chunk.size;
    } while (written && !entry->redundant && chunk.offset < source->size);
    free(chunk.bytes);
    return written;
}

bool cache_write(struct cache *cache, const struct cache_address *address,
                 const struct cache_source *source, struct storage_error *error) {
    struct new_entry entry = {.cache = cache, .address = address, .source = source};
    if (__builtin_add_overflow(source->size, source->record_size + ENTRY_OVERHEAD, &entry.charge) ||
        entry.charge > cache->limit)
        return storage_fail(error, "its %" PRIu64 " bytes don't fit in a cache of %" PRIu64,
                            source->size, cache->limit);
    struct pin pin;
    usage_pin(&cache->usage, &pin, usage_key(address->namespace, &address->key));
    bool written = write_chunks(&entry, error);
    // If this fails, eviction or the next start removes it.
    if (entry.row.id && (!written || entry.redundant))
        cache_remove(cache, entry.row, &(struct storage_error){0});
    usage_unpin(&cache->usage, &pin);
    return written;
}
