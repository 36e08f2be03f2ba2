// The analysis `graph`: the model's operators and values, numbered in canonical order.
//
// These numbers are the rows of every report. Later passes drop and replace nodes, but whatever
// they make keeps the position of the operator that it stands for.
#ifndef KILN_COMPILER_ANALYSES_GRAPH_H
#define KILN_COMPILER_ANALYSES_GRAPH_H

#include "server/compiler/analyses/analysis.h"
#include "server/compiler/analyses/region_tree.h"

#define NO_NUMBER SIZE_MAX

struct model_graph {
    struct nodes nodes;    // by position
    struct values *inputs; // by position: as they were before any pass
    struct values values;
    size_t *makers; // by the value's number: the position of its node, or NO_NUMBER
    struct region_tree regions;
    size_t *numbers; // by value, below `id_count`: one more than its place in `values`, or 0
    size_t id_count;
};

static inline const struct model_graph *analysis_graph(struct program *program) {
    return analysis_result(program, GRAPH_ANALYSIS);
}

// Of the operator that `node` is or was made from. These two give NO_NUMBER if there is none.
size_t model_node_number(const struct model_graph *graph, const struct node *node);
size_t model_value_number(const struct model_graph *graph, const struct value *value);

// The name of the attribute that holds an operator's region; null for the outermost.
const char *region_attribute(const struct nested_region *nested);

#endif
