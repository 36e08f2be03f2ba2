// Operators that keep every element, and change only the shape or the order of the axes.
#include "server/compiler/operators/definition.h"

static struct value *lower_identity(struct builder *b, struct call *call) {
    (void)b;
    return input(call, 0);
}

static struct value *lower_flatten(struct builder *b, struct call *call) {
    struct tuple shape = input(call, 0)->shape;
    int64_t given = int_attribute(call, "axis");
    int axis = given == shape.rank ? shape.rank : checked_axis(call, given, shape.rank);
    return reshape(b, input(call, 0),
                   (struct tuple){2,
                                  {shape_count(b->context, tuple_slice(shape, 0, axis)),
                                   shape_count(b->context, tuple_slice(shape, axis, shape.rank))}});
}

// A 0 copies the input's size on that axis. For a size that is 0 only in some runs, those runs fail
// unless both readings agree.
static const struct expr *requested_size(struct builder *b, const struct call *call,
                                         const struct expr *size, int axis) {
    struct tuple old = input(call, 0)->shape;
    bool copies = !has_attribute(call, "allowzero") || !int_attribute(call, "allowzero");
    if (axis < old.rank && (size == old.at[axis] || (copies && expr_is(size, 0))))
        return old.at[axis];
    const struct expr *least =
        copies && axis < old.rank ? expr_at_most(old.at[axis], 1) : size_of(b, copies);
    if (!require_at_most(b, least, size))
        refuse(b->context, "the new shape has the size %s on axis %d", expr_text(size), axis);
    return size;
}

static struct value *lower_reshape(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    struct sizes sizes = input_sizes(call, 1);
    struct tuple shape = {0};
    int free_axis = -1;
    for_each (size, sizes) {
        bool is_free = expr_is(size, -1) && free_axis < 0;
        free_axis = is_free ? shape.rank : free_axis;
        tuple_push(&shape, is_free ? size_of(b, 1) : requested_size(b, call, size, shape.rank));
    }
    if (free_axis >= 0)
        shape.at[free_axis] =
            expr_div(shape_count(b->context, x->shape), shape_count(b->context, shape));
    return reshape(b, x, shape);
}

static struct value *lower_transpose(struct builder *b, struct call *call) {
    int rank = input(call, 0)->shape.rank, permutation[MAX_RANK];
    struct integers given = ints_attribute(call, "perm");
    if (has_attribute(call, "perm") && checked_axes(call, given, rank) != axis_range(0, rank))
        refuse(b->context, "perm has %zu entries for %d axes", given.count, rank);
    for (int axis = 0; axis < rank; axis++)
        permutation[axis] =
            given.count > 0 ? checked_axis(call, given.at[axis], rank) : rank - 1 - axis;
    return transpose(b, input(call, 0), permutation);
}

const struct definition reshaping_operators[] = {
    {"Flatten", 1, 1, "axis:i=1", lower_flatten, 0, KEEPS_TYPES},
    {"Identity", 1, 1, "", lower_identity, 0, KEEPS_TYPES},
    {"Reshape", 5, 2, "", lower_reshape, 0, KEEPS_TYPES},
    {"Reshape", 14, 2, "allowzero:i=0", lower_reshape, 0, KEEPS_TYPES},
    {"Transpose", 1, 1, "perm:I", lower_transpose, 0, KEEPS_TYPES},
    {0},
};
