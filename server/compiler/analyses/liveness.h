// The analysis `liveness`: the steps of the schedule during which each buffer is in use.
#ifndef KILN_COMPILER_LIVENESS_H
#define KILN_COMPILER_LIVENESS_H

#include "server/compiler/analyses/analysis.h"

// The steps between which a value's memory must be left alone.
struct lifetime {
    size_t first, last;
};

struct liveness {
    struct values values; // those that some step touches, in the order of their first steps
    const struct lifetime *lifetimes; // by value
};

static inline const struct liveness *analysis_liveness(struct program *program) {
    return analysis_result(program, LIVENESS_ANALYSIS);
}

#endif
