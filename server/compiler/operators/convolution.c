// Convolutions.
#include "server/compiler/operators/convolution.h"

static struct tuple filter_taps(struct builder *b, const struct call *call, const struct value *x,
                                const struct value *filters) {
    require_rank(call, filters, x->shape.rank, x->shape.rank, "the weight");
    struct tuple taps = tuple_slice(filters->shape, 2, filters->shape.rank);
    struct tuple stated = has_attribute(call, "kernel_shape")
                              ? sizes_attribute(call, "kernel_shape", taps.rank, 1, 1)
                              : taps;
    for (int axis = 0; axis < taps.rank; axis++)
        if (!require_equal(b, stated.at[axis], taps.at[axis]))
            refuse(b->context, "kernel_shape is %s, but the weight's is %s",
                   tuple_text(b->context, stated), tuple_text(b->context, taps));
    return taps;
}

static struct value *add_bias(struct builder *b, struct value *y, struct value *bias) {
    if (!bias)
        return y;
    bias = expect_shape(b, bias, (struct tuple){1, {y->shape.at[1]}}, "the bias");
    return add(b, y, along_axis(b, bias, 1, y->shape.rank));
}

struct value *convolution(struct builder *b, const struct call *call, struct value *x,
                          struct value *filters, struct value *bias) {
    struct tuple space = spatial_shape(call, x);
    struct geometry geometry = read_geometry(b, call, space, filter_taps(b, call, x, filters));
    int64_t groups = int_attribute(call, "group");
    const struct expr *count = filters->shape.at[0];
    if (groups < 1 || !require_equal(b, expr_times(expr_over(count, groups), groups), count))
        refuse(b->context, "%s filters can't form %" PRId64 " groups", expr_text(count), groups);
    const struct expr *channels = expr_times(filters->shape.at[1], groups);
    if (!require_equal(b, x->shape.at[1], channels))
        refuse(b->context, "channels differ: the input has %s, and the weight takes %s",
               expr_text(x->shape.at[1]), expr_text(channels));
    x = expect_shape(b, x, tuple_replace(x->shape, 1, channels), "the input");
    struct value *y = convolve(b, channels_last(b, x), filters, &geometry.window, geometry.space);
    return add_bias(b, channels_first(b, y), bias);
}

static struct value *lower_conv(struct builder *b, struct call *call) {
    return convolution(b, call, input(call, 0), input(call, 1), optional_input(call, 2));
}

const struct definition convolution_operators[] = {
    {"Conv", 1, 3, CONV_ATTRIBUTES, lower_conv},
    {0},
};
