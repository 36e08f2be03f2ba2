// The views of the analyses that a person has asked for, as tables of typed columns.
//
// Most columns are in the table NODES, which has a row for each operator of the model, or in
// VALUES. STEPS has a row for each step of the schedule, and SUMMARY one row. An analysis may also
// start a table of its own. Column names are unique among NODES and VALUES together, since clients
// join the two. A cell that nobody sets is empty.
#ifndef KILN_COMPILER_REPORT_H
#define KILN_COMPILER_REPORT_H

#include "server/compiler/analyses/analysis.h"

#define NODES "nodes"
#define VALUES "values"
#define STEPS "steps"
#define SUMMARY "summary"

// A row without a table takes cells and drops them.
struct row {
    struct report *report;
    const char *table;
    size_t index;
};

// The row of the model's operator that `node` is, or was made from. Null has none.
struct row node_row(struct report *report, const struct node *node);
// The row of a value between the model's operators. Null has none, nor has one that a pass made.
struct row value_row(struct report *report, const struct value *value);
struct row summary_row(struct report *report);
// The row after the last one that has a cell.
struct row next_row(struct report *report, const char *table);

// Whether the analysis that has this column was asked for.
bool has_column(struct row row, const char *column);
void put_integer(struct row row, const char *column, int64_t integer);
void put_real(struct row row, const char *column, double real);
void put_truth(struct row row, const char *column, bool truth);
// These two leave the cell empty for null, and for a row without a table.
void put_text(struct row row, const char *column, const char *text);
void put_row(struct row row, const char *column, struct row other);

// The rest is for the pass manager.

// Refuses an unknown name. `names` are separated by commas.
struct report *report_new(struct program *program, const char *names);
// Takes the views that are due after this pass.
void report_end_pass(struct report *report, const char *pass);
bool report_is_complete(const struct report *report);
struct compiler_report report_finish(struct report *report);

#endif
