// Reads the cells of reports. A column may be null or too short, and a key may lead nowhere, since
// a report can come from any daemon and be changed by any caller.
#ifndef KILN_CLIENT_REPORT_CELLS_H
#define KILN_CLIENT_REPORT_CELLS_H

#include "client/report/kiln_report.h"

#include <string.h>

#define NO_ROW SIZE_MAX

enum { NUMBER_TEXT_SIZE = 32 };

static inline bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

struct kiln_cell cell_at(const struct kiln_column *column, size_t row);
// "" if it is empty.
const char *text_at(const struct kiln_column *column, size_t row);
// NaN if it is empty.
double number_at(const struct kiln_column *column, size_t row);
// The row that it names in a table of `count` rows, or NO_ROW.
size_t key_at(const struct kiln_column *column, size_t row, size_t count);
size_t row_count(const kiln_report *report, const char *table);
// Whether it belongs to the analysis `graph`, which every report has.
bool is_structure(const struct kiln_column *column);

// A cell in full, as a program would read it. A number is written into `buffer`.
const char *cell_text(const struct kiln_column *column, size_t row, char buffer[NUMBER_TEXT_SIZE]);
// The same for a person: rounded, or with its digits in groups.
const char *cell_label(const struct kiln_column *column, size_t row, char buffer[NUMBER_TEXT_SIZE]);

// Puts a column of any type but text, like `head`, from numbers in which NaN leaves a cell empty.
bool put_numbers(kiln_report *report, struct kiln_column head, const double *numbers,
                 struct kiln_error *error);

// The rows of a table, chained by the key in one of its columns.
struct row_index {
    size_t *first; // by key: its first row, or NO_ROW
    size_t *next;  // by row: the next with the same key, or NO_ROW
};

// For keys below `key_count`. Whatever the result, row_index_free follows.
bool row_index_build(struct row_index *index, const struct kiln_column *keys, size_t key_count);
void row_index_free(struct row_index *index);

#endif
