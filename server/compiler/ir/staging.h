// A staged kernel: several fused kernels that run one after another on each slab of their work.
//
// What one stage hands to the next is only ever held a slab at a time, in the thread's scratch, and
// so stays in the cache.
#ifndef KILN_COMPILER_STAGING_H
#define KILN_COMPILER_STAGING_H

#include "server/compiler/ir/graph.h"

enum { WHOLE_AXIS = -1 };

// The positions along an axis that one task has to do with: from `step * t + low` to
// `step * t + high`, where t is the task's index along `task_axis`, as far as they exist. There is
// always an axis 0, which a span with no step names.
struct span {
    int task_axis; // or WHOLE_AXIS, for every position
    int64_t step, low, high;
};

// The most positions that it has on an axis of this size.
static inline int64_t span_length(struct span span, const struct expr *size) {
    return span.task_axis == WHOLE_AXIS ? size->high : span.high - span.low + 1;
}

struct stage {
    struct value *root;
    const struct span *loops; // for each axis of its anchor, or without one of its root
    const struct span *held;  // for each axis of its root; null in the last stage, which stores all
};

struct staging {
    struct tuple tasks;
    struct LIST_OF(struct stage) stages; // the last first
};

#endif
