// The analysis `calls`: the call graph of the model and its libraries, before `link` inlines it.
#ifndef KILN_COMPILER_CALLS_H
#define KILN_COMPILER_CALLS_H

#include "server/compiler/analyses/analysis.h"

struct call_edge {
    const struct function *caller; // null for the model's graph
    const struct function *callee;
    size_t count; // of the nodes that make the call
};

// The edges of one caller are together.
struct call_graph LIST_OF(struct call_edge *);

static inline const struct call_graph *analysis_calls(struct program *program) {
    return analysis_result(program, CALLS_ANALYSIS);
}

#endif
