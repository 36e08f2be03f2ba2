// The sizes, constants and views that many definitions share.
#ifndef KILN_COMPILER_ARRANGING_H
#define KILN_COMPILER_ARRANGING_H

#include "server/compiler/primitives/builder.h"

// One of `count` equal shares of `size`, which counts things called `what`.
const struct expr *equal_share(struct builder *b, const struct expr *size, int64_t count,
                               const char *what);
// A size as a scalar to compute with.
struct value *size_as(struct builder *b, const struct expr *size, enum dtype dtype);
// Borrows `elements`. Even one of them is no literal.
struct value *constant_vector(struct builder *b, enum dtype dtype, const void *elements,
                              size_t count);

// Refuses a tensor that hasn't one element.
struct value *as_scalar(struct builder *b, struct value *x);
struct value *flatten(struct builder *b, struct value *x);
// Of a matrix. The caller has made sure that they exist.
struct value *matrix_columns(struct builder *b, struct value *x, int start, int count);
// Position i along `axis` gets the element at i + offset, or past the ends the scalar `fill`.
struct value *shift_along(struct builder *b, struct value *x, int axis, int offset,
                          struct value *fill);
struct value *flip(struct builder *b, struct value *x, int axis);
// x with `count` more axes of size 1 at its end.
struct value *with_trailing_axes(struct builder *b, struct value *x, int count);
// x with zeros after it on each axis, up to `shape`.
struct value *pad_with_zeros(struct builder *b, struct value *x, struct tuple shape);
// x[index] along the first axis. The caller has made sure that it exists in any run that gets here.
struct value *entry_at(struct builder *b, struct value *x, const struct expr *index);
struct value *reverse_entries(struct builder *b, struct value *x);

#endif
