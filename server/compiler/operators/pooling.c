// Pooling.
#include "server/compiler/operators/pooling.h"

#include "server/compiler/operators/formulas.h"

struct geometry pool_geometry(struct builder *b, const struct call *call, struct value *x) {
    struct tuple space = spatial_shape(call, x);
    if (!has_attribute(call, "kernel_shape"))
        refuse(b->context, "it lacks the attribute 'kernel_shape'");
    return read_geometry(b, call, space, sizes_attribute(call, "kernel_shape", space.rank, 1, 1));
}

struct value *pool(struct builder *b, enum operation operation, struct value *x,
                   const struct geometry *geometry) {
    return channels_first(
        b, slide(b, operation, channels_last(b, x), NULL, &geometry->window, geometry->space));
}

// Renumbers row-major positions in a tensor of this shape, with its spatial axes reversed.
static struct value *to_column_major(struct builder *b, struct value *position,
                                     struct tuple shape) {
    struct value *within = zero(b, DTYPE_INT64);
    for (int axis = shape.rank - 1; axis >= 2; axis--) {
        struct value *size = size_scalar(b, shape.at[axis]);
        within = add(b, multiply(b, within, size), binary(b, OP_REMAINDER, position, size));
        position = divide(b, position, size);
    }
    const struct expr *plane = shape_count(b->context, tuple_slice(shape, 2, shape.rank));
    return add(b, multiply(b, position, size_scalar(b, plane)), within);
}

// The position in x of the first element of each window that is its maximum, or a NaN.
static struct value *locate_maxima(struct builder *b, struct value *x, struct value *maxima,
                                   const struct geometry *geometry) {
    int rank = x->shape.rank;
    struct value *none = integer(b, DTYPE_INT64, INT64_MAX);
    struct value *places =
        iota(b, x->shape, index_flatten(b->context, shape_index(x->shape), x->shape));
    struct value *taps = window_view(b, x, geometry, zero(b, x->dtype));
    maxima = view(b, maxima, taps->shape, shape_index(maxima->shape));
    struct value *is_hit = binary(b, OP_OR, equal(b, taps, maxima), is_nan(b, taps));
    return reduce(b, OP_MINIMUM, choose(b, is_hit, window_view(b, places, geometry, none), none),
                  axis_range(rank, taps->shape.rank), false);
}

static struct value *lower_max_pool(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_NUMBER);
    struct geometry geometry = pool_geometry(b, call, x);
    // Were it computed once for each use, the two might round differently, and nothing match.
    x = call->outputs.count > 1 && !x->is_constant ? demand(b, x, DEMAND_STORED) : x;
    struct value *maxima = pool(b, OP_MAXIMUM, x, &geometry);
    if (call->outputs.count > 1) {
        struct value *places = locate_maxima(b, x, maxima, &geometry);
        bool is_column_major = int_attribute(call, "storage_order");
        set_output(call, 1, is_column_major ? to_column_major(b, places, x->shape) : places);
    }
    return maxima;
}

static bool comes_from_max_pool(const struct value *indices) {
    const struct node *producer = indices->producer;
    return producer && producer->onnx && producer->onnx->definition->lower == lower_max_pool;
}

static struct value *put_at_positions(struct builder *b, struct value *x, struct value *places,
                                      struct tuple shape) {
    struct value *zeros =
        broadcast(b, zero(b, x->dtype), (struct tuple){1, {shape_count(b->context, shape)}});
    places = expect_shape(b, places, x->shape, "the indices");
    return reshape(b, scatter(b, OP_NONE, zeros, x, &places), shape);
}

// ONNX counts the indices in the shape that the window implies, and pads that to output_shape.
// MaxPool counts them in its own input, which is what output_shape then describes.
static struct value *lower_max_unpool(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *places = input(call, 1);
    struct tuple space = spatial_shape(call, x), implied = tuple_slice(x->shape, 0, 2);
    struct geometry geometry =
        stated_geometry(call, sizes_attribute(call, "kernel_shape", space.rank, 1, 1));
    for (int axis = 0; axis < space.rank; axis++)
        tuple_push(&implied, expr_at_least(covered_length(&geometry, axis, space.at[axis]), 0));
    struct tuple shape = optional_input(call, 2) ? input_extents(b, call, 2) : implied;
    if (shape.rank != implied.rank)
        refuse(b->context, "output_shape has %d entries, but needs %d", shape.rank, implied.rank);
    if (comes_from_max_pool(call->node->inputs.at[1]))
        return put_at_positions(b, x, places, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!require_at_most(b, implied.at[axis], shape.at[axis]))
            refuse(b->context, "output_shape is %s, but must hold %s",
                   tuple_text(b->context, shape), tuple_text(b->context, implied));
    return padded_view(b, put_at_positions(b, x, places, implied), shape, shape_index(shape),
                       zero(b, x->dtype));
}

// How many taps of each window fall in the input, or in the input and its stated padding.
static const struct expr *count_taps(struct builder *b, const struct geometry *geometry,
                                     struct tuple space, bool counts_padding) {
    const struct window *window = &geometry->window;
    const struct expr *count = size_of(b, 1);
    for (int axis = 0; axis < space.rank; axis++) {
        const struct expr *start =
            expr_mul(expr_variable(axis, geometry->space.at[axis]), window->strides.at[axis]);
        const struct expr *low = counts_padding ? size_of(b, 0) : window->before.at[axis];
        const struct expr *high =
            expr_add(expr_add(window->before.at[axis], space.at[axis]),
                     counts_padding ? geometry->after.at[axis] : size_of(b, 0));
        int64_t dilation = window->dilations.at[axis]->constant;
        const struct expr *first = expr_at_least(expr_over_up(expr_sub(low, start), dilation), 0);
        const struct expr *end =
            expr_min(expr_over_up(expr_sub(high, start), dilation), window->taps.at[axis]);
        count = expr_mul(count, expr_at_least(expr_sub(end, first), 0));
    }
    return count;
}

struct value *pool_counts(struct builder *b, const struct call *call, const struct value *x,
                          const struct geometry *geometry) {
    const struct expr *count =
        count_taps(b, geometry, spatial_shape(call, x), int_attribute(call, "count_include_pad"));
    return iota(b, count->has_variables ? geometry->space : (struct tuple){0}, count);
}

bool averages_padding(const struct call *call, const struct geometry *geometry) {
    bool is_padded = false;
    for (int axis = 0; axis < geometry->after.rank; axis++)
        is_padded |=
            !expr_is(geometry->window.before.at[axis], 0) || !expr_is(geometry->after.at[axis], 0);
    return is_padded && flag_attribute(call, "count_include_pad");
}

struct value *average_pool(struct builder *b, const struct call *call, struct value *x) {
    require_class(call, x, CLASS_FLOAT);
    struct geometry geometry = pool_geometry(b, call, x);
    struct value *counts = cast(b, pool_counts(b, call, x, &geometry), x->dtype);
    return divide(b, pool(b, OP_ADD, x, &geometry), counts);
}

struct value *global_average_pool(struct builder *b, const struct call *call, struct value *x) {
    require_class(call, x, CLASS_FLOAT);
    return mean(b, x, axis_range(2, 2 + spatial_shape(call, x).rank), true);
}

static struct value *lower_average_pool(struct builder *b, struct call *call) {
    return average_pool(b, call, input(call, 0));
}

static struct value *lower_global_average_pool(struct builder *b, struct call *call) {
    return global_average_pool(b, call, input(call, 0));
}

static struct value *reduce_space(struct builder *b, const struct call *call,
                                  enum operation operation, struct value *x) {
    return reduce(b, operation, x, axis_range(2, 2 + spatial_shape(call, x).rank), true);
}

static struct value *lower_global_max_pool(struct builder *b, struct call *call) {
    return reduce_space(b, call, OP_MAXIMUM, input(call, 0));
}

enum { WINDOWED, GLOBAL };

static struct value *lower_lp_pool(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    double p = (double)int_attribute(call, "p");
    if (p < 1)
        refuse(b->context, "p is %g, but must be at least 1", p);
    struct value *powers = power(b, unary(b, OP_ABS, x), p);
    if (call->variant == GLOBAL)
        return power(b, reduce_space(b, call, OP_ADD, powers), 1 / p);
    struct geometry geometry = pool_geometry(b, call, x);
    return power(b, pool(b, OP_ADD, powers, &geometry), 1 / p);
}

const struct definition pooling_operators[] = {
    {"AveragePool", 1, 1, AVERAGE_POOL_ATTRIBUTES, lower_average_pool},
    {"GlobalAveragePool", 1, 1, "", lower_global_average_pool},
    {"GlobalLpPool", 2, 1, "p:i=2", lower_lp_pool, GLOBAL},
    {"GlobalMaxPool", 1, 1, "", lower_global_max_pool},
    {"LpPool", 2, 1, POOL_ATTRIBUTES " p:i=2", lower_lp_pool, WINDOWED},
    {"MaxPool", 1, 1, POOL_ATTRIBUTES " storage_order:i=0", lower_max_pool},
    {"MaxUnpool", 9, 3, "kernel_shape:I! pads:I=0* strides:I=1*", lower_max_unpool},
    {0},
};
