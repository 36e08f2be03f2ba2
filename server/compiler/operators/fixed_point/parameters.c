// Turns scales into multipliers and shifts.
#include "server/compiler/operators/fixed_point/parameters.h"

#include "server/compiler/operators/quantization.h"
#include "server/compiler/primitives/evaluate.h"

#include <math.h>

enum { SOFTMAX_FRACTION_BITS = 26, SOFTMAX_LARGEST_DIFFERENCE = 31 };

// What an int32 holds with room for a zero point.
enum { MAX_STEPS = INT32_MAX - UINT16_MAX };

// A bias whose scale is this close to that of the sums is in their unit.
static const double bias_tolerance = 1e-5;

static const struct quantized_operator *quantized_form(const struct call *call) {
    if (!call->node->onnx->quantized)
        refuse(call->builder->context, "it isn't quantized");
    return call->node->onnx->quantized;
}

// One element serves for every position. A null constant is 0.
static double element_at(const struct call *call, struct value *constant, size_t position) {
    if (!constant)
        return 0;
    union scalar element =
        scalar_load(constant->dtype, constant_data(call->builder->context, constant),
                    shape_max_count(constant->shape) > 1 ? position : 0);
    return dtype_is(constant->dtype, CLASS_FLOAT) ? element.real : (double)element.integer;
}

static struct multiplier split(double real) {
    int shift;
    int64_t value = llround(ldexp(frexp(real, &shift), 31));
    if (value > INT32_MAX || value < -INT32_MAX) {
        value /= 2;
        shift++;
    }
    return shift < -31 ? (struct multiplier){0} : (struct multiplier){(int32_t)value, shift};
}

struct multiplier to_multiplier(const struct call *call, double real, double largest) {
    if (fabs(real) < 0x1p29) {
        struct multiplier multiplier = split(real);
        if (multiplier.shift <= 0 || !rounds_as_tflite(call->builder->program) ||
            ldexp(largest, multiplier.shift) <= MAX_STEPS)
            return multiplier;
    }
    refuse(call->builder->context, "its scales are too far apart for fixed point");
}

double operand_span(const struct call *call, size_t index) {
    return ldexp(1, dtype_info(input(call, index)->dtype)->bits) - 1;
}

static struct affine read_affine(const struct call *call, struct quantizer quantizer, bool fits,
                                 const char *what) {
    if (!quantizer.scale || quantizer.axis >= 0 || !fits)
        refuse(call->builder->context, "%s isn't quantized with one scale", what);
    return (struct affine){(float)element_at(call, quantizer.scale, 0),
                           (int32_t)element_at(call, quantizer.zero_point, 0)};
}

struct affine operand_affine(const struct call *call, size_t index) {
    return read_affine(call, quantized_form(call)->inputs[index],
                       dtype_size(input(call, index)->dtype) <= 2,
                       format(call->builder->context, "input %zu", index));
}

static enum dtype result_type(const struct call *call) {
    return call->node->outputs.at[0]->dtype;
}

struct affine result_affine(const struct call *call) {
    bool fits = dtype_size(result_type(call)) <= 2 ||
                (result_type(call) == DTYPE_INT32 && rounds_as_tflite(call->builder->program));
    return read_affine(call, quantized_form(call)->output, fits, "its result");
}

struct multiplier exact_ratio(const struct call *call, size_t index, double largest) {
    return to_multiplier(
        call, (double)operand_affine(call, index).scale / result_affine(call).scale, largest);
}

void require_bytes(const struct call *call, size_t count) {
    for (size_t i = 0; i <= count; i++) {
        enum dtype dtype = i < count ? input(call, i)->dtype : result_type(call);
        if (dtype != DTYPE_INT8 && dtype != DTYPE_UINT8)
            refuse(call->builder->context, "it has a tensor of %s, not of int8 or uint8",
                   dtype_name(dtype));
        if (i < count && !quantized_form(call)->inputs[i].scale)
            refuse(call->builder->context, "input %zu isn't quantized", i);
    }
}

static int64_t stored_bound(const struct call *call, double real) {
    struct affine y = result_affine(call);
    float steps = (float)real / y.scale;
    steps = rounds_as_tflite(call->builder->program) ? roundf(steps) : rintf(steps);
    return (int64_t)fmin(
        fmax((double)steps + y.zero_point, (double)scalar_lowest(result_type(call)).integer),
        (double)scalar_highest(result_type(call)).integer);
}

struct range clipped_range(const struct call *call, double low, double high) {
    const struct quantized_operator *quantized = quantized_form(call);
    return (struct range){stored_bound(call, fmin(fmax(low, quantized->low), quantized->high)),
                          stored_bound(call, fmin(fmax(high, quantized->low), quantized->high))};
}

struct range result_range(const struct call *call) {
    return clipped_range(call, -INFINITY, INFINITY);
}

bool has_zero_point(const struct call *call, size_t index, int64_t zero_point) {
    struct value *given = quantized_form(call)->inputs[index].zero_point;
    for (int64_t i = 0; i < (given ? shape_max_count(given->shape) : 1); i++)
        if (element_at(call, given, (size_t)i) != (double)zero_point)
            return false;
    return true;
}

// The axis of the weights that becomes the result's channels.
static int channel_axis(const struct call *call) {
    struct context *context = call->builder->context;
    if (is_operator(call, "ConvTranspose")) {
        if (int_attribute(call, "group") != 1)
            refuse(context, "it has groups");
        return 1;
    }
    if (is_operator(call, "Gemm") &&
        (float_attribute(call, "alpha") != 1 || float_attribute(call, "beta") != 1))
        refuse(context, "its alpha or beta isn't 1");
    if (input(call, 1)->shape.rank < 2)
        refuse(context, "its weights are a vector");
    bool is_first =
        is_operator(call, "Conv") || (is_operator(call, "Gemm") && int_attribute(call, "transB"));
    return is_first ? 0 : input(call, 1)->shape.rank - 1;
}

static int32_t bias_at(const struct call *call, size_t channel, double unit) {
    struct value *bias = optional_input(call, 2);
    if (!bias)
        return 0;
    struct quantizer quantizer = quantized_form(call)->inputs[2];
    double steps =
        element_at(call, bias, channel) - element_at(call, quantizer.zero_point, channel);
    double scale = quantizer.scale ? element_at(call, quantizer.scale, channel) : 1;
    if (steps != 0 && fabs(scale - unit) > bias_tolerance * unit)
        steps *= scale / unit;
    if (!(fabs(steps) <= INT32_MAX))
        refuse(call->builder->context, "its bias doesn't fit 32 bits at the scale of its sums");
    if (fabs(steps - round(steps)) * unit > result_affine(call).scale / 2)
        refuse(call->builder->context, "its bias is too fine for the scale of its sums");
    return (int32_t)lround(steps);
}

static void check_bias(const struct call *call, int64_t channels) {
    const struct value *bias = optional_input(call, 2);
    int64_t count = bias ? shape_max_count(bias->shape) : 1;
    bool is_row =
        count == 1 || (count == channels && bias->shape.at[bias->shape.rank - 1]->high == count);
    if (bias && (!bias->is_constant || !is_row))
        refuse(call->builder->context, "its bias isn't a constant for each channel");
}

// `axis` is that of the channels in the weights.
static double largest_sum(const struct call *call, int axis) {
    struct tuple depth = input(call, 1)->shape;
    depth = is_operator(call, "MatMul") ? tuple_slice(depth, axis - 1, axis)
                                        : tuple_remove(depth, axis);
    return (double)shape_max_count(depth) * UINT8_MAX * UINT8_MAX;
}

struct weighting read_weighting(const struct call *call) {
    struct context *context = call->builder->context;
    require_bytes(call, 2);
    struct quantizer weights = quantized_form(call)->inputs[1];
    int axis = channel_axis(call);
    if (weights.axis >= 0 && weights.axis != axis)
        refuse(context, "the scales of its weights vary along an axis that it sums over");
    const struct expr *channels = input(call, 1)->shape.at[axis];
    bool is_uniform = weights.axis < 0 && !optional_input(call, 2);
    size_t count = is_uniform && !expr_is_constant(channels) ? 1 : (size_t)channels->high;
    check_bias(call, channels->low);
    struct weighting weighting = {
        count, weights.axis < 0 ? 1 : count, NEW_ARRAY(context, int32_t, count),
        NEW_ARRAY(context, int32_t, count), NEW_ARRAY(context, int32_t, count)};
    struct affine x = operand_affine(call, 0), y = result_affine(call);

    bool is_precise =
        weights.axis >= 0 || (is_convolution(call) && result_type(call) == DTYPE_INT8);
    for (size_t i = 0; i < count; i++) {
        double unit = x.scale * element_at(call, weights.scale, i);
        weighting.bias[i] = bias_at(call, i, unit);
        struct multiplier multiplier =
            to_multiplier(call, (is_precise ? unit : (float)unit) / (double)y.scale,
                          largest_sum(call, axis) + fabs((double)weighting.bias[i]));
        weighting.multipliers[i] = multiplier.value;
        weighting.shifts[i] = multiplier.shift;
    }
    return weighting;
}

struct addition read_addition(const struct call *call) {
    require_bytes(call, 2);
    float first = operand_affine(call, 0).scale, second = operand_affine(call, 1).scale;
    double common = 2 * (double)fmaxf(first, second);
    double ratio = common / ldexp(result_affine(call).scale, ADDITION_SHIFT);
    // The terms would be coarser than the result's steps. TFLite aborts there.
    if (ratio >= 1)
        refuse(call->builder->context, "its scales are too far apart for fixed point");
    return (struct addition){{split(first / common), split(second / common)}, split(ratio)};
}

struct multiplier read_multiplication(const struct call *call) {
    require_bytes(call, 2);
    float unit = operand_affine(call, 0).scale * operand_affine(call, 1).scale;
    return to_multiplier(call, unit / result_affine(call).scale, UINT8_MAX * UINT8_MAX);
}

bool keeps_quantization(const struct call *call) {
    struct affine x = operand_affine(call, 0), y = result_affine(call);
    return x.scale == y.scale && x.zero_point == y.zero_point &&
           input(call, 0)->dtype == result_type(call);
}

bool has_softmax_quantization(const struct call *call) {
    struct affine y = result_affine(call);
    struct range range = result_range(call);
    return y.scale == 1.0F / 256 && y.zero_point == scalar_lowest(result_type(call)).integer &&
           range.max - range.min == UINT8_MAX &&
           ldexp(operand_affine(call, 0).scale, SOFTMAX_FRACTION_BITS) > 1;
}

struct softmax_scaling read_softmax_scaling(const struct call *call) {
    struct multiplier multiplier =
        split(fmin(ldexp(operand_affine(call, 0).scale, SOFTMAX_FRACTION_BITS), INT32_MAX));
    return (struct softmax_scaling){
        multiplier, -((SOFTMAX_LARGEST_DIFFERENCE << SOFTMAX_FRACTION_BITS) >> multiplier.shift)};
}
