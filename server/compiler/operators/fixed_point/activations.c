// Functions of one element in fixed point: by rescaling, or by a table of all 256 results.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/quantization.h"
#include "server/compiler/primitives/evaluate.h"
#include "server/compiler/runtime/fixed_point.h"

#include <math.h>

enum { BYTE_VALUES = 256 };

// In float, as most of TFLite's activations have it.
static struct multiplier scale_ratio(const struct call *call, float factor, double largest) {
    return to_multiplier(call, operand_affine(call, 0).scale * factor / result_affine(call).scale,
                         largest);
}

double constant_operand(struct builder *b, const struct call *call, size_t index,
                        double if_omitted) {
    struct value *x = real_operand(b, call, index);
    if (!x)
        return if_omitted;
    if (!x->is_constant || shape_max_count(x->shape) == 0)
        refuse(b->context, "input %zu isn't a constant", index);
    return scalar_load(DTYPE_DOUBLE, constant_data(b->context, cast(b, x, DTYPE_DOUBLE)), 0).real;
}

static double clip_bound(struct builder *b, const struct call *call, const char *name, size_t index,
                         double none) {
    return constant_operand(b, call, index, float_attribute_or(call->node, name, none));
}

// An Identity with no activation folded into it is TFLite's QUANTIZE, which divides in double.
struct value *fixed_clip(struct builder *b, const struct call *call) {
    double low = clip_bound(b, call, "min", 1, is_operator(call, "Relu") ? 0 : -INFINITY);
    double high = clip_bound(b, call, "max", 2, INFINITY);
    bool is_plain = isinf(low) && isinf(high) && isinf(call->node->onnx->quantized->low);
    struct multiplier multiplier = is_plain ? exact_ratio(call, 0, operand_span(call, 0))
                                            : scale_ratio(call, 1, operand_span(call, 0));
    return finish_within(b, call, rescale(b, centered_operand(b, call, 0), multiplier),
                         clipped_range(call, low, high));
}

struct value *fixed_abs(struct builder *b, const struct call *call) {
    struct multiplier multiplier = scale_ratio(call, 1, operand_span(call, 0));
    struct value *x = unary(b, OP_ABS, centered_operand(b, call, 0));
    return finish_steps(b, call, rescale(b, x, multiplier));
}

static struct value *rectified(struct builder *b, const struct call *call, struct value *x,
                               struct value *if_negative) {
    struct value *otherwise = rescale(b, x, scale_ratio(call, 1, operand_span(call, 0)));
    return finish_steps(b, call, choose(b, less(b, x, zero(b, x->dtype)), if_negative, otherwise));
}

struct value *fixed_leaky_relu(struct builder *b, const struct call *call) {
    float alpha = (float)float_attribute(call, "alpha");
    struct multiplier multiplier = scale_ratio(call, fabsf(alpha), operand_span(call, 0));
    struct value *x = centered_operand(b, call, 0), *leak = rescale(b, x, multiplier);
    return rectified(b, call, x, alpha < 0 ? unary(b, OP_NEGATE, leak) : leak);
}

struct value *fixed_prelu(struct builder *b, const struct call *call) {
    require_bytes(call, 2);
    if (call->version < 7)
        refuse(b->context, "its slope doesn't broadcast as in NumPy");
    struct multiplier multiplier =
        scale_ratio(call, operand_affine(call, 1).scale, UINT8_MAX * UINT8_MAX);
    struct value *x = centered_operand(b, call, 0);
    return rectified(b, call, x,
                     rescale(b, multiply(b, x, centered_operand(b, call, 1)), multiplier));
}

struct value *look_up(struct builder *b, struct value *table, struct value *positions) {
    positions = cast(b, positions, DTYPE_INT64);
    return gather(b, table, positions->shape, &positions);
}

struct value *every_byte(struct builder *b, enum dtype dtype) {
    uint8_t *bytes = NEW_ARRAY(b->context, uint8_t, BYTE_VALUES);
    for (int i = 0; i < BYTE_VALUES; i++)
        bytes[i] = (uint8_t)i;
    return constant_tensor(b, dtype, (struct tuple){1, {size_of(b, BYTE_VALUES)}}, bytes);
}

struct value *tabulated(struct builder *b, const struct call *call, struct value *x,
                        struct value *steps) {
    struct value *table = finish_steps(b, call, steps);
    table = reshape(b, table, (struct tuple){1, {size_of(b, BYTE_VALUES)}});
    return broadcast(b, look_up(b, table, bitcast(b, x, DTYPE_UINT8)),
                     call->node->outputs.at[0]->shape);
}

// The one operand that isn't a single constant.
static size_t varying_operand(struct builder *b, const struct call *call) {
    size_t count = 0, index = 0;
    for (size_t i = 0; i < call->inputs.count; i++) {
        const struct value *x = call->inputs.at[i];
        if (x && (!x->is_constant || shape_max_count(x->shape) != 1)) {
            index = i;
            count++;
        }
    }
    if (count != 1 || dtype_info(input(call, index)->dtype)->bits != 8)
        refuse(b->context, "it isn't a function of one byte");
    return index;
}

struct value *fixed_table(struct builder *b, const struct call *call) {
    size_t index = varying_operand(b, call);
    struct value *x = input(call, index);
    operand_affine(call, index);
    struct call *all = with_operands(b, call, call->inputs.at, call->inputs.count);
    all->inputs.at[index] = every_byte(b, x->dtype);
    struct value *y = apply_to_reals(b, all);
    float scale = result_affine(call).scale;
    y = rounds_as_tflite(b->program) ? times(b, y, 1 / scale)
                                     : divide(b, y, number(b, DTYPE_FLOAT, scale));
    y = round_steps(b, clamp(b, y, -0x1p30, 0x1p30));
    return tabulated(b, call, x, cast(b, y, DTYPE_INT32));
}

static int32_t saturate_short(int64_t x) {
    return x < INT16_MIN ? INT16_MIN : x > INT16_MAX ? INT16_MAX : (int32_t)x;
}

// x times the multiplier's value, cut to 16 bits. The shift is left to the caller.
static int32_t times_short(int32_t x, struct multiplier multiplier) {
    int32_t value = saturate_short(((int64_t)multiplier.value + (1 << 15)) >> 16);
    return (x * value + (1 << 14)) >> 15;
}

static int32_t shift_right_rounding(int32_t x, int32_t count) {
    return kiln_rescale_twice_signed(x, INT32_MAX, -count);
}

// TFLite's kernel works in 16 bits. Its gate runs from -1 at an input of -3 to 1 at 3.
static int32_t hard_swish_steps(int32_t x, struct multiplier to_gate, struct multiplier to_result) {
    int32_t fine = x * (1 << 7), gate = fine;
    if (to_gate.shift > 0) {
        gate = saturate_short(gate * ((int64_t)1 << (to_gate.shift - 1)));
        gate = saturate_short(2 * (int64_t)times_short(gate, to_gate));
    } else {
        gate = shift_right_rounding(times_short(gate, to_gate), -to_gate.shift);
    }
    int32_t gated = ((gate + (1 << 15)) >> 1) * times_short(fine, to_result) / (1 << 15);
    return shift_right_rounding(gated, -to_result.shift);
}

struct value *fixed_hard_swish(struct builder *b, const struct call *call) {
    require_bytes(call, 1);
    struct affine x = operand_affine(call, 0);
    struct multiplier to_result = scale_ratio(call, 0x1p-7F, operand_span(call, 0));
    struct multiplier to_gate = to_multiplier(call, x.scale * 0x1p-7F / (3 * 0x1p-15F), 1);
    if (!rounds_as_tflite(b->program) || to_result.shift > 0)
        refuse(b->context, "TFLite's kernel doesn't apply");
    const struct value *bytes = every_byte(b, input(call, 0)->dtype);
    int32_t *steps = NEW_ARRAY(b->context, int32_t, BYTE_VALUES);
    for (size_t i = 0; i < BYTE_VALUES; i++) {
        int64_t stored = scalar_load(bytes->dtype, bytes->data, i).integer;
        steps[i] = hard_swish_steps((int32_t)stored - x.zero_point, to_gate, to_result);
    }
    return tabulated(b, call, input(call, 0), constant_vector(b, DTYPE_INT32, steps, BYTE_VALUES));
}
