// Operators that choose elements by their values, so that the data may decide a result's size.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/formulas.h"
#include "server/compiler/operators/indexing.h"

extern const struct routine argsort_routine, suppress_boxes_routine;

// A vector of `size` that has each of `values` at its slot, and 0 elsewhere.
static struct value *place(struct builder *b, struct value *values, struct value *slots,
                           const struct expr *size) {
    struct value *zeros = broadcast(b, zero(b, values->dtype), (struct tuple){1, {size}});
    return scatter(b, OP_NONE, zeros, values, &slots);
}

// For each element of a bool vector, how many are true up to and including it.
static struct value *running_count(struct builder *b, struct value *mask) {
    return scan(b, OP_ADD, cast(b, mask, DTYPE_INT64), 0);
}

// Where a bool vector is true. The other positions all go to slot 0, which is then cut off.
static struct value *true_positions(struct builder *b, struct value *mask) {
    const struct expr *size = mask->shape.at[0];
    struct value *slots = choose(b, mask, running_count(b, mask), zero(b, DTYPE_INT64));
    struct value *packed = place(b, positions(b, mask->shape, 0), slots, expr_plus(size, 1));
    struct value *count = reduce(b, OP_ADD, cast(b, mask, DTYPE_INT64), 1, false);
    return slice(b, packed, 0, size_of(b, 1), measure(b, count, size));
}

static struct value *lower_non_zero(struct builder *b, struct call *call) {
    struct value *x = widened(b, input(call, 0));
    struct value *found = true_positions(b, flatten(b, cast(b, x, DTYPE_BOOL)));
    struct tuple strides = x->shape;
    for (int axis = 0; axis < strides.rank; axis++)
        strides.at[axis] = shape_count(b->context, tuple_slice(x->shape, axis + 1, strides.rank));
    struct value *steps = divide(b, found, unsqueeze(b, size_vector(b, strides), 1));
    return binary(b, OP_REMAINDER, steps, unsqueeze(b, size_vector(b, x->shape), 1));
}

// Input 0 and the axis to select along. Without an axis, it is flattened.
static struct value *selected_input(struct builder *b, const struct call *call, int *axis) {
    struct value *x = input(call, 0);
    bool has_axis = has_attribute(call, "axis");
    *axis = has_axis ? checked_axis(call, int_attribute(call, "axis"), x->shape.rank) : 0;
    return has_axis ? x : flatten(b, x);
}

static struct value *lower_compress(struct builder *b, struct call *call) {
    int axis;
    struct value *x = selected_input(b, call, &axis), *condition = input(call, 1);
    require_class(call, condition, CLASS_BOOL);
    require_rank(call, condition, 1, 1, "the condition");
    return take(b, x, true_positions(b, condition), axis);
}

// Int64s that order as the elements do. The two zeros are equal, and NaN is the greatest.
static struct value *sort_keys(struct builder *b, struct value *x) {
    x = widened(b, x);
    if (x->dtype == DTYPE_UINT64)
        return binary(b, OP_XOR, cast(b, x, DTYPE_INT64), integer(b, DTYPE_INT64, INT64_MIN));
    if (!dtype_is(x->dtype, CLASS_FLOAT))
        return cast(b, x, DTYPE_INT64);
    enum dtype bits = x->dtype == DTYPE_FLOAT ? DTYPE_INT32 : DTYPE_INT64;
    struct value *keys = cast(b, bitcast(b, unary(b, OP_ABS, x), bits), DTYPE_INT64);
    keys = choose(b, less(b, x, zero(b, x->dtype)), unary(b, OP_NEGATE, keys), keys);
    return choose(b, equal(b, x, x), keys, integer(b, DTYPE_INT64, INT64_MAX));
}

// The positions of the least `kept` rows of each matrix in `keys`. Equal rows stay in their order.
static struct value *order_rows(struct builder *b, struct value *keys, const struct expr *kept) {
    int last = keys->shape.rank - 1;
    struct tuple outer = tuple_slice(keys->shape, 0, last - 1);
    const struct expr *lists = shape_count(b->context, outer), *count = keys->shape.at[last - 1];
    keys = reshape(b, keys, (struct tuple){3, {lists, count, keys->shape.at[last]}});
    const struct tensor_type outputs[] = {{DTYPE_INT64, {2, {lists, kept}}},
                                          {DTYPE_INT64, {2, {size_of(b, 2), count}}}};
    struct values results = call_routine(b, &argsort_routine, &keys, 1, outputs, 2);
    return reshape(b, results.at[0], tuple_insert(outer, outer.rank, kept));
}

// The same for elements along the last axis.
static struct value *argsort(struct builder *b, struct value *x, bool descends,
                             const struct expr *kept) {
    struct value *keys = descends ? unary(b, OP_NOT, sort_keys(b, x)) : sort_keys(b, x);
    return order_rows(b, unsqueeze(b, keys, x->shape.rank), kept);
}

static const struct expr *top_count(struct builder *b, const struct call *call,
                                    const struct expr *size) {
    struct value *k = call->version < 10 ? integer(b, DTYPE_INT64, int_attribute(call, "k"))
                                         : as_scalar(b, input(call, 1));
    require_class(call, k, CLASS_INTEGER);
    const struct expr *count = known_element(b, k, 0);
    if (count && (!require_at_most(b, size_of(b, 0), count) || !require_at_most(b, count, size)))
        refuse(b->context, "k is %s, but the axis has %s elements", expr_text(count),
               expr_text(size));
    return count ? count : measure(b, k, size);
}

static struct value *lower_top_k(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    int last = x->shape.rank - 1, axis = checked_axis(call, int_attribute(call, "axis"), last + 1);
    const struct expr *count = top_count(b, call, x->shape.at[axis]);
    bool descends = call->version < 11 || int_attribute(call, "largest");
    struct value *order = argsort(b, move_axis(b, x, axis, last), descends, count);
    struct value *indices = move_axis(b, order, last, axis);
    set_output(call, 1, indices);
    return take_along(b, x, indices, axis);
}

// Whether each row of a matrix is the first, or differs from the one before.
static struct value *starts_of_runs(struct builder *b, struct value *rows) {
    struct value *nothing = zero(b, DTYPE_INT64);
    struct value *changes = binary(b, OP_XOR, rows, shift_along(b, rows, 0, -1, nothing));
    changes = reduce(b, OP_ADD, cast(b, cast(b, changes, DTYPE_BOOL), DTYPE_INT64), 2, false);
    struct value *is_first = equal(b, positions(b, changes->shape, 0), nothing);
    return binary(b, OP_OR, is_first, less(b, nothing, changes));
}

// Sets of equal rows.
struct groups {
    struct value *firsts, *sizes; // of each group
    struct value *members;        // each row's group
};

static struct value *invert(struct builder *b, struct value *permutation) {
    return place(b, positions(b, permutation->shape, 0), permutation, permutation->shape.at[0]);
}

static struct groups sorted_groups(struct builder *b, struct value *keys) {
    const struct expr *count = keys->shape.at[0];
    struct value *order = order_rows(b, keys, count);
    struct value *is_start = starts_of_runs(b, take(b, keys, order, 0));
    struct value *starts = true_positions(b, is_start);
    return (struct groups){take(b, order, starts, 0),
                           subtract(b, shift_along(b, starts, 0, 1, size_scalar(b, count)), starts),
                           place(b, plus(b, running_count(b, is_start), -1), order, count)};
}

static struct groups by_first_appearance(struct builder *b, struct groups groups) {
    struct value *order = argsort(b, groups.firsts, false, groups.firsts->shape.at[0]);
    return (struct groups){take(b, groups.firsts, order, 0), take(b, groups.sizes, order, 0),
                           take(b, invert(b, order), groups.members, 0)};
}

static struct value *lower_unique(struct builder *b, struct call *call) {
    int axis;
    struct value *x = selected_input(b, call, &axis);
    struct tuple matrix = {
        2, {x->shape.at[axis], shape_count(b->context, tuple_remove(x->shape, axis))}};
    struct groups groups =
        sorted_groups(b, reshape(b, move_axis(b, sort_keys(b, x), axis, 0), matrix));
    groups = int_attribute(call, "sorted") ? groups : by_first_appearance(b, groups);
    set_output(call, 1, groups.firsts);
    set_output(call, 2, groups.members);
    set_output(call, 3, groups.sizes);
    return take(b, x, groups.firsts, axis);
}

// Each box as its two low coordinates, and then its two high ones.
static struct value *box_corners(struct builder *b, struct value *boxes, bool is_centered) {
    struct value *first = slice(b, boxes, 2, size_of(b, 0), size_of(b, 2));
    struct value *second = slice(b, boxes, 2, size_of(b, 2), size_of(b, 2));
    struct value *half = times(b, second, 0.5);
    struct value *corners[] = {is_centered ? subtract(b, first, half) : minimum(b, first, second),
                               is_centered ? add(b, first, half) : maximum(b, first, second)};
    return concat(b, corners, 2, 2);
}

static struct value *scalar_or_zero(struct builder *b, const struct call *call, size_t index,
                                    enum dtype dtype) {
    struct value *x = optional_input(call, index);
    return x ? cast(b, as_scalar(b, x), dtype) : zero(b, dtype);
}

static struct value *box_candidates(struct builder *b, const struct call *call,
                                    struct value *scores) {
    struct value *order = argsort(b, scores, true, scores->shape.at[2]);
    if (!optional_input(call, 4))
        return order;
    struct value *passes =
        less(b, scalar_or_zero(b, call, 4, scores->dtype), take_along(b, scores, order, 2));
    return choose(b, passes, order, integer(b, DTYPE_INT64, -1));
}

static const struct expr *most_boxes(struct builder *b, struct tuple scores, struct value *limit) {
    const struct expr *known = known_element(b, limit, 0);
    if (known)
        scores.at[2] = expr_min(scores.at[2], expr_at_least(known, 0));
    return shape_count(b->context, scores);
}

static struct value *lower_non_max_suppression(struct builder *b, struct call *call) {
    struct value *scores = input(call, 1);
    require_rank(call, scores, 3, 3, "scores");
    struct tuple shape = {3, {scores->shape.at[0], scores->shape.at[2], size_of(b, 4)}};
    struct value *boxes = cast(b, expect_shape(b, input(call, 0), shape, "boxes"), DTYPE_FLOAT);
    struct value *limit = scalar_or_zero(b, call, 2, DTYPE_INT64);
    // The copy is never a constant, which keeps quadratic work out of the compiler.
    boxes =
        demand(b, box_corners(b, boxes, int_attribute(call, "center_point_box")), DEMAND_STORED);
    struct value *inputs[] = {boxes, box_candidates(b, call, scores), limit,
                              scalar_or_zero(b, call, 3, DTYPE_FLOAT)};
    const struct expr *most = most_boxes(b, scores->shape, limit);
    const struct tensor_type outputs[] = {{DTYPE_INT64, {2, {most, size_of(b, 3)}}}, {DTYPE_INT64}};
    struct values results = call_routine(b, &suppress_boxes_routine, inputs, 4, outputs, 2);
    return slice(b, results.at[0], 0, size_of(b, 0), measure(b, results.at[1], most));
}

const struct definition selection_operators[] = {
    {"Compress", 9, 2, "axis:i", lower_compress, 0, KEEPS_TYPES},
    {"NonMaxSuppression", 10, 5, "center_point_box:i=0", lower_non_max_suppression},
    {"NonZero", 9, 1, "", lower_non_zero, 0, KEEPS_TYPES},
    {"TopK", 1, 1, "axis:i=-1 k:i!", lower_top_k, 0, KEEPS_TYPES},
    {"TopK", 10, 2, "axis:i=-1", lower_top_k, 0, KEEPS_TYPES},
    {"TopK", 11, 2, "axis:i=-1 largest:i=1 sorted:i=1", lower_top_k, 0, KEEPS_TYPES},
    {"Unique", 11, 1, "axis:i sorted:i=1", lower_unique, 0, KEEPS_TYPES},
    {0},
};
