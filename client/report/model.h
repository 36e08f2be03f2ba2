// The graph that a report describes, indexed for walking.
#ifndef KILN_CLIENT_REPORT_MODEL_H
#define KILN_CLIENT_REPORT_MODEL_H

#include "client/report/cells.h"

// Rows that each name a value: a node's inputs, or a region's parameters or results.
struct value_list {
    struct row_index index; // by node or region
    const struct kiln_column *values, *names;
};

struct model {
    const kiln_report *report;
    size_t node_count, value_count, region_count;
    const struct kiln_column *names, *operators;               // of nodes
    const struct kiln_column *producers, *value_names, *kinds; // of values
    struct value_list inputs, parameters, results;
    struct row_index outputs;   // values by node
    struct row_index subgraphs; // regions by node
    struct row_index members;   // nodes by region
};

// Fails unless each region lies in an earlier one, not too deep, so that a walk may recurse over
// them. Whatever the result, model_close follows.
bool model_open(struct model *model, const kiln_report *report, struct kiln_error *error);
void model_close(struct model *model);

// These two give NO_ROW if there is none.
size_t model_producer(const struct model *model, size_t value);
size_t model_listed_value(const struct model *model, const struct value_list *list, size_t row);
bool model_is_constant(const struct model *model, size_t value);

// Runs the statement with each row that has this key.
#define for_each_row(row, index, key) \
    for (size_t row = (index).first[key]; (row) != NO_ROW; (row) = (index).next[row])

#endif
