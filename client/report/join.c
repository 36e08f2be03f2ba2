// Joins the tables of nodes and values.
#include "client/base/error.h"
#include "client/report/cells.h"

#include <stdlib.h>

struct joined_row {
    size_t node, value;
    bool is_first; // of the node's rows
};

struct join {
    const kiln_report *report;
    kiln_report *joined;
    bool by_value;
    struct joined_row *rows;
    size_t count;
};

static bool has_findings(const kiln_report *report, size_t value) {
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++)
        if (!is_structure(column) && same_text(column->table, "values") &&
            (value == NO_ROW || cell_at(column, value).is_set))
            return true;
    return false;
}

// A node's values are together, where its first one is. A constant that nothing is said of is left
// out.
static bool list_values(struct join *join, size_t node_count, size_t value_count) {
    const struct kiln_column *producers = kiln_report_find(join->report, "values", "node"),
                             *kinds = kiln_report_find(join->report, "values", "kind");
    struct row_index outputs;
    bool is_indexed = row_index_build(&outputs, producers, node_count);
    for (size_t value = 0; is_indexed && value < value_count; value++) {
        size_t node = key_at(producers, value, node_count);
        if (node == NO_ROW) {
            if (!same_text(text_at(kinds, value), "constant") || has_findings(join->report, value))
                join->rows[join->count++] = (struct joined_row){NO_ROW, value, false};
        } else if (outputs.first[node] == value) {
            for (size_t output = value; output != NO_ROW; output = outputs.next[output])
                join->rows[join->count++] = (struct joined_row){node, output, output == value};
        }
    }
    row_index_free(&outputs);
    return is_indexed;
}

static bool list_rows(struct join *join) {
    size_t nodes = row_count(join->report, "nodes"), values = row_count(join->report, "values");
    join->rows = calloc(nodes + values + 1, sizeof *join->rows);
    if (join->rows && join->by_value)
        return list_values(join, nodes, values);
    for (; join->rows && join->count < nodes; join->count++)
        join->rows[join->count] = (struct joined_row){join->count, NO_ROW, true};
    return join->rows != NULL;
}

static bool add_column(struct join *join, const struct kiln_column *column,
                       struct kiln_error *error) {
    if (!column)
        return fail(error, KILN_MISUSED, "the report has no graph, and so nothing to join");
    if (kiln_report_find(join->joined, "joined", column->name))
        return fail(error, KILN_MISUSED, "both the nodes and the values have a column '%s'",
                    column->name);
    struct kiln_cell *cells = calloc(join->count + 1, sizeof *cells);
    if (!cells)
        return fail_memory(error);
    bool is_of_values = same_text(column->table, "values");
    for (size_t i = 0; i < join->count; i++) {
        struct joined_row row = join->rows[i];
        if (is_of_values || row.is_first || is_structure(column))
            cells[i] = cell_at(column, is_of_values ? row.value : row.node);
    }
    struct kiln_column joined = *column;
    joined.table = "joined";
    joined.cells = cells;
    joined.count = join->count;
    bool is_put = kiln_report_put(join->joined, &joined, error);
    free(cells);
    return is_put;
}

// A profile is added last, and goes first.
static bool add_findings(struct join *join, bool of_profile, struct kiln_error *error) {
    bool is_added = true;
    const struct kiln_column *column;
    for (size_t i = 0; is_added && (column = kiln_report_column(join->report, i)); i++)
        if (!is_structure(column) && same_text(column->group, "profile") == of_profile &&
            (same_text(column->table, "nodes") || same_text(column->table, "values")))
            is_added = add_column(join, column, error);
    return is_added;
}

static bool add_columns(struct join *join, struct kiln_error *error) {
    static const char *const keys[][2] = {{"nodes", "node"},        {"nodes", "name"},
                                          {"nodes", "op"},          {"values", "value"},
                                          {"values", "value_name"}, {"values", "kind"}};
    bool is_added = true;
    for (size_t i = 0; is_added && i < sizeof keys / sizeof *keys; i++)
        if (join->by_value || same_text(keys[i][0], "nodes"))
            is_added =
                add_column(join, kiln_report_find(join->report, keys[i][0], keys[i][1]), error);
    return is_added && add_findings(join, true, error) && add_findings(join, false, error);
}

kiln_report *kiln_report_join(const kiln_report *report, struct kiln_error *error) {
    struct join join = {report, kiln_report_new(error), has_findings(report, NO_ROW), NULL, 0};
    if (!join.joined || !(list_rows(&join) || fail_memory(error)) || !add_columns(&join, error)) {
        kiln_report_free(join.joined);
        join.joined = NULL;
    }
    free(join.rows);
    return join.joined;
}
