// Pooling.
#include "server/compiler/operators/pooling.h"

static struct geometry pool_geometry(struct builder *b, const struct call *call, struct value *x) {
    struct tuple space = spatial_shape(call, x);
    if (!has_attribute(call, "kernel_shape"))
        refuse(b->context, "it lacks the attribute 'kernel_shape'");
    return read_geometry(b, call, space, sizes_attribute(call, "kernel_shape", space.rank, 1, 1));
}

static struct value *pool(struct builder *b, enum operation operation, struct value *x,
                          const struct geometry *geometry) {
    return channels_first(
        b, slide(b, operation, channels_last(b, x), NULL, &geometry->window, geometry->space));
}

static struct value *lower_max_pool(struct builder *b, struct call *call) {
    struct geometry geometry = pool_geometry(b, call, input(call, 0));
    return pool(b, OP_MAXIMUM, input(call, 0), &geometry);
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

struct value *average_pool(struct builder *b, const struct call *call, struct value *x) {
    require_class(call, x, CLASS_FLOAT);
    struct geometry geometry = pool_geometry(b, call, x);
    const struct expr *count =
        count_taps(b, &geometry, spatial_shape(call, x), int_attribute(call, "count_include_pad"));
    struct value *counts = cast(
        b, iota(b, count->has_variables ? geometry.space : (struct tuple){0}, count), x->dtype);
    return divide(b, pool(b, OP_ADD, x, &geometry), counts);
}

struct value *global_average_pool(struct builder *b, const struct call *call, struct value *x) {
    require_class(call, x, CLASS_FLOAT);
    struct value *count =
        cast(b, size_scalar(b, shape_count(b->context, spatial_shape(call, x))), x->dtype);
    return divide(b, reduce(b, OP_ADD, x, axis_range(2, x->shape.rank), true), count);
}

static struct value *lower_average_pool(struct builder *b, struct call *call) {
    return average_pool(b, call, input(call, 0));
}

static struct value *lower_global_average_pool(struct builder *b, struct call *call) {
    return global_average_pool(b, call, input(call, 0));
}

const struct definition pooling_operators[] = {
    {"AveragePool", 1, 1, AVERAGE_POOL_ATTRIBUTES, lower_average_pool},
    {"GlobalAveragePool", 1, 1, "", lower_global_average_pool},
    {"MaxPool", 1, 1, POOL_ATTRIBUTES " storage_order:i=0", lower_max_pool},
    {0},
};
