// One SQLite connection, with its prepared statements. One thread may use it at a time.
//
// Errors are sticky: after a statement has failed, the next ones do nothing and yield no rows,
// until database_end reports the first error. So a transaction is checked once, at its end.
#ifndef KILN_STORAGE_DATABASE_H
#define KILN_STORAGE_DATABASE_H

#include "storage/error.h"

#include <sqlite3.h>
#include <stddef.h>
#include <stdint.h>

struct database;

// A statement's parameter. Text and bytes are borrowed until database_end.
struct sql_value {
    int type; // such as SQLITE_INTEGER; 0 ends a list
    int64_t integer;
    const void *bytes;
    size_t size;
};

#define SQL_INTEGER(number) \
    { .type = SQLITE_INTEGER, .integer = (int64_t)(number) }
#define SQL_TEXT(string) \
    { .type = SQLITE_TEXT, .bytes = (string) }
#define SQL_BLOB(data, length) \
    { .type = SQLITE_BLOB, .bytes = (data), .size = (length) }
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {0}})

struct database *database_open(const char *path, bool writable, struct storage_error *error);
void database_close(struct database *database);
// Closes it without a checkpoint, so that the files stay as they are.
void database_abandon(struct database *database);
// Whether someone has removed or replaced its file.
bool database_has_moved(const struct database *database);

// `sql` must be a constant, because its address names the prepared statement. `values` may be null.
// The rows are for database_step.
sqlite3_stmt *database_query(struct database *database, const char *sql,
                             const struct sql_value *values);
bool database_step(struct database *database, sqlite3_stmt *rows);

// Runs a statement to its end. Returns the first column of its last row, or 0 without one.
int64_t database_run(struct database *database, const char *sql, const struct sql_value *values);
// Runs any number of statements, without keeping them prepared.
void database_script(struct database *database, const char *sql);

// Reads the whole file, and fails if its structure is damaged.
void database_check_integrity(struct database *database);

// Text is cut to fit. A blob of another size gives zeros.
void column_copy_text(sqlite3_stmt *row, int column, char *text, size_t capacity);
void column_copy_blob(sqlite3_stmt *row, int column, void *bytes, size_t size);

// Ends all statements, and commits the open transaction, if any. If anything has failed since the
// last call, it rolls back instead and returns false.
bool database_end(struct database *database, struct storage_error *error);

#endif
