// Ways to pick and pad elements that several families of operators share.
//
// Axes have been checked by the caller. An index may be of any integer type and counts from the
// back when negative. A run fails with KILN_RUN_BAD_INDEX if one is out of range.
#ifndef KILN_COMPILER_INDEXING_H
#define KILN_COMPILER_INDEXING_H

#include "server/compiler/primitives/builder.h"

// The indices as int64, with `extent` added to the negative ones.
struct value *wrap_indices(struct builder *b, struct value *indices, const struct expr *extent);
// As NumPy's take: the axes of `indices` replace `axis`.
struct value *take(struct builder *b, struct value *x, struct value *indices, int axis);
// As NumPy's take_along_axis. The result has the shape of `indices`, whose rank is that of x.
struct value *take_along(struct builder *b, struct value *x, struct value *indices, int axis);

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

// `before` and `after` have an entry for each axis, and a negative one crops. Only PAD_CONSTANT
// reads `fill`, where null means zero.
struct value *pad(struct builder *b, struct value *x, struct tuple before, struct tuple after,
                  enum pad_mode mode, struct value *fill);

#endif
