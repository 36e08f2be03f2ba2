// Quantizes and dequantizes tensors.
#include "server/compiler/operators/quantization.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/primitives/conversion.h"

#include <math.h>

struct value *scalar_if_single(struct builder *b, struct value *x) {
    return x && shape_is_single(x->shape) ? as_scalar(b, x) : x;
}

struct value *scalar_input(struct builder *b, const struct call *call, size_t index) {
    struct value *x = scalar_if_single(b, optional_input(call, index));
    if (x && x->shape.rank > 0)
        refuse(b->context, "input %zu should be one number for the whole tensor", index);
    return x;
}

struct value *scale_input(struct builder *b, const struct call *call, size_t index) {
    require_class(call, input(call, index), CLASS_FLOAT);
    return cast(b, scalar_input(b, call, index), DTYPE_FLOAT);
}

struct value *spread_blocks(struct builder *b, struct value *x, struct tuple shape, int axis,
                            int64_t block_size) {
    if (block_size < 1 || block_size > INT32_MAX)
        refuse(b->context, "a block can't have %" PRId64 " elements", block_size);
    x = expect_shape(b, x, tuple_replace(shape, axis, expr_over_up(shape.at[axis], block_size)),
                     "a parameter of the blocks");
    struct tuple source = shape_index(shape);
    return view(b, x, shape, tuple_replace(source, axis, expr_over(source.at[axis], block_size)));
}

struct value *centered(struct builder *b, struct value *x, struct value *zero_point,
                       enum dtype dtype) {
    if (zero_point && zero_point->dtype != x->dtype)
        refuse(b->context, "a tensor of %s has a zero point of %s", dtype_name(x->dtype),
               dtype_name(zero_point->dtype));
    x = cast(b, x, dtype);
    return zero_point ? subtract(b, x, broadcast(b, cast(b, zero_point, dtype), x->shape)) : x;
}

struct value *dequantize(struct builder *b, struct quantized x) {
    return scale_and_shift(b, centered(b, x.values, x.zero_point, DTYPE_FLOAT), x.scale, NULL);
}

struct value *round_steps(struct builder *b, struct value *steps) {
    if (!rounds_as_tflite(b->program))
        return unary(b, OP_ROUND, steps);
    // With a whole half, the number just below a half would be rounded up.
    double almost_half = steps->dtype == DTYPE_FLOAT ? nextafterf(0.5F, 0) : nextafter(0.5, 0);
    struct value *size = unary(b, OP_FLOOR, plus(b, unary(b, OP_ABS, steps), almost_half));
    return choose(b, less(b, steps, zero(b, steps->dtype)), unary(b, OP_NEGATE, size), size);
}

struct value *quantize_steps(struct builder *b, struct value *steps, struct value *zero_point,
                             enum dtype dtype) {
    if (dtype_is(dtype, CLASS_FLOAT))
        return cast(b, scale_and_shift(b, steps, NULL, zero_point), dtype);
    if (!dtype_is(dtype, CLASS_INTEGER) || dtype_size(dtype) > 4)
        refuse(b->context, "it can't quantize to %s", dtype_name(dtype));
    // A float can't hold the limits of 32 bits.
    steps = round_steps(b, dtype_size(dtype) == 4 ? cast(b, steps, DTYPE_DOUBLE) : steps);
    double low = (double)scalar_lowest(dtype).integer, high = (double)scalar_highest(dtype).integer;
    if (steps->dtype != DTYPE_FLOAT)
        return cast(b, clamp(b, scale_and_shift(b, steps, NULL, zero_point), low, high), dtype);
    // Added to this, a small integer is the float's low bits, which spares a conversion.
    const double pivot = 0x1.8p23;
    struct value *shift =
        plus(b, zero_point ? cast(b, zero_point, DTYPE_FLOAT) : zero(b, DTYPE_FLOAT), pivot);
    steps = clamp(b, scale_and_shift(b, steps, NULL, shift), low + pivot, high + pivot);
    return cast(b, bitcast(b, steps, DTYPE_INT32), dtype);
}

struct quantized quantize_dynamically(struct builder *b, struct value *x) {
    unsigned axes = axis_range(0, x->shape.rank);
    struct value *origin = zero(b, x->dtype);
    struct value *low = minimum(b, origin, reduce(b, OP_MINIMUM, x, axes, false));
    struct value *high = maximum(b, origin, reduce(b, OP_MAXIMUM, x, axes, false));
    struct value *scale = divide(b, subtract(b, high, low), number(b, x->dtype, UINT8_MAX));
    scale = choose(b, equal(b, high, low), number(b, x->dtype, 1), scale);
    struct value *zero_point =
        quantize_steps(b, unary(b, OP_NEGATE, divide(b, low, scale)), NULL, DTYPE_UINT8);
    struct value *values = quantize_steps(b, divide(b, x, scale), zero_point, DTYPE_UINT8);
    return (struct quantized){values, scale, zero_point};
}

static enum dtype type_attribute(const struct call *call, const char *name, enum dtype fallback) {
    int64_t number = int_attribute_or(call->node, name, 0);
    enum dtype dtype = number ? dtype_from_onnx(number) : fallback;
    if (!dtype_is(dtype, CLASS_NUMBER))
        refuse(call->builder->context, "its %s is %s, which isn't a type of number", name,
               dtype_name(dtype));
    return dtype;
}

// Makes a scale or a zero point broadcast: it is for the tensor, for an axis or for blocks.
static struct value *spread(struct builder *b, const struct call *call, struct value *parameter) {
    if (!parameter || shape_is_single(parameter->shape))
        return scalar_if_single(b, parameter);
    struct tuple shape = input(call, 0)->shape;
    int axis = checked_axis(call, int_attribute(call, "axis"), shape.rank);
    if (flag_attribute(call, "block_size"))
        return spread_blocks(b, parameter, shape, axis, int_attribute(call, "block_size"));
    parameter = expect_shape(b, parameter, tuple_slice(shape, axis, axis + 1),
                             "a scale or zero point along an axis");
    return along_axis(b, parameter, axis, shape.rank);
}

// From opset 23 on, the scale's type or an attribute says how precise the division is.
static enum dtype division_type(const struct call *call) {
    enum dtype scale = input(call, 1)->dtype;
    bool decides = call->version >= 23 && (scale == DTYPE_FLOAT16 || scale == DTYPE_BFLOAT16);
    return type_attribute(call, "precision", decides ? scale : DTYPE_FLOAT);
}

static struct value *rounded_to(struct builder *b, struct value *x, enum dtype dtype) {
    return as_real(b, widened(b, cast(b, x, dtype)));
}

static struct value *lower_quantize(struct builder *b, struct call *call) {
    struct value *zero_point = spread(b, call, optional_input(call, 2));
    enum dtype dtype =
        type_attribute(call, "output_dtype", zero_point ? zero_point->dtype : DTYPE_UINT8);
    if (zero_point && zero_point->dtype != dtype)
        refuse(b->context, "its output_dtype is %s, but its zero point is %s", dtype_name(dtype),
               dtype_name(zero_point->dtype));
    enum dtype precision = division_type(call);
    struct value *scale = spread(b, call, rounded_to(b, input(call, 1), precision));
    struct value *steps =
        rounded_to(b, divide(b, rounded_to(b, input(call, 0), precision), scale), precision);
    if (dtype_is(dtype, CLASS_FLOAT) && !int_attribute_or(call->node, "saturate", 1))
        return convert(b, scale_and_shift(b, steps, NULL, zero_point), dtype,
                       (struct narrowing){.saturates = false});
    return quantize_steps(b, steps, zero_point, dtype);
}

static struct value *lower_dequantize(struct builder *b, struct call *call) {
    struct value *scale = input(call, 1);
    require_class(call, scale, CLASS_FLOAT);
    struct quantized x = {input(call, 0), spread(b, call, widened(b, scale)),
                          spread(b, call, optional_input(call, 2))};
    return cast(b, dequantize(b, x), type_attribute(call, "output_dtype", scale->dtype));
}

static struct value *lower_dynamic_quantize(struct builder *b, struct call *call) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    struct quantized y = quantize_dynamically(b, input(call, 0));
    set_output(call, 1, y.scale);
    set_output(call, 2, y.zero_point);
    return y.values;
}

#define QUANTIZE(more) 3, "axis:i=1" more, lower_quantize, 0, KEEPS_TYPES
#define DEQUANTIZE(more) 3, "axis:i=1" more, lower_dequantize, 0, KEEPS_TYPES

const struct definition quantization_operators[] = {
    {"DequantizeLinear", 10, DEQUANTIZE("")},
    {"DequantizeLinear", 21, DEQUANTIZE(" block_size:i=0")},
    {"DequantizeLinear", 23, DEQUANTIZE(" block_size:i=0 output_dtype:i=0")},
    {"DynamicQuantizeLinear", 11, 1, "", lower_dynamic_quantize},
    {"QuantizeLinear", 10, QUANTIZE("")},
    {"QuantizeLinear", 19, QUANTIZE(" saturate:i=1")},
    {"QuantizeLinear", 21, QUANTIZE(" block_size:i=0 output_dtype:i=0 saturate:i=1")},
    {"QuantizeLinear", 23, QUANTIZE(" block_size:i=0 output_dtype:i=0 precision:i=0 saturate:i=1")},
    {0},
};

const struct definition microsoft_quantization_operators[] = {
    {"DequantizeLinear", 1, DEQUANTIZE("")},
    {"QuantizeLinear", 1, QUANTIZE("")},
    {0},
};
