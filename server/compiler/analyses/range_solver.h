// Finds an interval for each value of a graph of primitives, as it is before the pass `select`.
#ifndef KILN_COMPILER_RANGE_SOLVER_H
#define KILN_COMPILER_RANGE_SOLVER_H

#include "server/compiler/analyses/interval.h"
#include "server/compiler/ir/graph.h"

// How much of the model's constants it looks at. Each step costs more time.
enum weight_knowledge {
    WEIGHTS_UNKNOWN, // nothing, so that the result holds for any weights
    WEIGHTS_BOUNDED, // their least and greatest elements
    WEIGHTS_SUMMED,  // also the sums of each filter, or each column of a matrix
};

struct value_ranges;

struct value_ranges *solve_ranges(const struct graph *graph, struct region *body,
                                  enum weight_knowledge knowledge);

// Whether the value is in that graph, or is a constant.
bool has_range(const struct value_ranges *ranges, const struct value *value);
// It holds in every run.
struct interval range_of(const struct value_ranges *ranges, struct value *value);

// Whether it is a product or a convolution of integers.
bool has_integer_accumulator(const struct node *node);
// Of every partial sum of such a node, in any order, if nothing wrapped around.
struct interval accumulator_range(const struct value_ranges *ranges, const struct node *node);

#endif
