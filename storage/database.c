// Prepares, binds and runs SQL statements.
#include "storage/database.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_STATEMENTS = 32, BUSY_MILLISECONDS = 2000 };

struct database {
    sqlite3 *handle;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[MAX_STATEMENTS];
    size_t statement_count;
    bool failed;
    struct storage_error error;
};

static enum storage_fault classify(const struct database *database, int result) {
    switch (result) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_CONSTRAINT: // the one writer looks before it inserts
    case SQLITE_MISMATCH: return STORAGE_DAMAGED_FILE;
    case SQLITE_READONLY: // a byte of the header can say so
        return sqlite3_extended_errcode(database->handle) == SQLITE_READONLY &&
                       access(sqlite3_db_filename(database->handle, "main"), W_OK) == 0
                   ? STORAGE_DAMAGED_FILE
                   : STORAGE_OTHER;
    case SQLITE_FULL:
    case SQLITE_IOERR: return STORAGE_DISK;
    case SQLITE_CANTOPEN:
        return sqlite3_system_errno(database->handle) == ENOSPC ? STORAGE_DISK : STORAGE_OTHER;
    default: return STORAGE_OTHER;
    }
}

static bool check(struct database *database, int result) {
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE && !database->failed) {
        bool described = sqlite3_errcode(database->handle) == result;
        storage_fail(&database->error, "%s",
                     described ? sqlite3_errmsg(database->handle) : sqlite3_errstr(result));
        database->error.fault = classify(database, result);
        database->failed = true;
    }
    return !database->failed;
}

struct database *database_open(const char *path, bool writable, struct storage_error *error) {
    struct database *database = calloc(1, sizeof *database);
    if (!database) {
        storage_fail(error, "out of memory");
        return NULL;
    }
    int mode = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    if (check(database, sqlite3_open_v2(path, &database->handle, mode | SQLITE_OPEN_NOMUTEX, NULL)))
        sqlite3_busy_timeout(database->handle, BUSY_MILLISECONDS);
    // In a mapped file, an I/O error would be a fatal signal.
    database_script(database, "PRAGMA mmap_size = 0; PRAGMA temp_store = MEMORY");
    if (database_end(database, error))
        return database;
    database_close(database);
    return NULL;
}

void database_close(struct database *database) {
    if (!database)
        return;
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].prepared);
    sqlite3_close(database->handle);
    free(database);
}

void database_abandon(struct database *database) {
    if (database)
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    database_close(database);
}

bool database_has_moved(const struct database *database) {
    int has_moved = 0;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    return has_moved;
}

static sqlite3_stmt *prepare(struct database *database, const char *sql) {
    for (size_t i = 0; i < database->statement_count; i++)
        if (database->statements[i].sql == sql)
            return database->statements[i].prepared;
    sqlite3_stmt *prepared = NULL;
    int result = database->statement_count == MAX_STATEMENTS
                     ? SQLITE_INTERNAL
                     : sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &prepared, NULL);
    if (!check(database, result)) {
        if (result == SQLITE_ERROR) // the statement is sound, so the stored schema is not
            database->error.fault = STORAGE_DAMAGED_FILE;
        return NULL;
    }
    database->statements[database->statement_count].sql = sql;
    database->statements[database->statement_count++].prepared = prepared;
    return prepared;
}

static int bind(sqlite3_stmt *statement, int position, const struct sql_value *value) {
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, position, value->integer);
    if (value->type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, position, value->bytes, -1, SQLITE_STATIC);
    // A null pointer would bind NULL instead of no bytes.
    const void *bytes = value->bytes ? value->bytes : "";
    return sqlite3_bind_blob64(statement, position, bytes, value->size, SQLITE_STATIC);
}

sqlite3_stmt *database_query(struct database *database, const char *sql,
                             const struct sql_value *values) {
    sqlite3_stmt *statement = database->failed ? NULL : prepare(database, sql);
    if (!statement)
        return NULL;
    sqlite3_reset(statement);
    for (int i = 0; values && values[i].type; i++)
        check(database, bind(statement, i + 1, &values[i]));
    return statement;
}

bool database_step(struct database *database, sqlite3_stmt *rows) {
    if (database->failed)
        return false;
    int result = sqlite3_step(rows);
    return check(database, result) && result == SQLITE_ROW;
}

int64_t database_run(struct database *database, const char *sql, const struct sql_value *values) {
    int64_t value = 0;
    for (sqlite3_stmt *rows = database_query(database, sql, values); database_step(database, rows);)
        value = sqlite3_column_int64(rows, 0);
    return value;
}

void database_script(struct database *database, const char *sql) {
    if (!database->failed)
        check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

void database_check_integrity(struct database *database) {
    char verdict[8];
    sqlite3_stmt *row = database_query(database, "PRAGMA integrity_check(1)", NULL);
    if (!database_step(database, row))
        return;
    column_copy_text(row, 0, verdict, sizeof verdict);
    check(database, strcmp(verdict, "ok") == 0 ? SQLITE_OK : SQLITE_CORRUPT);
}

void column_copy_text(sqlite3_stmt *row, int column, char *text, size_t capacity) {
    const unsigned char *found = sqlite3_column_text(row, column);
    snprintf(text, capacity, "%s", found ? (const char *)found : "");
}

void column_copy_blob(sqlite3_stmt *row, int column, void *bytes, size_t size) {
    const void *found = sqlite3_column_blob(row, column);
    if (found && (size_t)sqlite3_column_bytes(row, column) == size)
        memcpy(bytes, found, size);
    else
        memset(bytes, 0, size);
}

static bool in_transaction(const struct database *database) {
    return database->handle && !sqlite3_get_autocommit(database->handle);
}

bool database_end(struct database *database, struct storage_error *error) {
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_reset(database->statements[i].prepared);
    if (in_transaction(database))
        database_run(database, "COMMIT", NULL);
    if (!database->failed)
        return true;
    if (in_transaction(database))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    *error = database->error;
    database->failed = false;
    return false;
}
