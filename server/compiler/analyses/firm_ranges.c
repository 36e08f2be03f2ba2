// The analysis `firm_ranges`.
#include "server/compiler/analyses/firm_ranges.h"

static const void *compute(struct program *program) {
    bool is_cached = program->options.form != COMPILER_C_SOURCE;
    return solve_ranges(&program->graph, program->graph.body,
                        is_cached ? WEIGHTS_UNKNOWN : WEIGHTS_BOUNDED);
}

const struct analysis firm_ranges_analysis = {.name = "firm_ranges", .compute = compute};
