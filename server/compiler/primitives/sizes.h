// What the files that follow sizes through tensors share. A null expression is an unknown one.
#ifndef KILN_COMPILER_SIZES_H
#define KILN_COMPILER_SIZES_H

#include "server/compiler/primitives/builder.h"

struct element {
    struct value *tensor; // null if it is unknown
    struct tuple index;
};

// In row-major order, or -1 unless the tensor is static and the index is made of numbers within it.
int64_t element_position(struct builder *b, struct element element);
// The element that a view, a concatenation or a gather puts at `index`.
struct element moved_from(struct builder *b, const struct node *node, struct tuple index);
// Rounded towards zero. The divisor is positive.
const struct expr *truncated_quotient(const struct expr *dividend, const struct expr *divisor);
// The integer that a float element is cast to.
const struct expr *follow_truncation(struct builder *b, struct element element);

#endif
