// The Analyze call, and the columns that it returns.
#include "client/base/error.h"
#include "client/lib/exchange.h"

#include <stdlib.h>

// It owns its strings and cells, and never moves.
struct owned_column {
    struct kiln_column column;
    struct kiln_cell *cells;
    size_t capacity;
};

struct kiln_report {
    struct owned_column **columns;
    size_t count;
};

static void free_column(struct owned_column *owned) {
    if (!owned)
        return;
    for (size_t i = 0; i < owned->column.count; i++)
        free((char *)owned->cells[i].text);
    free(owned->cells);
    free((char *)owned->column.table);
    free((char *)owned->column.name);
    free((char *)owned->column.group);
    free((char *)owned->column.description);
    free(owned);
}

static struct owned_column *new_column(const kiln_v1_Column *head) {
    struct owned_column *owned = calloc(1, sizeof *owned);
    if (!owned)
        return NULL;
    struct kiln_column *column = &owned->column;
    *column = (struct kiln_column){.table = wire_copy_text(head->table),
                                   .name = wire_copy_text(head->name),
                                   .group = wire_copy_text(head->group),
                                   .description = wire_copy_text(head->description),
                                   .type = (enum kiln_column_type)head->type};
    if (column->table && column->name && column->group && column->description)
        return owned;
    free_column(owned);
    return NULL;
}

static bool add_cell(struct owned_column *owned, struct kiln_cell cell, struct wire_bytes text) {
    if (owned->column.count == owned->capacity) {
        size_t capacity = 2 * owned->capacity + 1;
        struct kiln_cell *cells = reallocarray(owned->cells, capacity, sizeof *cells);
        if (!cells)
            return false;
        owned->column.cells = owned->cells = cells;
        owned->capacity = capacity;
    }
    bool has_text = cell.is_set && owned->column.type == KILN_COLUMN_TEXT;
    cell.text = has_text ? wire_copy_text(text) : NULL;
    owned->cells[owned->column.count++] = cell;
    return cell.text || !has_text;
}

static size_t index_of(const kiln_report *report, struct wire_bytes table, struct wire_bytes name) {
    size_t i = 0;
    while (i < report->count && !(wire_equals(table, report->columns[i]->column.table) &&
                                  wire_equals(name, report->columns[i]->column.name)))
        i++;
    return i;
}

// Takes `owned`, which may be null, and puts it at `index` or else at the end.
static bool place_column(kiln_report *report, size_t index, struct owned_column *owned,
                         struct kiln_error *error) {
    struct owned_column **columns =
        owned ? reallocarray(report->columns, report->count + 1, sizeof owned) : NULL;
    if (!columns) {
        free_column(owned);
        return fail_memory(error);
    }
    report->columns = columns;
    if (index < report->count)
        free_column(columns[index]);
    else
        report->count++;
    columns[index] = owned;
    return true;
}

static bool is_known_type(int type) {
    return type >= KILN_COLUMN_INTEGER && type <= KILN_COLUMN_TRUTH;
}

static bool on_answer(void *user, const kiln_v1_CompileResponse *response,
                      struct kiln_error *error) {
    kiln_report *report = user;
    const kiln_v1_Column *part = &response->kind.column;
    if (response->which_kind != kiln_v1_CompileResponse_column_tag || !is_known_type(part->type))
        return true;
    size_t index = index_of(report, part->table, part->name);
    if (index == report->count && !place_column(report, index, new_column(part), error))
        return false;
    struct wire_list cells = part->cells;
    for (struct wire_bytes bytes; wire_next(&cells, &bytes);) {
        kiln_v1_Cell cell;
        if (!wire_decode(bytes, kiln_v1_Cell_fields, &cell))
            return fail(error, KILN_FAILED, "the daemon sent a malformed cell");
        bool is_set = cell.has_integer || cell.has_real || cell.text.data;
        if (!add_cell(report->columns[index],
                      (struct kiln_cell){is_set, cell.integer, cell.real, NULL}, cell.text))
            return fail_memory(error);
    }
    return true;
}

static void remove_columns(void *user) {
    kiln_report *report = user;
    while (report->count > 0)
        free_column(report->columns[--report->count]);
}

kiln_report *kiln_report_new(struct kiln_error *error) {
    kiln_report *report = calloc(1, sizeof *report);
    if (!report)
        fail_memory(error);
    return report;
}

kiln_report *kiln_analyze(kiln_client *client, const kiln_request *request, const char *analyses,
                          struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    kiln_report *report = kiln_report_new(error);
    struct exchange exchange = {.path = "/kiln.v1.Compiler/Analyze",
                                .request = request,
                                .default_target = request_default_target(request),
                                .analyses = wire_string(analyses),
                                .on_answer = on_answer,
                                .forget_answers = remove_columns,
                                .user = report};
    if (report && client_begin(client, error) && exchange_run(&exchange, client, error) &&
        (report->count > 0 || fail(error, KILN_FAILED, "the daemon sent no report")))
        return report;
    kiln_report_free(report);
    return NULL;
}

void kiln_report_free(kiln_report *report) {
    if (!report)
        return;
    remove_columns(report);
    free(report->columns);
    free(report);
}

const struct kiln_column *kiln_report_column(const kiln_report *report, size_t index) {
    return index < report->count ? &report->columns[index]->column : NULL;
}

const struct kiln_column *kiln_report_find(const kiln_report *report, const char *table,
                                           const char *name) {
    return kiln_report_column(report, index_of(report, wire_string(table), wire_string(name)));
}

bool kiln_report_put(kiln_report *report, const struct kiln_column *column,
                     struct kiln_error *error) {
    if (!column->table || !column->name || !is_known_type(column->type))
        return fail(error, KILN_MISUSED, "a column needs a table, a name and a type");
    kiln_v1_Column head = {.table = wire_string(column->table),
                           .name = wire_string(column->name),
                           .group = wire_string(column->group),
                           .description = wire_string(column->description),
                           .type = (kiln_v1_Column_Type)column->type};
    struct owned_column *owned = new_column(&head);
    for (size_t i = 0; owned && i < column->count; i++) {
        struct kiln_cell cell = column->cells[i];
        bool has_text = cell.is_set && column->type == KILN_COLUMN_TEXT;
        if (!add_cell(owned, cell, wire_string(has_text ? cell.text : NULL))) {
            free_column(owned);
            owned = NULL;
        }
    }
    return place_column(report, index_of(report, head.table, head.name), owned, error);
}
