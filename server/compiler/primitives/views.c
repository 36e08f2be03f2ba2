// Builds views: reshapes, transposes, slices, broadcasts and pads are all one map of indices.
#include "server/compiler/primitives/builder_internal.h"

static struct node *start_view(struct builder *b, struct value *x, struct view map) {
    struct node *node = start_node(b, NODE_VIEW, &x, 1);
    node->view = duplicate(b->context, &map, 1, sizeof map);
    return node;
}

static struct value *make_view(struct builder *b, struct value *x, struct tuple shape,
                               struct view map) {
    if (tuple_equal(shape, x->shape) && tuple_equal(map.source, shape_index(shape)))
        return x;
    return finish_node(b, start_view(b, x, map), x->dtype, shape);
}

struct value *view(struct builder *b, struct value *x, struct tuple shape, struct tuple source) {
    return make_view(b, x, shape, (struct view){.source = source});
}

struct value *padded_view(struct builder *b, struct value *x, struct tuple shape,
                          struct tuple source, struct value *fill) {
    check_same_type(b, x, fill);
    struct view map = {.source = source};
    for (int axis = 0; axis < source.rank; axis++)
        if (!expr_is_nonnegative(source.at[axis]) ||
            !expr_is_at_most(source.at[axis], expr_plus(x->shape.at[axis], -1)))
            map.padded_axes |= 1U << axis;
    if (!map.padded_axes)
        return make_view(b, x, shape, map);
    struct node *node = start_view(b, x, map);
    push(b->context, &node->inputs, reshape(b, fill, (struct tuple){0}));
    return finish_node(b, node, x->dtype, shape);
}

// The index in `to` of each element of `from`. Axes that both start or end with map straight
// across.
static struct tuple reshaped_index(struct context *context, struct tuple from, struct tuple to) {
    int front = 0, back = 0, shared = from.rank < to.rank ? from.rank : to.rank;
    while (front < shared && from.at[front] == to.at[front])
        front++;
    while (front + back < shared && from.at[from.rank - 1 - back] == to.at[to.rank - 1 - back])
        back++;
    struct tuple index = shape_index(from);
    const struct expr *position =
        index_flatten(context, tuple_slice(index, front, from.rank - back),
                      tuple_slice(from, front, from.rank - back));
    struct tuple middle = index_unflatten(position, tuple_slice(to, front, to.rank - back));
    return tuple_join(tuple_join(tuple_slice(index, 0, front), middle),
                      tuple_slice(index, from.rank - back, from.rank));
}

struct value *reshape(struct builder *b, struct value *x, struct tuple shape) {
    struct context *context = b->context;
    const struct expr *had = shape_count(context, x->shape), *wanted = shape_count(context, shape);
    if (!require_equal(b, had, wanted))
        refuse(context, "%s has %s elements, and can't become %s with %s",
               tuple_text(context, x->shape), expr_text(had), tuple_text(context, shape),
               expr_text(wanted));
    return make_view(b, x, shape,
                     (struct view){.source = reshaped_index(context, shape, x->shape),
                                   .has_inverse = true,
                                   .inverse = reshaped_index(context, x->shape, shape)});
}

struct value *transpose(struct builder *b, struct value *x, const int *permutation) {
    struct tuple shape = x->shape;
    struct view map = {.source = shape, .has_inverse = true, .inverse = shape};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = x->shape.at[permutation[axis]];
        map.source.at[permutation[axis]] = expr_variable(axis, shape.at[axis]);
        map.inverse.at[axis] = expr_variable(permutation[axis], shape.at[axis]);
    }
    return make_view(b, x, shape, map);
}

struct value *move_axis(struct builder *b, struct value *x, int from, int to) {
    int permutation[MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += axis != to && next == from;
        permutation[axis] = axis == to ? from : next++;
    }
    return transpose(b, x, permutation);
}

struct value *unsqueeze(struct builder *b, struct value *x, int axis) {
    return reshape(b, x, tuple_insert(x->shape, axis, size_of(b, 1)));
}

struct value *squeeze(struct builder *b, struct value *x, int axis) {
    if (!require_equal(b, x->shape.at[axis], size_of(b, 1)))
        refuse(b->context, "axis %d has the size %s, not 1", axis, expr_text(x->shape.at[axis]));
    if (expr_is(x->shape.at[axis], 1))
        return reshape(b, x, tuple_remove(x->shape, axis));
    struct tuple shape = tuple_remove(x->shape, axis);
    return view(b, x, shape, tuple_insert(shape_index(shape), axis, size_of(b, 0)));
}

struct value *slice(struct builder *b, struct value *x, int axis, const struct expr *start,
                    const struct expr *count) {
    struct tuple shape = tuple_replace(x->shape, axis, count), source = shape_index(shape);
    return view(b, x, shape, tuple_replace(source, axis, expr_add(source.at[axis], start)));
}

struct value *crop(struct builder *b, struct value *x, struct tuple shape) {
    struct view map = {
        .source = shape_index(shape), .has_inverse = true, .inverse = shape_index(x->shape)};
    for (int axis = 0; axis < shape.rank; axis++)
        map.cropped_axes |= (unsigned)(shape.at[axis] != x->shape.at[axis]) << axis;
    return make_view(b, x, shape, map);
}

static bool may_be_one(const struct builder *b, const struct expr *size) {
    const struct program *program = b->program;
    bool is_unbounded = size->kind == EXPR_SYMBOL && (size_t)size->id < program->dimensions.count &&
                        !program->dimensions.at[size->id].is_bounded;
    return size->low <= 1 && size->high >= 1 && !is_unbounded;
}

// The size of an axis where one of x and y must equal the other or be 1.
static const struct expr *broadcast_sizes(struct builder *b, const struct expr *x,
                                          const struct expr *y) {
    if (x == y || expr_is(y, 1) || expr_is(x, 1))
        return expr_is(x, 1) ? y : x;
    if (!may_be_one(b, x) && !may_be_one(b, y))
        return require_equal(b, x, y) ? (expr_is_constant(y) ? y : x) : NULL;
    if (!may_be_one(b, x) || !may_be_one(b, y))
        return may_be_one(b, x) ? y : x;
    // The larger, unless one is 0.
    return expr_mul(expr_max(x, y), expr_at_most(expr_min(x, y), 1));
}

static _Noreturn void refuse_broadcast(struct builder *b, struct tuple x, struct tuple y) {
    refuse(b->context, "the shapes %s and %s don't broadcast", tuple_text(b->context, x),
           tuple_text(b->context, y));
}

struct tuple broadcast_shapes(struct builder *b, struct tuple x, struct tuple y) {
    struct tuple shape = x.rank > y.rank ? x : y;
    for (int back = 1; back <= x.rank && back <= y.rank; back++) {
        shape.at[shape.rank - back] = broadcast_sizes(b, x.at[x.rank - back], y.at[y.rank - back]);
        if (!shape.at[shape.rank - back])
            refuse_broadcast(b, x, y);
    }
    return shape;
}

// The source of position `at` when an axis of size `from` becomes one of size `to`, or null.
static const struct expr *broadcast_position(struct builder *b, const struct expr *at,
                                             const struct expr *from, const struct expr *to) {
    if (from == to || expr_is(from, 1))
        return from == to ? at : size_of(b, 0);
    if (!may_be_one(b, from))
        return require_equal(b, from, to) ? at : NULL;
    // Only a run can tell whether it repeats.
    const struct expr *last = expr_plus(from, -1), *gap = expr_sub(to, from);
    const struct expr *distance =
        expr_min(expr_max(last, expr_times(last, -1)), expr_max(gap, expr_times(gap, -1)));
    return require_at_most(b, distance, size_of(b, 0)) ? expr_min(at, last) : NULL;
}

struct value *broadcast(struct builder *b, struct value *x, struct tuple shape) {
    int added = shape.rank - x->shape.rank;
    if (added < 0)
        refuse_broadcast(b, x->shape, shape);
    bool repeats = false;
    struct tuple index = shape_index(shape), source = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct expr *from = axis < added ? size_of(b, 1) : x->shape.at[axis - added];
        const struct expr *at = broadcast_position(b, index.at[axis], from, shape.at[axis]);
        if (!at)
            refuse_broadcast(b, x->shape, shape);
        if (axis >= added)
            source.at[axis - added] = at;
        repeats |= from != shape.at[axis];
    }
    return repeats ? view(b, x, shape, source) : reshape(b, x, shape);
}

struct value *expect_shape(struct builder *b, struct value *x, struct tuple shape,
                           const char *what) {
    bool fits = x->shape.rank == shape.rank;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = require_equal(b, x->shape.at[axis], shape.at[axis]);
    if (!fits)
        refuse(b->context, "%s should have the shape %s, not %s", what,
               tuple_text(b->context, shape), tuple_text(b->context, x->shape));
    return make_view(b, x, shape,
                     (struct view){.source = shape_index(shape),
                                   .has_inverse = true,
                                   .inverse = shape_index(x->shape)});
}

struct value *along_axis(struct builder *b, struct value *x, int axis, int rank) {
    struct tuple shape = {1, {shape_count(b->context, x->shape)}};
    while (shape.rank < rank - axis)
        tuple_push(&shape, size_of(b, 1));
    return reshape(b, x, rank > 0 ? shape : (struct tuple){0});
}

struct value *demand(struct builder *b, struct value *x, enum demand demand) {
    struct tuple index = shape_index(x->shape);
    struct node *node =
        start_view(b, x, (struct view){.source = index, .has_inverse = true, .inverse = index});
    struct value *copy = add_output(b, node, x->dtype, x->shape);
    copy->demand = demand;
    region_append(b->context, b->region, node);
    return copy;
}
