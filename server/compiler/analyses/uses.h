// The analysis `uses`: how many inputs and results refer to each value.
#ifndef KILN_COMPILER_USES_H
#define KILN_COMPILER_USES_H

#include "server/compiler/analyses/analysis.h"

struct uses {
    const size_t *count; // by value
    size_t value_count;
};

static inline const struct uses *analysis_uses(struct program *program) {
    return analysis_result(program, USES_ANALYSIS);
}

#endif
