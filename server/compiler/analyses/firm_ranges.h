// The analysis `firm_ranges`: the intervals that generated code may rely on.
//
// A binary's kernels are cached by their text, which retraining must not change. So for a binary
// these hold whatever the weights are. C source may specialize on them.
#ifndef KILN_COMPILER_FIRM_RANGES_H
#define KILN_COMPILER_FIRM_RANGES_H

#include "server/compiler/analyses/analysis.h"
#include "server/compiler/analyses/range_solver.h"

static inline const struct value_ranges *analysis_firm_ranges(struct program *program) {
    return analysis_result(program, FIRM_RANGES_ANALYSIS);
}

#endif
