// The analysis `dominators`: which operators every path of data must pass through.
//
// Within each region, paths run from its parameters, and the computed values that it takes from
// outside, to its results. A node that depends on constants alone is on none of them.
#ifndef KILN_COMPILER_DOMINATORS_H
#define KILN_COMPILER_DOMINATORS_H

#include "server/compiler/analyses/analysis.h"

// Both are by position, and null where there is no such node.
struct dominators {
    const struct node **before; // the nearest that every path to the node has passed
    const struct node **after;  // the nearest that every path from the node will pass
    const struct node *first;   // the first that every path through the model's graph passes
};

static inline const struct dominators *analysis_dominators(struct program *program) {
    return analysis_result(program, DOMINATORS_ANALYSIS);
}

#endif
