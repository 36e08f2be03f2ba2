// The analysis `control`: how often each of the model's operators can run, and which decide it.
#ifndef KILN_COMPILER_CONTROL_H
#define KILN_COMPILER_CONTROL_H

#include "server/compiler/analyses/analysis.h"
#include "server/compiler/analyses/region_tree.h"

struct node_control {
    // The most runs in one run of the model. A loop without a bound counts as one trip.
    const struct expr *runs;
    bool is_unbounded;       // it stands in such a loop
    const struct node *loop; // the primitive loop that it is lowered to, if any
    bool branches;           // it is lowered to a choice at run time
    bool steers;             // a condition, a trip count or a size depends on its outputs
};

// By position.
static inline const struct node_control *analysis_control(struct program *program) {
    return analysis_result(program, CONTROL_ANALYSIS);
}

// How often a region of primitives runs for each run of the outermost, counted as above.
const struct expr *region_runs(struct context *context, const struct nested_region *nested);

#endif
