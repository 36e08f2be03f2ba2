// What the files that implement crossing.h share.
#ifndef KILN_COMPILER_CROSSING_INTERNAL_H
#define KILN_COMPILER_CROSSING_INTERNAL_H

#include "server/compiler/operators/crossing.h"

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// What is known outside a region of a size from within: it is at most `span` above `floor`. The
// floor keeps the link to an earlier size, which an enclosing loop needs to bound its growth.
struct reach {
    const struct expr *floor;
    int64_t span;
};

static inline struct value *cut_axis(struct builder *b, struct value *x, int axis,
                                     const struct expr *size) {
    return slice(b, x, axis, size_of(b, 0), size);
}

// The size that the int64 scalar `size` holds. A run fails if it is out of reach.
const struct expr *measure_within(struct builder *b, struct value *size, struct reach reach);

#endif
