// Hands out the connections to the database, and replaces the database when it is damaged.
#include "storage/cache_state.h"
#include "storage/schema.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// Drops what a crash left half written, and counts the rest.
static bool take_stock(struct cache *cache, struct storage_error *error) {
    struct database *writer = cache->writer;
    cache->has_slack =
        database_run(writer, "DELETE FROM entries WHERE NOT published RETURNING id", NULL) != 0;
    sqlite3_stmt *row = database_query(
        writer, "SELECT namespace, kind, count(*), total(charge) FROM entries GROUP BY 1, 2", NULL);
    while (database_step(writer, row)) {
        struct booking booking = {.kind = sqlite3_column_int(row, 1),
                                  .entries = sqlite3_column_int64(row, 2),
                                  .bytes = sqlite3_column_int64(row, 3)};
        column_copy_text(row, 0, booking.namespace, sizeof booking.namespace);
        ledger_book(&cache->ledger, &booking);
    }
    usage_restart(&cache->usage, database_run(writer, "SELECT max(used) FROM entries", NULL));
    return database_end(writer, error);
}

static void close_readers(struct cache *cache) {
    while (cache->idle_reader_count > 0)
        database_close(cache->idle_readers[--cache->idle_reader_count]);
}

static void abandon_database(struct cache *cache) {
    close_readers(cache);
    database_abandon(cache->writer);
    cache->writer = NULL;
    cache->generation++;
    ledger_clear(&cache->ledger);
}

static bool open_database(struct cache *cache, struct storage_error *error) {
    // It holds weights, and the folder may be open to others. SQLite gives its log the same mode.
    mknod(cache->path, S_IFREG | 0600, 0);
    cache->writer = database_open(cache->path, true, error);
    if (cache->writer && schema_prepare(cache->writer, cache_log_pages(cache), error) &&
        take_stock(cache, error))
        return true;
    abandon_database(cache);
    return false;
}

static bool move_file(const char *from, const char *to, const char *suffix) {
    char source[PATH_MAX + 8], destination[PATH_MAX + 8];
    snprintf(source, sizeof source, "%s%s", from, suffix);
    snprintf(destination, sizeof destination, "%s%s", to, suffix);
    return rename(source, destination) == 0 || errno == ENOENT;
}

// The log goes first: beside a new database it would be replayed into that.
static bool set_aside(struct cache *cache, struct storage_error *error) {
    char date[32], path[PATH_MAX], text[2 * PATH_MAX];
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    unsigned number = 0;
    do
        snprintf(path, sizeof path, "%s/damaged-%s-%u.db", cache->folder->path, date, ++number);
    while (access(path, F_OK) == 0);
    if (!move_file(cache->path, path, "-wal") || !move_file(cache->path, path, "-shm") ||
        !move_file(cache->path, path, ""))
        return storage_fail(error, "it is damaged, and can't be set aside: %m");
    cache->is_damaged = false;
    cache->damaged_files++;
    snprintf(text, sizeof text, "the database is damaged; it is now '%s', and the cache is empty",
             path);
    if (cache->report)
        cache->report(text);
    return true;
}

static bool open_or_replace(struct cache *cache, struct storage_error *error) {
    if (folder_is_lost(cache->folder)) {
        cache->is_damaged = false; // that was of the file that has gone
        return storage_fail(error, "its folder has been removed, or is another daemon's now");
    }
    if (!cache->is_damaged && open_database(cache, error))
        return true;
    return (cache->is_damaged || error->fault == STORAGE_DAMAGED_FILE) && set_aside(cache, error) &&
           open_database(cache, error);
}

static bool reconnect(struct cache *cache, struct storage_error *error) {
    pthread_rwlock_wrlock(&cache->file_lock);
    abandon_database(cache);
    bool connected = open_or_replace(cache, error);
    cache->is_offline = !connected;
    pthread_rwlock_unlock(&cache->file_lock);
    return connected;
}

bool cache_lock_writer(struct cache *cache, struct storage_error *error) {
    pthread_mutex_lock(&cache->writer_lock);
    bool is_sound = cache->writer && !cache->is_damaged && !database_has_moved(cache->writer) &&
                    !folder_is_lost(cache->folder);
    if (is_sound || reconnect(cache, error))
        return true;
    pthread_mutex_unlock(&cache->writer_lock);
    return false;
}

static bool heed(struct cache *cache, bool succeeded, const struct storage_error *error) {
    if (!succeeded && error->fault == STORAGE_DAMAGED_FILE)
        cache->is_damaged = true;
    return succeeded;
}

bool cache_unlock_writer(struct cache *cache, bool succeeded, struct storage_error *error) {
    heed(cache, succeeded, error);
    pthread_mutex_unlock(&cache->writer_lock);
    return succeeded;
}

struct database *cache_borrow_reader(struct cache *cache, struct storage_error *error) {
    pthread_rwlock_rdlock(&cache->file_lock);
    pthread_mutex_lock(&cache->readers_lock);
    struct database *reader =
        cache->idle_reader_count > 0 ? cache->idle_readers[--cache->idle_reader_count] : NULL;
    pthread_mutex_unlock(&cache->readers_lock);
    if (cache->is_offline)
        storage_fail(error, "the database can't be opened at present");
    else if (!reader)
        reader = database_open(cache->path, false, error);
    if (!heed(cache, reader != NULL, error))
        pthread_rwlock_unlock(&cache->file_lock);
    return reader;
}

bool cache_return_reader(struct cache *cache, struct database *reader,
                         struct storage_error *error) {
    bool succeeded = heed(cache, database_end(reader, error), error);
    pthread_mutex_lock(&cache->readers_lock);
    bool kept = cache->idle_reader_count < CACHE_MAX_IDLE_READERS;
    if (kept)
        cache->idle_readers[cache->idle_reader_count++] = reader;
    pthread_mutex_unlock(&cache->readers_lock);
    if (!kept)
        database_close(reader);
    pthread_rwlock_unlock(&cache->file_lock);
    return succeeded;
}

// The last connection checkpoints and removes the log.
void cache_disconnect(struct cache *cache) {
    close_readers(cache);
    database_close(cache->writer);
    cache->writer = NULL;
}
