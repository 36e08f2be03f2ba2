// The analysis `ranges`: an interval for each value, with the weights as they are.
#ifndef KILN_COMPILER_RANGES_H
#define KILN_COMPILER_RANGES_H

#include "server/compiler/analyses/analysis.h"
#include "server/compiler/analyses/range_solver.h"

static inline const struct value_ranges *analysis_ranges(struct program *program) {
    return analysis_result(program, RANGES_ANALYSIS);
}

#endif
