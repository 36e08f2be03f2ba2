// The analysis `aliases`: the stored views that needn't be copied, since they lie in memory just as
// their source does.
#ifndef KILN_COMPILER_ALIASES_H
#define KILN_COMPILER_ALIASES_H

#include "server/compiler/analyses/analysis.h"

struct aliases {
    struct value **shared_with; // by value; null for one that has memory of its own
    bool *needs_no_kernel;      // by value
    size_t value_count;
};

// Looks at the main graph alone: in a loop, buffers are written again.
static inline const struct aliases *analysis_aliases(struct program *program) {
    return analysis_result(program, ALIASES_ANALYSIS);
}

// The value whose memory holds this one's elements.
struct value *memory_of(const struct aliases *aliases, struct value *value);

#endif
