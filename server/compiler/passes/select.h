// What the files of the pass `select` share.
#ifndef KILN_COMPILER_SELECT_H
#define KILN_COMPILER_SELECT_H

#include "server/compiler/primitives/builder.h"

// A contraction with y[batch, depth, column] packed for the target's register tile.
struct value *packed_product(struct builder *b, struct value *x, struct value *y,
                             struct contraction contraction);
// Of a shape with channels last.
struct tuple spatial_axes(struct tuple shape);

// Whether Winograd's algorithm applies to a convolution, and is likely to be faster.
bool winograd_pays(const struct target *target, const struct node *node);
struct value *winograd_convolution(struct builder *b, const struct node *node);

#endif
