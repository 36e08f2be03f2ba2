// Collects the cells that analyses put into their columns.
#include "server/compiler/analyses/report.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/base/text.h"

struct filled_column {
    const struct analysis *analysis;
    const struct column *column;
    struct LIST_OF(struct compiler_cell) cells;
};

struct report {
    struct program *program;
    struct context *context;
    unsigned asked, pending; // sets of analyses
    struct LIST_OF(struct filled_column) columns;
};

static void ask_for(struct report *report, int index) {
    const struct analysis *analysis = analysis_at(index);
    if (report->asked >> index & 1)
        return;
    report->asked |= 1U << index;
    for (const struct column *column = analysis->columns; column->name; column++)
        push(report->context, &report->columns, (struct filled_column){analysis, column});
}

static void ask_by_name(struct report *report, const char *name) {
    struct text known = {.context = report->context};
    for (int index = 0; index < ANALYSIS_COUNT; index++) {
        const struct analysis *analysis = analysis_at(index);
        if (!analysis->columns)
            continue;
        if (string_equal(analysis->name, name)) {
            ask_for(report, index);
            return;
        }
        text_add_item(&known, ", ", analysis->name);
    }
    refuse(report->context, "unknown analysis '%s'\n  this daemon has %s",
           printable(report->context, name), text_string(&known));
}

struct report *report_new(struct program *program, const char *names) {
    struct report *report = NEW(program->context, struct report);
    *report = (struct report){program, program->context};
    ask_for(report, GRAPH_ANALYSIS_INDEX);
    for (size_t length; *names; names += length + (names[length] == ',')) {
        length = strcspn(names, ",");
        ask_by_name(report, string_from_bytes(report->context, names, length));
    }
    report->pending = report->asked;
    analysis_foresee(program, report->asked);
    return report;
}

void report_end_pass(struct report *report, const char *pass) {
    for (int index = 0; index < ANALYSIS_COUNT; index++) {
        const struct analysis *analysis = analysis_at(index);
        if (!(report->pending >> index & 1) || !string_equal(analysis->after, pass))
            continue;
        check_cancelled(report->context);
        analysis->describe(report->program, report);
        report->pending &= ~(1U << index);
    }
}

bool report_is_complete(const struct report *report) {
    return report->pending == 0;
}

// Rows.

struct row node_row(struct report *report, const struct node *node) {
    size_t number = model_node_number(analysis_graph(report->program), node);
    return (struct row){report, number == NO_NUMBER ? NULL : NODES, number};
}

struct row value_row(struct report *report, const struct value *value) {
    size_t number = model_value_number(analysis_graph(report->program), value);
    return (struct row){report, number == NO_NUMBER ? NULL : VALUES, number};
}

struct row summary_row(struct report *report) {
    return (struct row){report, SUMMARY, 0};
}

struct row next_row(struct report *report, const char *table) {
    struct row row = {report, table, 0};
    for_each (filled, report->columns) {
        if (filled.cells.count > row.index && string_equal(filled.column->table, table))
            row.index = filled.cells.count;
    }
    return row;
}

// Cells.

static struct filled_column *find_column(struct row row, const char *name) {
    for (size_t i = 0; row.table && i < row.report->columns.count; i++) {
        struct filled_column *filled = &row.report->columns.at[i];
        if (string_equal(filled->column->name, name) &&
            string_equal(filled->column->table, row.table))
            return filled;
    }
    return NULL;
}

bool has_column(struct row row, const char *column) {
    return find_column(row, column) != NULL;
}

static void extend(struct context *context, struct filled_column *filled, size_t count) {
    while (filled->cells.count < count)
        push(context, &filled->cells, (struct compiler_cell){0});
}

static void put(struct row row, const char *name, enum compiler_type type,
                struct compiler_cell cell) {
    if (!row.table)
        return;
    struct filled_column *filled = find_column(row, name);
    if (!filled || filled->column->type != type)
        defect(row.report->context, "the table '%s' has no column '%s' of that type", row.table,
               name);
    extend(row.report->context, filled, row.index + 1);
    filled->cells.at[row.index] = cell;
}

void put_integer(struct row row, const char *column, int64_t integer) {
    put(row, column, COMPILER_INTEGER, (struct compiler_cell){true, .integer = integer});
}

void put_real(struct row row, const char *column, double real) {
    put(row, column, COMPILER_REAL, (struct compiler_cell){true, .real = real});
}

void put_truth(struct row row, const char *column, bool truth) {
    put(row, column, COMPILER_TRUTH, (struct compiler_cell){true, .integer = truth});
}

void put_text(struct row row, const char *column, const char *text) {
    if (!text || !row.table)
        return;
    text = valid_text(row.report->context, text, COMPILER_MAX_CELL_TEXT);
    put(row, column, COMPILER_TEXT, (struct compiler_cell){true, .text = text});
}

void put_row(struct row row, const char *column, struct row other) {
    if (other.table)
        put_integer(row, column, (int64_t)other.index);
}

struct compiler_report report_finish(struct report *report) {
    struct context *context = report->context;
    if (!report_is_complete(report))
        defect(context, "the analysis '%s' waits for a pass that never ran",
               analysis_at(__builtin_ctz(report->pending))->name);
    struct LIST_OF(struct compiler_column) columns = {0};
    for_each (filled, report->columns) {
        const struct column *column = filled.column;
        extend(context, &filled, next_row(report, column->table).index);
        push(context, &columns,
             (struct compiler_column){column->table, filled.analysis->name, column->name,
                                      column->description, column->type, filled.cells.at,
                                      filled.cells.count});
    }
    return (struct compiler_report){columns.at, columns.count};
}
