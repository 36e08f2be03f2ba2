// CMSIS-NN's convolutions and pools.
//
// The library's wrappers choose a kernel at run time, which links them all, and with Helium one of
// their choices is wrong for filters of one row. So the kernel is chosen here. Sizes of scratch
// memory follow the library's get_buffer_size functions.
#include "server/compiler/backends/cmsis_nn/library_call.h"
#include "server/compiler/operators/pooling.h"

// With Helium, a depthwise convolution works on four patches of so many channels at a time.
enum { HELIUM_PATCHES = 4, HELIUM_CHANNEL_BLOCK = 124 };

struct extent {
    int64_t h, w;
};

// A signal is an image of one row.
struct sliding {
    struct dims input, output;
    struct extent taps, strides, dilations, before, after;
    struct tuple shape; // of the result, with channels last
};

static struct extent extent_of(struct builder *b, struct tuple sizes, int64_t missing) {
    return (struct extent){sizes.rank > 1 ? small_size(b, sizes.at[0]) : missing,
                           small_size(b, sizes.at[sizes.rank - 1])};
}

static struct dims image_dims(struct builder *b, struct tuple shape) {
    checked_count(b, shape);
    if (shape.at[0]->high > INT16_MAX)
        refuse(b->context, "its batch is too large for the library");
    struct extent size = extent_of(b, tuple_slice(shape, 2, shape.rank), 1);
    return (struct dims){shape.at[0], size.h, size.w, small_size(b, shape.at[1])};
}

// How far the last window reaches past the input.
static int64_t overhang(int64_t input, int64_t output, int64_t stride, int64_t span,
                        int64_t before) {
    return (output - 1) * stride + span - before - input;
}

static struct sliding read_sliding(struct builder *b, const struct call *call,
                                   const struct window *window) {
    struct tuple shape = call->outputs.at[0]->shape;
    if (window->taps.rank > 2)
        refuse(b->context, "it has more than two spatial axes");
    struct sliding s = {.input = image_dims(b, input(call, 0)->shape),
                        .output = image_dims(b, shape),
                        .taps = extent_of(b, window->taps, 1),
                        .strides = extent_of(b, window->strides, 1),
                        .dilations = extent_of(b, window->dilations, 1),
                        .before = extent_of(b, window->before, 0),
                        .shape = tuple_insert(tuple_remove(shape, 1), shape.rank - 1, shape.at[1])};
    s.after.h = overhang(s.input.h, s.output.h, s.strides.h, (s.taps.h - 1) * s.dilations.h + 1,
                         s.before.h);
    s.after.w = overhang(s.input.w, s.output.w, s.strides.w, (s.taps.w - 1) * s.dilations.w + 1,
                         s.before.w);
    small_size(b, size_of(b, s.before.h + s.input.h + s.after.h));
    small_size(b, size_of(b, s.before.w + s.input.w + s.after.w));
    return s;
}

static bool is_square(struct extent extent, int64_t size) {
    return extent.h == size && extent.w == size;
}

// Whether the padding on each side is narrower than `limit`.
static bool pads_less_than(const struct sliding *s, struct extent limit) {
    return s->before.h < limit.h && s->after.h < limit.h && s->before.w < limit.w &&
           s->after.w < limit.w;
}

static void set_extent(struct library_call *c, const char *field, struct extent extent) {
    set_number(c, format(c->builder->context, "%s.h", field), extent.h);
    set_number(c, format(c->builder->context, "%s.w", field), extent.w);
}

static void set_sliding(struct library_call *c, const struct sliding *s, struct range activation) {
    set_extent(c, "stride", s->strides);
    set_extent(c, "padding", s->before);
    set_activation(c, activation);
}

static void pass_image(struct library_call *c, const struct call *call, const struct sliding *s) {
    pass_dims(c, s->input);
    pass_input(c, channels_last(c->builder, to_signed(c->builder, input(call, 0))));
}

static struct value *finish_image(struct library_call *c, const struct call *call,
                                  const struct sliding *s, const char *function) {
    pass_dims(c, s->output);
    pass_output(c);
    return channels_first(c->builder,
                          finish_call(c, function, s->shape, call->outputs.at[0]->dtype));
}

struct choice {
    const char *function;
    int64_t scratch_bytes;
    bool takes_upscale;
};

static struct choice choose_convolution(struct builder *b, const struct sliding *s) {
    if (is_square(s->taps, 1) && pads_less_than(s, (struct extent){1, 1}))
        return (struct choice){is_square(s->strides, 1) ? "arm_convolve_1x1_s8_fast"
                                                        : "arm_convolve_1x1_s8"};
    int64_t depth = small_size(b, size_of(b, s->taps.h * s->taps.w * s->input.c));
    int64_t step = b->program->options.target->has_helium ? 16 : 4;
    return (struct choice){"arm_convolve_s8", 4 * ((depth + step - 1) / step * step), true};
}

// Code for a core with Helium may still be built without it, so it has room for both.
static struct choice choose_depthwise(struct builder *b, const struct sliding *s) {
    bool has_helium = b->program->options.target->has_helium;
    if (s->output.c != s->input.c || !expr_is(s->input.n, 1) || !is_square(s->dilations, 1) ||
        !pads_less_than(s, s->taps))
        return (struct choice){"arm_depthwise_conv_s8"};
    if (!has_helium && is_square(s->taps, 3) && pads_less_than(s, (struct extent){2, 2}))
        return (struct choice){"arm_depthwise_conv_3x3_s8"};
    int64_t taps = small_size(b, size_of(b, s->taps.h * s->taps.w));
    int64_t plain = (int64_t)sizeof(int16_t) * s->input.c;
    int64_t vector = has_helium ? HELIUM_PATCHES * HELIUM_CHANNEL_BLOCK : 0;
    return (struct choice){"arm_depthwise_conv_s8_opt", taps * (plain > vector ? plain : vector)};
}

struct value *call_convolution(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    struct weighting weighting = read_weighting(call);
    struct value *filters = symmetric_weights(b, call);
    int last = filters->shape.rank - 1;
    struct geometry geometry = read_geometry(b, call, spatial_shape(call, input(call, 0)),
                                             tuple_slice(filters->shape, 2, last + 1));
    struct sliding s = read_sliding(b, call, &geometry.window);
    int64_t groups = int_attribute(call, "group");
    bool is_depthwise = groups > 1;
    if (is_depthwise && groups != s.input.c)
        refuse(b->context, "it has groups, but isn't depthwise");
    struct choice choice = (is_depthwise ? choose_depthwise : choose_convolution)(b, &s);

    struct library_call c = start_call(b);
    pass_scratch(&c, choice.scratch_bytes);
    pass_record(&c, is_depthwise ? "cmsis_nn_dw_conv_params" : "cmsis_nn_conv_params");
    set_offsets(&c, call);
    if (is_depthwise)
        set_number(&c, "ch_mult", s.output.c / s.input.c);
    set_extent(&c, "dilation", s.dilations);
    set_sliding(&c, &s, signed_range(call));
    pass_channel_scales(&c, &weighting);
    pass_image(&c, call, &s);
    pass_dims(&c, (struct dims){size_of(b, is_depthwise ? 1 : s.output.c), s.taps.h, s.taps.w,
                                is_depthwise ? s.output.c : s.input.c});
    pass_input(&c, move_axis(b, filters, is_depthwise ? 0 : 1, last));
    pass_bias(&c, &weighting);
    if (choice.takes_upscale)
        pass_number(&c, 0);
    return finish_image(&c, call, &s, choice.function);
}

// A global pool has no kernel_shape.
static struct geometry window_of_pool(struct builder *b, const struct call *call) {
    if (has_attribute(call, "kernel_shape"))
        return pool_geometry(b, call, input(call, 0));
    struct geometry whole = {.window.taps = spatial_shape(call, input(call, 0))};
    while (whole.after.rank < whole.window.taps.rank) {
        tuple_push(&whole.window.strides, size_of(b, 1));
        tuple_push(&whole.after, size_of(b, 0));
    }
    whole.window.dilations = whole.window.strides;
    whole.window.before = whole.after;
    return whole;
}

static struct value *call_pool(struct builder *b, const struct call *call, const char *function,
                               int64_t scratch_for_channel, struct range activation) {
    struct geometry geometry = window_of_pool(b, call);
    struct sliding s = read_sliding(b, call, &geometry.window);
    if (!is_square(s.dilations, 1))
        refuse(b->context, "its window is dilated");
    if (!pads_less_than(&s, s.taps))
        refuse(b->context, "a window lies wholly in the padding");
    if (averages_padding(call, &geometry))
        refuse(b->context, "its average counts the padding");
    struct library_call c = start_call(b);
    pass_scratch(&c, scratch_for_channel * s.input.c);
    pass_record(&c, "cmsis_nn_pool_params");
    set_sliding(&c, &s, activation);
    pass_image(&c, call, &s);
    pass_dims(&c, (struct dims){size_of(b, 1), s.taps.h, s.taps.w, 1});
    return finish_image(&c, call, &s, function);
}

struct value *call_average_pool(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    require_bytes(call, 1);
    if (!keeps_quantization(call))
        refuse(b->context, "its input and its result differ in scale or zero point");
    if (input(call, 0)->dtype != DTYPE_INT8)
        refuse(b->context, "an average of uint8 rounds otherwise than the library's");
    return call_pool(b, call, "arm_avgpool_s8", sizeof(int32_t), result_range(call));
}

// The pool is a plain operator on the integers, and an activation is an operator of its own.
struct value *call_max_pool(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite), *last = composite_last(composite);
    if (call->node->onnx->quantized)
        refuse(b->context, "it changes the scale");
    require_bytes(call, 0);
    if (last != call && !keeps_quantization(last))
        refuse(b->context, "its activation changes the scale");
    return call_pool(b, call, "arm_max_pool_s8", 0,
                     last != call ? signed_range(last) : (struct range){INT8_MIN, INT8_MAX});
}
