// Creates, recognizes and migrates the cache's schema.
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

static const char first_tables[] =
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
    "  PRIMARY KEY (entry, position));";

// Step N takes a database from version N to N + 1, and a new one goes through them all. A released
// step never changes, and each must alter the tables, since they vouch for a damaged header.
static const char *const steps[] = {first_tables};

enum { SCHEMA_VERSION = sizeof steps / sizeof *steps };

// One transaction, which database_end commits, so a crash or a full disk leaves the old version.
static void migrate(struct database *writer, int64_t version) {
    char mark[96];
    snprintf(mark, sizeof mark, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, SCHEMA_VERSION);
    database_script(writer, "BEGIN");
    for (; version < SCHEMA_VERSION; version++)
        database_script(writer, steps[version]);
    database_script(writer, mark);
}

static void limit_log(struct database *writer, int pages) {
    char script[128];
    snprintf(script, sizeof script,
             "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d", pages,
             pages * SCHEMA_PAGE_SIZE);
    database_script(writer, script);
}

static bool has_first_tables(struct database *writer) {
    return database_run(writer,
                        "SELECT group_concat(sql || ';', '') = ? FROM (SELECT sql FROM"
                        " sqlite_schema WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid)",
                        SQL_VALUES(SQL_TEXT(first_tables)));
}

// Whether it is 1 with a bit flipped, its low byte inverted, or only its high bytes changed.
static bool resembles_first_version(int64_t version) {
    uint32_t change = (uint32_t)version ^ 1;
    return __builtin_popcount(change) == 1 || change == 0xff || (change && !(change & 0xff));
}

// SQLite's header has no checksum, so the tables are the witness.
static bool has_damaged_header(struct database *writer, bool is_ours, int64_t version) {
    return (!is_ours || version < 1 || resembles_first_version(version)) &&
           has_first_tables(writer);
}

// Gives 0 for an empty database. A later version counts even if the tables can't be read, since a
// later schema that this SQLite can't parse would pass for damage.
static bool read_version(struct database *writer, int64_t *version, struct storage_error *error) {
    bool is_ours = database_run(writer, "PRAGMA application_id", NULL) == APPLICATION_ID;
    int64_t found = database_run(writer, "PRAGMA user_version", NULL);
    bool is_damaged = has_damaged_header(writer, is_ours, found);
    bool is_later = is_ours && found > SCHEMA_VERSION && !is_damaged;
    bool is_empty =
        !is_later && database_run(writer, "SELECT count(*) FROM sqlite_schema", NULL) == 0;
    bool is_readable = database_end(writer, error);
    *version = is_empty ? 0 : found;
    if (is_later)
        return storage_fail(error,
                            "a later kiln wrote it: it has schema version %lld, and this kilnd "
                            "knows up to version %d",
                            (long long)found, SCHEMA_VERSION);
    if (!is_readable)
        return false;
    if (is_damaged) {
        storage_fail(error, "its header is damaged");
        error->fault = STORAGE_DAMAGED_FILE;
        return false;
    }
    return is_empty || (is_ours && found > 0) || storage_fail(error, "it is not a kiln cache");
}

bool schema_prepare(struct database *writer, int log_pages, struct storage_error *error) {
    int64_t version;
    if (!read_version(writer, &version, error))
        return false;
    if (version == 0)
        database_script(writer, file_format);
    database_script(writer, settings);
    limit_log(writer, log_pages);
    if (version < SCHEMA_VERSION)
        migrate(writer, version);
    return database_end(writer, error);
}
