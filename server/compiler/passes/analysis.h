// Facts about the program that passes share. Each is computed when first asked for, and kept until
// a pass that doesn't preserve it has run.
#ifndef KILN_COMPILER_ANALYSIS_H
#define KILN_COMPILER_ANALYSIS_H

#include "server/compiler/ir/program.h"

#define ANALYSIS_BIT(id) (1U << (id))

// How many inputs and results refer to each value.
struct uses {
    const size_t *count; // by value
};

// The steps of the schedule between which a value's memory must be left alone.
struct lifetime {
    size_t first, last;
};

struct liveness {
    struct values values; // those that some step touches, in the order of their first steps
    const struct lifetime *lifetimes; // by value
};

const struct uses *analysis_uses(struct program *program);
const struct liveness *analysis_liveness(struct program *program);

void analysis_compute(struct program *program, unsigned analyses);
void analysis_keep_only(struct program *program, unsigned analyses);

#endif
