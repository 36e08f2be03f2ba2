// Solves a dataflow problem over primitives, with one fact for each value.
//
// The solver carries facts into and out of the regions of ifs and loops, and goes round each loop
// until they no longer change. The problem owns the facts, which start as "nothing yet" and only
// ever grow.
#ifndef KILN_COMPILER_DATAFLOW_H
#define KILN_COMPILER_DATAFLOW_H

#include "server/compiler/ir/graph.h"

struct dataflow {
    struct context *context;
    // Forward, it sets the facts of the node's outputs from those of its inputs; backward, the
    // reverse. For an if or a loop it runs before the solver enters the regions, and deals only
    // with what doesn't pass through them: the condition, the limit and the count of iterations.
    void (*transfer)(struct dataflow *flow, const struct node *node);
    // Makes the fact of `to` cover that of `from` as well, and returns whether it changed. Where a
    // fact could grow for ever, it must leap to a limit if `widens`.
    bool (*join)(struct dataflow *flow, struct value *to, struct value *from, bool widens);
};

// The caller has set the facts of the region's parameters, or of its results.
void solve_forward(struct dataflow *flow, const struct region *region);
void solve_backward(struct dataflow *flow, const struct region *region);

#endif
