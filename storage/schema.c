// Creates and recognizes the cache's schema.
#include "storage/schema.h"

#include <stdio.h>

enum { APPLICATION_ID = 0x6b696c6e }; // "kiln"

// The first two take effect only before the first page is written, which WAL mode does.
static const char file_format[] = "PRAGMA page_size = 65536;"
                                  "PRAGMA auto_vacuum = INCREMENTAL;";

static const char settings[] = "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = NORMAL;"
                               "PRAGMA secure_delete = OFF;"
                               "PRAGMA foreign_keys = ON;";

static const char tables[] =
    "BEGIN;"
    "CREATE TABLE entries ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT," // never reused, so a reader can't be misled
    "  namespace TEXT NOT NULL,"
    "  kind INTEGER NOT NULL,"
    "  key BLOB NOT NULL,"
    "  published INTEGER NOT NULL," // 0 while its chunks are being written
    "  used INTEGER NOT NULL,"      // microseconds since 1970
    "  charge INTEGER NOT NULL,"    // bytes counted against the cap
    "  size INTEGER NOT NULL,"      // of the contents
    "  record BLOB NOT NULL,"
    "  checksum BLOB NOT NULL);"
    "CREATE UNIQUE INDEX entries_by_key ON entries (namespace, kind, key) WHERE published;"
    "CREATE INDEX entries_by_use ON entries (used);"
    "CREATE TABLE chunks ("
    "  entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,"
    "  position INTEGER NOT NULL,"
    "  checksum BLOB NOT NULL,"
    "  data BLOB NOT NULL,"
    "  PRIMARY KEY (entry, position));"
    "PRAGMA application_id = 0x6b696c6e;"
    "PRAGMA user_version = 1;";

static void limit_log(struct database *writer, int pages) {
    char script[128];
    snprintf(script, sizeof script,
             "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d", pages,
             pages * SCHEMA_PAGE_SIZE);
    database_script(writer, script);
}

bool schema_prepare(struct database *writer, int log_pages, struct storage_error *error) {
    int64_t application = database_run(writer, "PRAGMA application_id", NULL);
    int64_t version = database_run(writer, "PRAGMA user_version", NULL);
    bool is_empty = database_run(writer, "SELECT count(*) FROM sqlite_schema", NULL) == 0;
    if (!database_end(writer, error))
        return false;
    if (!is_empty && application != APPLICATION_ID)
        return storage_fail(error, "it is not a kiln cache");
    if (!is_empty && version != SCHEMA_VERSION)
        return storage_fail(error, "it has schema version %lld, and this kilnd knows version %d",
                            (long long)version, SCHEMA_VERSION);
    if (is_empty)
        database_script(writer, file_format);
    database_script(writer, settings);
    limit_log(writer, log_pages);
    if (is_empty)
        database_script(writer, tables);
    return database_end(writer, error);
}
