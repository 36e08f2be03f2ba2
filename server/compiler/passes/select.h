// What the files of the pass `select` share.
#ifndef KILN_COMPILER_SELECT_H
#define KILN_COMPILER_SELECT_H

#include "server/compiler/primitives/builder.h"

// A contraction with y[batch, depth, column] packed for the target's register tile.
struct value *packed_product(struct builder *b, struct value *x, struct value *y,
                             struct contraction contraction);
// The same on bytes, if both operands are widened ones. Otherwise null.
struct value *byte_product(struct builder *b, struct value *x, struct value *y,
                           struct contraction contraction);
// x, lying in rows. If it is widened bytes, only those do, and its reader widens them.
struct value *widened_in_place(struct builder *b, struct value *x);
// Of a shape with channels last.
struct tuple spatial_axes(struct tuple shape);

// The variant of Winograd's algorithm that is likely to be fastest for a convolution. Null if none
// applies, or beats the direct product.
const struct winograd *choose_winograd(const struct target *target, const struct node *node);
struct value *winograd_convolution(struct builder *b, const struct winograd *variant,
                                   const struct node *node);

#endif
