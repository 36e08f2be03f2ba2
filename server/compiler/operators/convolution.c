// Convolutions.
#include "server/compiler/operators/convolution.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/sampling.h"

struct tuple filter_taps(struct builder *b, const struct call *call, const struct value *x,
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

struct value *add_channel_bias(struct builder *b, struct value *y, struct value *bias) {
    if (!bias)
        return y;
    bias = expect_shape(b, bias, (struct tuple){1, {y->shape.at[1]}}, "the bias");
    return add(b, y, along_axis(b, bias, 1, y->shape.rank));
}

static struct value *expect_filtered_channels(struct builder *b, const struct call *call,
                                              struct value *x, const struct value *filters) {
    int64_t groups = int_attribute(call, "group");
    equal_share(b, filters->shape.at[0], groups, "filters");
    const struct expr *channels = expr_times(filters->shape.at[1], groups);
    if (!require_equal(b, x->shape.at[1], channels))
        refuse(b->context, "channels differ: the input has %s, and the weight takes %s",
               expr_text(x->shape.at[1]), expr_text(channels));
    return expect_shape(b, x, tuple_replace(x->shape, 1, channels), "the input");
}

struct value *convolution(struct builder *b, const struct call *call, struct value *x,
                          struct value *filters, struct value *bias) {
    struct tuple space = spatial_shape(call, x);
    struct geometry geometry = read_geometry(b, call, space, filter_taps(b, call, x, filters));
    x = expect_filtered_channels(b, call, x, filters);
    struct value *y = convolve(b, channels_last(b, x), filters, &geometry.window, geometry.space);
    return add_channel_bias(b, channels_first(b, y), bias);
}

static struct value *lower_conv(struct builder *b, struct call *call) {
    return convolution(b, call, input(call, 0), input(call, 1), optional_input(call, 2));
}

// Where each tap would read along an axis if it had no offset, as [taps, space].
static struct value *regular_positions(struct builder *b, const struct geometry *geometry,
                                       int axis) {
    const struct window *window = &geometry->window;
    struct tuple shape = tuple_join(window->taps, geometry->space), index = shape_index(shape);
    const struct expr *at =
        expr_add(expr_mul(index.at[axis], window->dilations.at[axis]),
                 expr_mul(index.at[window->taps.rank + axis], window->strides.at[axis]));
    struct tuple flat = {
        2, {shape_count(b->context, window->taps), shape_count(b->context, geometry->space)}};
    return reshape(b, iota(b, shape, expr_sub(at, window->before.at[axis])), flat);
}

// Requires [batch, group * tap * count, space], and gives [batch, group, count, tap, position].
static struct value *for_each_tap(struct builder *b, struct value *x, struct tuple shape,
                                  const struct geometry *geometry, int count, const char *what) {
    struct tuple given = {2, {shape.at[0], expr_times(expr_mul(shape.at[1], shape.at[3]), count)}};
    x = expect_shape(b, x, tuple_join(given, geometry->space), what);
    struct tuple split = {5,
                          {shape.at[0], shape.at[1], shape.at[3], size_of(b, count), shape.at[4]}};
    return move_axis(b, reshape(b, x, split), 3, 2);
}

// What the taps read: [batch, offset group, channel of that group, tap, position].
static struct value *deformed_patches(struct builder *b, const struct call *call, struct value *x,
                                      const struct geometry *geometry) {
    int rank = geometry->space.rank;
    int64_t groups = int_attribute(call, "offset_group");
    const struct expr *channels = equal_share(b, x->shape.at[1], groups, "channels");
    struct tuple shape = {5,
                          {x->shape.at[0], size_of(b, groups), channels,
                           shape_count(b->context, geometry->window.taps),
                           shape_count(b->context, geometry->space)}};
    struct value *offsets = for_each_tap(b, input(call, 2), shape, geometry, rank, "the offset");
    struct value *coordinates[MAX_RANK], *mask = optional_input(call, 4);
    for (int axis = 0; axis < rank; axis++)
        coordinates[axis] = add(b, slice(b, offsets, 2, size_of(b, axis), size_of(b, 1)),
                                cast(b, regular_positions(b, geometry, axis), x->dtype));
    x = reshape(b, x, tuple_join(tuple_slice(shape, 0, 3), spatial_shape(call, x)));
    struct value *patches = sample(b, x, shape, coordinates, rank, FILTER_LINEAR, EDGE_ZEROS);
    return mask ? multiply(b, patches, for_each_tap(b, mask, shape, geometry, 1, "the mask"))
                : patches;
}

static struct value *lower_deform_conv(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *filters = input(call, 1);
    require_class(call, x, CLASS_FLOAT);
    struct tuple space = spatial_shape(call, x), sizes = filters->shape;
    struct geometry geometry = read_geometry(b, call, space, filter_taps(b, call, x, filters));
    x = expect_filtered_channels(b, call, x, filters);
    struct value *patches = deformed_patches(b, call, x, &geometry);
    const struct expr *groups = size_of(b, int_attribute(call, "group"));
    const struct expr *depth = shape_count(b->context, tuple_slice(sizes, 1, sizes.rank));
    struct tuple left = {3, {groups, expr_div(sizes.at[0], groups), depth}};
    struct tuple right = {4, {x->shape.at[0], groups, depth, patches->shape.at[4]}};
    struct value *y = matmul(b, reshape(b, filters, left), reshape(b, patches, right));
    y = reshape(b, y, tuple_join((struct tuple){2, {x->shape.at[0], sizes.at[0]}}, geometry.space));
    return add_channel_bias(b, y, optional_input(call, 3));
}

const struct definition convolution_operators[] = {
    {"Conv", 1, 3, CONV_ATTRIBUTES, lower_conv},
    {"DeformConv", 19, 5,
     "dilations:I=1* group:i=1 kernel_shape:I offset_group:i=1 pads:I=0* strides:I=1*",
     lower_deform_conv},
    {0},
};
