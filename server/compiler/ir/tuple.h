// One expression for each axis: the shape of a tensor, or the index of an element in it.
#ifndef KILN_COMPILER_TUPLE_H
#define KILN_COMPILER_TUPLE_H

#include "server/compiler/ir/expr.h"

// Models use up to eight axes; lowering adds more, such as those of a convolution's window.
enum { MAX_RANK = 14 };

struct tuple {
    int rank;
    const struct expr *at[MAX_RANK];
};

// A part of a tensor: along each axis, `extent` positions from `start` on.
struct box {
    struct tuple start, extent;
};

// Refuses to grow past MAX_RANK.
void tuple_push(struct tuple *tuple, const struct expr *expr);
struct tuple tuple_of_numbers(struct context *context, const int64_t *numbers, size_t count);
// The entries from `start` to below `end`.
struct tuple tuple_slice(struct tuple tuple, int start, int end);
struct tuple tuple_join(struct tuple first, struct tuple second);
struct tuple tuple_insert(struct tuple tuple, int axis, const struct expr *expr);
struct tuple tuple_remove(struct tuple tuple, int axis);
struct tuple tuple_replace(struct tuple tuple, int axis, const struct expr *expr);
bool tuple_equal(struct tuple a, struct tuple b);
// Replaces variable i, in each entry, by values.at[i].
struct tuple tuple_substitute(struct tuple tuple, struct tuple values);
// As in "[1,seq,384]".
const char *tuple_text(struct context *context, struct tuple tuple);

bool shape_is_static(struct tuple shape);
// Whether it has one element in every run.
bool shape_is_single(struct tuple shape);
const struct expr *shape_count(struct context *context, struct tuple shape);
// The most elements that it can have; INT64_MAX if that overflows.
int64_t shape_max_count(struct tuple shape);
// The general index of an element: variable i on axis i.
struct tuple shape_index(struct tuple shape);
// Whether each entry has a stride along each of the first `rank` variables.
bool index_is_linear(struct tuple index, int rank);
// Between an index and its position in row-major order.
const struct expr *index_flatten(struct context *context, struct tuple index, struct tuple shape);
struct tuple index_unflatten(const struct expr *position, struct tuple shape);

// All of a shape.
struct box box_of(struct tuple shape);
// The index in the tensor, for one within the box. It may leave out trailing axes.
struct tuple box_index(const struct box *box, struct tuple index);

#endif
