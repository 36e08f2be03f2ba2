// The back end cmsis-nn: its table of patterns, and the layers that have no window.
#include "server/compiler/backends/cmsis_nn/library_call.h"
#include "server/compiler/ir/address.h"
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/formulas.h"

// From this length on, a row of equal values makes the library shift by 32 bits or more.
enum { SOFTMAX_ROW_LIMIT = 512 };

// With Helium the library ignores the bias, and starts each sum from this.
static struct value *initial_sums(struct builder *b, const struct call *call, struct value *weights,
                                  const struct weighting *weighting) {
    struct value *totals = reduce(b, OP_ADD, cast(b, weights, DTYPE_INT32), 1U << 1, false);
    return add(b, times(b, totals, input_offset(call, 0)),
               constant_vector(b, DTYPE_INT32, weighting->bias, weighting->channels));
}

static struct value *call_dense(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    struct weighting weighting = read_weighting(call);
    struct value *x = to_signed(b, input(call, 0)), *weights = dense_weights(b, call);
    int64_t columns = small_size(b, weights->shape.at[0]),
            depth = small_size(b, weights->shape.at[1]);
    checked_count(b, x->shape);
    const struct expr *rows = shape_count(b->context, tuple_slice(x->shape, 0, x->shape.rank - 1));
    bool is_per_channel = weighting.scale_count > 1;

    struct library_call c = start_call(b);
    pass_scratch(&c, 0);
    if (b->program->options.target->has_helium)
        set_input(&c, "buf", initial_sums(b, call, weights, &weighting));
    pass_record(&c, "cmsis_nn_fc_params");
    set_offsets(&c, call);
    set_activation(&c, signed_range(call));
    (is_per_channel ? pass_channel_scales : pass_tensor_scale)(&c, &weighting);
    pass_dims(&c, (struct dims){rows, 1, 1, depth});
    pass_input(&c, x);
    pass_dims(&c, (struct dims){size_of(b, depth), 1, 1, columns});
    pass_input(&c, weights);
    pass_bias(&c, &weighting);
    pass_dims(&c, (struct dims){rows, 1, 1, columns});
    pass_output(&c);
    const struct value *y = call->outputs.at[0];
    return finish_call(
        &c, is_per_channel ? "arm_fully_connected_per_channel_s8" : "arm_fully_connected_s8",
        y->shape, y->dtype);
}

// Whether x is a view that puts the channels of an image first.
static bool has_channels_last(struct builder *b, struct value *x) {
    if (x->shape.rank < 3 || x->is_constant)
        return false;
    const struct expr *step =
        expr_stride(address_of(b->context, x, shape_index(x->shape)).offset, 1);
    return step && expr_is(step, 1);
}

// The two operands of an elementwise call, in the order of axes that spares them a copy.
struct pair {
    struct value *operands[2];
    int last_axis; // the operator's axis that is last here
};

static struct pair start_pair(struct library_call *c, const struct call *call) {
    struct builder *b = c->builder;
    struct value *x = to_signed(b, input(call, 0)), *y = to_signed(b, input(call, 1));
    if (!tuple_equal(x->shape, y->shape))
        refuse(b->context, "it broadcasts");
    checked_count(b, x->shape);
    int last = x->shape.rank - 1;
    int axis = has_channels_last(b, x) || has_channels_last(b, y) ? 1 : last;
    struct pair pair = {{x, y}, axis};
    for (size_t i = 0; i < 2; i++) {
        pair.operands[i] =
            axis == last ? pair.operands[i] : move_axis(b, pair.operands[i], axis, last);
        pass_input(c, pair.operands[i]);
    }
    return pair;
}

static void pass_multiplier(struct library_call *c, struct multiplier multiplier) {
    pass_number(c, multiplier.value);
    pass_number(c, multiplier.shift);
}

static struct value *finish_pair(struct library_call *c, const struct call *call, struct pair pair,
                                 struct multiplier multiplier, const char *function) {
    struct tuple shape = pair.operands[0]->shape;
    pass_output(c);
    pass_number(c, output_offset(call));
    pass_multiplier(c, multiplier);
    pass_number(c, signed_range(call).min);
    pass_number(c, signed_range(call).max);
    pass_size(c, shape_count(c->builder->context, shape));
    struct value *y = finish_call(c, function, shape, call->outputs.at[0]->dtype);
    int last = shape.rank - 1;
    return pair.last_axis == last ? y : move_axis(c->builder, y, last, pair.last_axis);
}

static struct value *call_add(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    struct addition addition = read_addition(call);
    struct library_call c = start_call(b);
    struct pair pair = start_pair(&c, call);
    for (size_t i = 0; i < 2; i++) {
        pass_number(&c, input_offset(call, i));
        pass_multiplier(&c, addition.terms[i]);
    }
    pass_number(&c, ADDITION_SHIFT);
    return finish_pair(&c, call, pair, addition.sum, "arm_elementwise_add_s8");
}

static struct value *call_multiply(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    struct multiplier multiplier = read_multiplication(call);
    struct library_call c = start_call(b);
    struct pair pair = start_pair(&c, call);
    pass_number(&c, input_offset(call, 0));
    pass_number(&c, input_offset(call, 1));
    return finish_pair(&c, call, pair, multiplier, "arm_elementwise_mul_s8");
}

static struct value *call_softmax(struct builder *b, const struct composite *composite) {
    const struct call *call = composite_first(composite);
    require_bytes(call, 1);
    if (!has_softmax_quantization(call))
        refuse(b->context, "its result should have the scale 1/256, and the least zero point");
    struct value *x = to_signed(b, input(call, 0));
    unsigned axes = softmax_axes(call);
    if (!(axes >> (x->shape.rank - 1) & 1))
        refuse(b->context, "it isn't along the last axis");
    const struct expr *length = count_over(b, x->shape, axes);
    if (length->high >= SOFTMAX_ROW_LIMIT)
        refuse(b->context, "the library is wrong for rows of %d or more", SOFTMAX_ROW_LIMIT);
    checked_count(b, x->shape);
    struct softmax_scaling scaling = read_softmax_scaling(call);
    struct library_call c = start_call(b);
    c.call.success = NULL;
    pass_input(&c, x);
    pass_size(&c, count_over(b, x->shape, ~axes));
    pass_size(&c, length);
    pass_multiplier(&c, scaling.multiplier);
    pass_number(&c, scaling.least_difference);
    pass_output(&c);
    return finish_call(&c, "arm_softmax_s8", x->shape, call->outputs.at[0]->dtype);
}

// A lowering refuses what it can't take, so it is its own condition.
static void try_lowering(struct builder *b, const struct composite *composite) {
    composite->pattern->lower(b, composite);
}

#define LOWERED_BY(function) .check = try_lowering, .lower = (function), .takes_quantized = true

static const struct pattern patterns[] = {
    {"convolution", {{"Conv"}}, LOWERED_BY(call_convolution)},
    {"fully_connected", {{"Gemm MatMul"}}, LOWERED_BY(call_dense)},
    {"average_pool", {{"AveragePool GlobalAveragePool"}}, LOWERED_BY(call_average_pool)},
    {"max_pool", {{"MaxPool GlobalMaxPool"}, {"Identity", true}}, LOWERED_BY(call_max_pool)},
    {"add", {{"Add"}}, LOWERED_BY(call_add)},
    {"multiply", {{"Mul"}}, LOWERED_BY(call_multiply)},
    {"softmax", {{"Softmax"}}, LOWERED_BY(call_softmax)},
};

// What stays with kiln rounds as the library does, so that one option gives a PC the same bits.
static void settle_options(struct context *context, struct options *options) {
    if (options->form != COMPILER_C_SOURCE)
        refuse(context, "--backend cmsis-nn writes C source, for you to link with the library\n"
                        "  name a core, as in --target cortex-m4, or use --emit c");
    if (options->rounding == ROUNDING_ONNX)
        refuse(context,
               "CMSIS-NN rounds as TFLite does\n  leave out --rounding onnx, or the back end");
    options->rounding = ROUNDING_TFLITE;
}

const struct backend cmsis_nn_backend = {.name = "cmsis-nn",
                                         .patterns = patterns,
                                         .pattern_count = COUNT_OF(patterns),
                                         .settle_options = settle_options};
