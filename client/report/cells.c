// Reads, spells and indexes cells.
#include "client/report/cells.h"

#include "client/base/error.h"
#include "client/base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct kiln_cell cell_at(const struct kiln_column *column, size_t row) {
    return column && row < column->count ? column->cells[row] : (struct kiln_cell){0};
}

const char *text_at(const struct kiln_column *column, size_t row) {
    const char *text = cell_at(column, row).text;
    return text ? text : "";
}

double number_at(const struct kiln_column *column, size_t row) {
    struct kiln_cell cell = cell_at(column, row);
    if (!cell.is_set)
        return NAN;
    return column->type == KILN_COLUMN_REAL ? cell.real : (double)cell.integer;
}

size_t key_at(const struct kiln_column *column, size_t row, size_t count) {
    struct kiln_cell cell = cell_at(column, row);
    return cell.is_set && (uint64_t)cell.integer < count ? (size_t)cell.integer : NO_ROW;
}

size_t row_count(const kiln_report *report, const char *table) {
    size_t count = 0;
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++)
        if (same_text(column->table, table) && column->count > count)
            count = column->count;
    return count;
}

bool is_structure(const struct kiln_column *column) {
    return same_text(column->group, "graph");
}

const char *cell_text(const struct kiln_column *column, size_t row, char buffer[NUMBER_TEXT_SIZE]) {
    struct kiln_cell cell = cell_at(column, row);
    if (!cell.is_set || column->type == KILN_COLUMN_TEXT)
        return text_at(column, row);
    if (column->type == KILN_COLUMN_TRUTH)
        return cell.integer ? "true" : "false";
    if (column->type == KILN_COLUMN_REAL)
        return spell_real(cell.real, buffer, NUMBER_TEXT_SIZE);
    snprintf(buffer, NUMBER_TEXT_SIZE, "%" PRId64, cell.integer);
    return buffer;
}

// Numbers below ten thousand, which most keys are, stay whole.
static const char *group_digits(int64_t integer, char buffer[NUMBER_TEXT_SIZE]) {
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    bool is_grouped = rest >= 10000;
    char *at = buffer + NUMBER_TEXT_SIZE;
    *--at = '\0';
    for (int digits = 0; digits == 0 || rest > 0; digits++, rest /= 10) {
        if (is_grouped && digits > 0 && digits % 3 == 0)
            *--at = ',';
        *--at = (char)('0' + rest % 10);
    }
    if (integer < 0)
        *--at = '-';
    return at;
}

const char *cell_label(const struct kiln_column *column, size_t row,
                       char buffer[NUMBER_TEXT_SIZE]) {
    struct kiln_cell cell = cell_at(column, row);
    if (cell.is_set && column->type == KILN_COLUMN_INTEGER)
        return group_digits(cell.integer, buffer);
    if (!cell.is_set || column->type != KILN_COLUMN_REAL)
        return cell_text(column, row, buffer);
    bool is_whole = fabs(cell.real) < 1e10 && cell.real == trunc(cell.real);
    if (is_whole)
        return group_digits((int64_t)cell.real, buffer);
    snprintf(buffer, NUMBER_TEXT_SIZE, "%.4g", cell.real);
    return buffer;
}

bool put_numbers(kiln_report *report, struct kiln_column head, const double *numbers,
                 struct kiln_error *error) {
    struct kiln_cell *cells = calloc(head.count + 1, sizeof *cells);
    if (!cells)
        return fail_memory(error);
    for (size_t i = 0; i < head.count; i++) {
        cells[i].is_set = !isnan(numbers[i]);
        if (head.type == KILN_COLUMN_REAL)
            cells[i].real = numbers[i];
        else if (cells[i].is_set)
            cells[i].integer = (int64_t)numbers[i];
    }
    head.cells = cells;
    bool is_put = kiln_report_put(report, &head, error);
    free(cells);
    return is_put;
}

bool row_index_build(struct row_index *index, const struct kiln_column *keys, size_t key_count) {
    size_t count = keys ? keys->count : 0;
    *index = (struct row_index){calloc(key_count + 1, sizeof(size_t)),
                                calloc(count + 1, sizeof(size_t))};
    if (!index->first || !index->next)
        return false;
    for (size_t key = 0; key < key_count; key++)
        index->first[key] = NO_ROW;
    for (size_t row = count; row-- > 0;) {
        size_t key = key_at(keys, row, key_count);
        index->next[row] = key == NO_ROW ? NO_ROW : index->first[key];
        if (key != NO_ROW)
            index->first[key] = row;
    }
    return true;
}

void row_index_free(struct row_index *index) {
    free(index->first);
    free(index->next);
}
