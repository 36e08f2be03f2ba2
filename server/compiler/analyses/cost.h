// The analysis `cost`: the arithmetic and the data of each of the model's operators.
#ifndef KILN_COMPILER_COST_H
#define KILN_COMPILER_COST_H

#include "server/compiler/analyses/analysis.h"

// For one run of the model, with every branch taken and every loop at its bound.
struct node_cost {
    const struct expr *macs;  // in convolutions and matrix products
    const struct expr *bytes; // of its inputs and outputs
    int64_t parameters;
};

// By position.
static inline const struct node_cost *analysis_cost(struct program *program) {
    return analysis_result(program, COST_ANALYSIS);
}

// The multiply-adds in one run of a primitive.
const struct expr *primitive_macs(struct context *context, const struct node *node);
const struct expr *value_bytes(struct context *context, const struct value *value);
// With each symbol at its upper bound; INT64_MAX if that may be too large to tell.
int64_t at_bounds(const struct expr *count);

#endif
