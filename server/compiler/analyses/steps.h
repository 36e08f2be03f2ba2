// The analysis `steps`: what each step of the schedule computes, and for which operator.
#ifndef KILN_COMPILER_STEPS_H
#define KILN_COMPILER_STEPS_H

#include "server/compiler/analyses/analysis.h"

// For one run of the step.
struct step_work {
    struct nodes primitives;  // of all its stages
    const struct node *owner; // the operator that does most of it, or null
    const struct expr *macs;  // as it is computed, which for Winograd's algorithm is fewer
    const struct expr *bytes; // read and written, outside its scratch
};

// By step.
static inline const struct step_work *analysis_steps(struct program *program) {
    return analysis_result(program, STEPS_ANALYSIS);
}

#endif
