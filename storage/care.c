// Walks over the cache's entries, a page to a transaction, to list, verify or copy them.
#include "storage/cache_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_item(sqlite3_stmt *row, struct cache_item *item) {
    *item = (struct cache_item){
        .id = sqlite3_column_int64(row, 0),
        .kind = sqlite3_column_int(row, 2),
        .bytes = (uint64_t)sqlite3_column_int64(row, 4),
        .used = sqlite3_column_int64(row, 5),
    };
    column_copy_text(row, 1, item->namespace, sizeof item->namespace);
    column_copy_blob(row, 3, &item->key, DIGEST_SIZE);
}

bool cache_list(struct cache *cache, struct cache_scope scope, struct cache_page *page,
                struct storage_error *error) {
    bool is_first = page->count == 0;
    if (is_first)
        cache_maintain(cache, error); // to save recency and memos; listing works without
    struct database *reader = cache_borrow_reader(cache, error);
    if (!reader)
        return false;
    if (is_first)
        page->last_id = database_run(reader, "SELECT max(id) FROM entries", NULL);
    sqlite3_stmt *row = database_query(
        reader,
        "SELECT id, namespace, kind, key, charge, used FROM entries"
        " WHERE " IN_SCOPE " AND published AND id > ? AND id <= ? ORDER BY id",
        SQL_VALUES(SCOPE_VALUES(scope), SQL_INTEGER(is_first ? 0 : page->items[page->count - 1].id),
                   SQL_INTEGER(page->last_id)));
    for (page->count = 0; page->count < CACHE_PAGE_ITEMS && database_step(reader, row);)
        read_item(row, &page->items[page->count++]);
    return cache_return_reader(cache, reader, error);
}

struct walk {
    struct cache *cache, *copy; // the latter is null to only read
    const atomic_bool *cancelled;
    struct cache_tally *tally;
    struct storage_error *error;
    struct cache_entry *entry;
    struct cache_page page;
    uint8_t chunk[CACHE_CHUNK_SIZE];
};

static bool proceed(const struct walk *walk) {
    return !*walk->cancelled || storage_fail(walk->error, "cancelled");
}

static bool read_chunk(const void *user, uint64_t offset, uint8_t *bytes, size_t size) {
    (void)size;
    const struct walk *walk = user;
    return proceed(walk) && cache_read(walk->entry, offset, bytes, walk->error);
}

static bool read_through(struct walk *walk) {
    for (uint64_t offset = 0; offset < walk->entry->size; offset += CACHE_CHUNK_SIZE)
        if (!read_chunk(walk, offset, walk->chunk, 0))
            return false;
    return true;
}

static bool copy_entry(struct walk *walk, const struct cache_item *item) {
    const struct cache_entry *entry = walk->entry;
    struct cache_address address = {item->namespace, (enum cache_kind)item->kind, item->key};
    struct cache_source source = {entry->record, entry->record_size, entry->size, read_chunk,
                                  walk,          item->used};
    struct storage_error error;
    walk->error->text[0] = '\0';
    if (cache_write(walk->copy, &address, &source, &error))
        return true;
    if (!walk->error->text[0]) // the fault is not the source's
        storage_fail(walk->error, "can't write the copy: %s", error.text);
    return false;
}

static bool visit(struct walk *walk, const struct cache_item *item) {
    bool intact = proceed(walk) && cache_open_item(walk->cache, item, &walk->entry, walk->error);
    if (intact && walk->entry) {
        intact = walk->copy ? copy_entry(walk, item) : read_through(walk);
        walk->tally->entries += intact;
        walk->tally->bytes += intact ? item->bytes : 0;
        cache_release(walk->entry);
    }
    bool was_dropped = !intact && walk->error->fault == STORAGE_DAMAGED_ENTRY;
    walk->tally->damaged_entries += was_dropped;
    return intact || was_dropped;
}

static bool walk_over(struct cache *cache, struct cache_scope scope, struct cache *copy,
                      const atomic_bool *cancelled, struct cache_tally *tally,
                      struct storage_error *error) {
    struct walk *walk = calloc(1, sizeof *walk);
    if (!walk)
        return storage_fail(error, "out of memory");
    walk->cache = cache;
    walk->copy = copy;
    walk->cancelled = cancelled;
    walk->tally = tally;
    walk->error = error;
    bool done;
    do {
        done = cache_list(cache, scope, &walk->page, error);
        for (size_t i = 0; done && i < walk->page.count; i++)
            done = visit(walk, &walk->page.items[i]);
    } while (done && walk->page.count > 0);
    free(walk);
    return done;
}

static bool check_structure(struct cache *cache, struct storage_error *error) {
    struct database *reader = cache_borrow_reader(cache, error);
    if (!reader)
        return false;
    database_check_integrity(reader);
    return cache_return_reader(cache, reader, error);
}

bool cache_verify(struct cache *cache, struct cache_scope scope, const atomic_bool *cancelled,
                  struct cache_tally *tally, struct storage_error *error) {
    *tally = (struct cache_tally){0};
    uint64_t damaged_files = cache->damaged_files;
    bool is_whole = !scope.namespace && scope.kind == CACHE_ANY_KIND;
    bool done = walk_over(cache, scope, NULL, cancelled, tally, error) &&
                (!is_whole || check_structure(cache, error));
    if (cache->is_damaged)
        done = cache_maintain(cache, error);
    tally->damaged_file = cache->damaged_files != damaged_files;
    return done;
}

bool cache_copy(struct cache *cache, struct cache_scope scope, const char *destination,
                const atomic_bool *cancelled, struct cache_tally *tally,
                struct storage_error *error) {
    *tally = (struct cache_tally){0};
    struct folder folder = {.lock = -1};
    snprintf(folder.path, sizeof folder.path, "%s", destination);
    struct cache *copy = cache_open(&folder, INT64_MAX, NULL, error);
    if (!copy)
        return false;
    // Only a checkpoint that succeeds leaves it all in the one file.
    bool copied = walk_over(cache, scope, copy, cancelled, tally, error) &&
                  cache_maintain(copy, error) &&
                  (cache_measure(copy, NULL).evictions == 0 ||
                   storage_fail(error, "the disk has no room for the copy"));
    cache_close(copy);
    return copied;
}
