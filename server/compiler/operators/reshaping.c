// Operators that keep every element: they change the shape, reorder the axes, or repeat.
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
    bool copies = !flag_attribute(call, "allowzero");
    if (axis < old.rank && (size == old.at[axis] || (copies && expr_is(size, 0))))
        return old.at[axis];
    const struct expr *least =
        copies && axis < old.rank ? expr_at_most(old.at[axis], 1) : size_of(b, copies);
    if (!require_at_most(b, least, size))
        refuse(b->context, "the new shape has the size %s on axis %d", expr_text(size), axis);
    return size;
}

// Axes that keep their size cancel first, so that an empty one leaves the answer defined.
static const struct expr *remaining_size(struct builder *b, struct tuple old, struct tuple others) {
    for (int axis = 0; axis < old.rank && axis < others.rank; axis++)
        if (old.at[axis] == others.at[axis])
            old.at[axis] = others.at[axis] = size_of(b, 1);
    const struct expr *size =
        expr_div(shape_count(b->context, old), shape_count(b->context, others));
    // Memory is planned for the bound, which is absurd for a quotient that didn't cancel.
    bool is_loose =
        size->kind == EXPR_DIV && !expr_is_constant(size->right) && size->left->high < INT64_MAX;
    return is_loose ? expr_tighten(size) : size;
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
        shape.at[free_axis] = remaining_size(b, x->shape, shape);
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

// The rank of a result can't depend on the run.
static unsigned axes_of_one(struct builder *b, struct tuple shape) {
    unsigned axes = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct expr *size = shape.at[axis];
        if (!expr_is_constant(size) && size->low <= 1 && size->high >= 1)
            refuse(b->context,
                   "it names no axes, and axis %d has the size %s, which is 1 only in some runs\n"
                   "  fix that dimension with --dim, or name the axes in the model",
                   axis, expr_text(size));
        axes |= (unsigned)expr_is(size, 1) << axis;
    }
    return axes;
}

// As in ONNX Runtime, an empty list of axes is the same as none.
static struct value *lower_squeeze(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    const struct integers *given = integers_from(call, "axes", 1);
    unsigned axes = given && given->count > 0 ? checked_axes(call, *given, x->shape.rank)
                                              : axes_of_one(b, x->shape);
    for (int axis = MAX_RANK - 1; axis >= 0; axis--)
        x = axes >> axis & 1 ? squeeze(b, x, axis) : x;
    return x;
}

static struct value *lower_unsqueeze(struct builder *b, struct call *call) {
    struct tuple shape = input(call, 0)->shape;
    struct integers given =
        call->version < 13 ? ints_attribute(call, "axes") : input_integers(call, 1);
    int rank = shape.rank + (given.count < MAX_RANK ? (int)given.count : MAX_RANK);
    unsigned axes = checked_axes(call, given, rank);
    for (int axis = 0; axis < rank; axis++)
        shape = axes >> axis & 1 ? tuple_insert(shape, axis, size_of(b, 1)) : shape;
    return reshape(b, input(call, 0), shape);
}

static struct value *lower_expand(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    return broadcast(b, x, broadcast_shapes(b, x->shape, input_shape(call, 1)));
}

static struct value *lower_tile(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    struct tuple shape = input_shape(call, 1), source = shape;
    if (shape.rank != x->shape.rank)
        refuse(b->context, "it has %d repeats for %d axes", shape.rank, x->shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = expr_mul(shape.at[axis], x->shape.at[axis]);
        source.at[axis] = expr_mod(expr_variable(axis, shape.at[axis]), x->shape.at[axis]);
    }
    return view(b, x, shape, source);
}

static const struct expr *block_size(struct builder *b, const struct call *call) {
    require_rank(call, input(call, 0), 4, 4, "the input");
    int64_t size = int_attribute(call, "blocksize");
    if (size < 1)
        refuse(b->context, "its blocksize is %" PRId64 ", but must be positive", size);
    return size_of(b, size);
}

static const struct expr *whole_blocks(struct builder *b, const struct expr *size,
                                       const struct expr *block) {
    if (!require_equal(b, expr_mod(size, block), size_of(b, 0)))
        refuse(b->context, "the size %s isn't a multiple of %s", expr_text(size), expr_text(block));
    return expr_div(size, block);
}

static bool is_depth_major(const struct call *call) {
    return has_attribute(call, "mode") && choice_attribute(call, "mode", "DCR CRD") == 1;
}

static struct value *lower_depth_to_space(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    const struct expr *block = block_size(b, call), *batch = x->shape.at[0];
    const struct expr *height = x->shape.at[2], *width = x->shape.at[3];
    const struct expr *depth = whole_blocks(b, x->shape.at[1], expr_mul(block, block));
    if (is_depth_major(call)) {
        x = reshape(b, x, (struct tuple){6, {batch, depth, block, block, height, width}});
        x = transpose(b, x, (const int[]){0, 1, 4, 2, 5, 3});
    } else {
        x = reshape(b, x, (struct tuple){6, {batch, block, block, depth, height, width}});
        x = transpose(b, x, (const int[]){0, 3, 4, 1, 5, 2});
    }
    return reshape(
        b, x, (struct tuple){4, {batch, depth, expr_mul(height, block), expr_mul(width, block)}});
}

static struct value *lower_space_to_depth(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    const struct expr *block = block_size(b, call), *batch = x->shape.at[0];
    const struct expr *depth = x->shape.at[1], *height = whole_blocks(b, x->shape.at[2], block);
    const struct expr *width = whole_blocks(b, x->shape.at[3], block);
    x = reshape(b, x, (struct tuple){6, {batch, depth, height, block, width, block}});
    x = transpose(b, x,
                  is_depth_major(call) ? (const int[]){0, 1, 3, 5, 2, 4}
                                       : (const int[]){0, 3, 5, 1, 2, 4});
    depth = expr_mul(depth, expr_mul(block, block));
    return reshape(b, x, (struct tuple){4, {batch, depth, height, width}});
}

const struct definition reshaping_operators[] = {
    {"DepthToSpace", 1, 1, "blocksize:i!", lower_depth_to_space, 0, KEEPS_TYPES},
    {"DepthToSpace", 11, 1, "blocksize:i! mode:s=DCR", lower_depth_to_space, 0, KEEPS_TYPES},
    {"Expand", 8, 2, "", lower_expand, 0, KEEPS_TYPES},
    {"Flatten", 1, 1, "axis:i=1", lower_flatten, 0, KEEPS_TYPES},
    {"Identity", 1, 1, "", lower_identity, 0, ANY_KIND},
    {"Reshape", 5, 2, "", lower_reshape, 0, KEEPS_TYPES},
    {"Reshape", 14, 2, "allowzero:i=0", lower_reshape, 0, KEEPS_TYPES},
    {"SpaceToDepth", 1, 1, "blocksize:i!", lower_space_to_depth, 0, KEEPS_TYPES},
    {"SpaceToDepth", 28, 1, "blocksize:i! mode:s=DCR", lower_space_to_depth, 0, KEEPS_TYPES},
    {"Squeeze", 1, 1, "axes:I", lower_squeeze, 0, KEEPS_TYPES},
    {"Squeeze", 13, 2, "", lower_squeeze, 0, KEEPS_TYPES},
    {"Tile", 6, 2, "", lower_tile, 0, KEEPS_TYPES},
    {"Transpose", 1, 1, "perm:I", lower_transpose, 0, KEEPS_TYPES},
    {"Unsqueeze", 1, 1, "axes:I!", lower_unsqueeze, 0, KEEPS_TYPES},
    {"Unsqueeze", 13, 2, "", lower_unsqueeze, 0, KEEPS_TYPES},
    {0},
};
