// Lowers the operators that the pass `quantize` has given integer operands, by way of float.
//
// Each computes its result in steps of the output's scale, which are then rounded once. That holds
// the default, too: to dequantize, run the operator's own definition and divide.
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/linear.h"
#include "server/compiler/operators/quantization.h"

#include <math.h>

// So many products of two differences of bytes always fit in an int32.
enum { MAX_INTEGER_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

static struct value *spread_along(struct builder *b, struct value *parameter, int axis, int rank) {
    return parameter && axis >= 0 ? along_axis(b, parameter, axis, rank)
                                  : scalar_if_single(b, parameter);
}

struct quantized quantized_input(struct builder *b, const struct call *call, size_t index) {
    struct value *x = optional_input(call, index);
    if (!x)
        return (struct quantized){0};
    struct quantizer quantizer = call->node->onnx->quantized->inputs[index];
    return (struct quantized){x, spread_along(b, quantizer.scale, quantizer.axis, x->shape.rank),
                              spread_along(b, quantizer.zero_point, quantizer.axis, x->shape.rank)};
}

static struct value *in_steps(struct builder *b, const struct call *call, struct value *x) {
    struct value *scale = call->node->onnx->quantized->output.scale;
    return scale ? divide(b, x, scalar_if_single(b, scale)) : x;
}

struct value *real_operand(struct builder *b, const struct call *call, size_t index) {
    struct quantized x = quantized_input(b, call, index);
    return x.scale ? dequantize(b, x) : x.values;
}

struct call *with_operands(struct builder *b, const struct call *call,
                           struct value *const *operands, size_t count) {
    struct call *other = duplicate(b->context, call, 1, sizeof *call);
    other->inputs =
        (struct values){duplicate(b->context, operands, count, sizeof *operands), count, count};
    return other;
}

struct value *apply_definition(struct builder *b, struct call *call) {
    return call->node->onnx->definition->lower(b, call);
}

bool is_operator(const struct call *call, const char *type) {
    return string_equal(call->node->onnx->type, type);
}

struct value *apply_to_reals(struct builder *b, const struct call *call) {
    struct values reals = {0};
    for (size_t i = 0; i < call->inputs.count; i++)
        push(b->context, &reals, real_operand(b, call, i));
    return apply_definition(b, with_operands(b, call, reals.at, reals.count));
}

static struct value *by_dequantizing(struct builder *b, const struct call *call) {
    struct value *y = apply_to_reals(b, call);
    if (is_operator(call, "MatMul"))
        y = scale_and_shift(b, y, NULL, real_operand(b, call, 2));
    return in_steps(b, call, y);
}

static bool is_bytes(struct quantized x) {
    return x.scale && dtype_size(x.values->dtype) == 1;
}

bool is_convolution(const struct call *call) {
    return is_operator(call, "Conv") || is_operator(call, "ConvTranspose");
}

// The axis of the second operand that becomes the result's channels or columns, or -1.
static int column_axis(const struct call *call) {
    if (is_operator(call, "ConvTranspose"))
        return int_attribute(call, "group") == 1 ? 1 : -1;
    if (is_operator(call, "Conv") || (is_operator(call, "Gemm") && int_attribute(call, "transB")))
        return 0;
    return input(call, 1)->shape.rank > 1 ? input(call, 1)->shape.rank - 1 : -1;
}

// Whether the scales can be taken out of the sums, and those fit in integers.
static bool sums_integers(const struct call *call) {
    const struct quantizer *quantizers = call->node->onnx->quantized->inputs;
    struct tuple depth = input(call, 1)->shape;
    int columns = column_axis(call);
    if (columns >= 0)
        depth = columns == 0 || is_convolution(call) ? tuple_remove(depth, columns)
                                                     : tuple_slice(depth, columns - 1, columns);
    return quantizers[0].axis < 0 && (quantizers[1].axis < 0 || quantizers[1].axis == columns) &&
           shape_max_count(depth) <= MAX_INTEGER_DEPTH;
}

static struct value *by_integer_sums(struct builder *b, const struct call *call) {
    struct quantized x = quantized_input(b, call, 0), w = quantized_input(b, call, 1);
    if (!is_bytes(x) || !is_bytes(w) || !sums_integers(call))
        return by_dequantizing(b, call);
    struct value *factors[] = {centered(b, x.values, x.zero_point, DTYPE_INT32),
                               centered(b, w.values, w.zero_point, DTYPE_INT32)};
    struct call *product = with_operands(b, call, factors, COUNT_OF(factors));
    bool is_gemm = is_operator(call, "Gemm");
    struct value *sums = is_gemm ? gemm_product(b, product) : apply_definition(b, product);
    int rank = sums->shape.rank, axis = is_convolution(call) ? 1 : rank - 1;
    struct value *scale = multiply(b, x.scale, along_axis(b, w.scale, axis, rank));
    struct value *bias = real_operand(b, call, 2);
    if (is_gemm) {
        scale = times(b, scale, float_attribute(call, "alpha"));
        bias = bias ? times(b, bias, float_attribute(call, "beta")) : NULL;
    } else if (bias) {
        bias = along_axis(b, bias, axis, rank);
    }
    return scale_and_shift(b, cast(b, sums, DTYPE_FLOAT), in_steps(b, call, scale),
                           bias ? in_steps(b, call, bias) : NULL);
}

// An operand in steps of the output. The division is left to the scale, where it folds.
static struct value *operand_in_steps(struct builder *b, const struct call *call, size_t index) {
    struct quantized x = quantized_input(b, call, index);
    if (!x.scale)
        return in_steps(b, call, x.values);
    x.scale = in_steps(b, call, x.scale);
    return dequantize(b, x);
}

static struct value *by_scaling_operands(struct builder *b, const struct call *call) {
    struct value *operands[] = {operand_in_steps(b, call, 0), is_operator(call, "Mul")
                                                                  ? real_operand(b, call, 1)
                                                                  : operand_in_steps(b, call, 1)};
    return apply_definition(b, with_operands(b, call, operands, COUNT_OF(operands)));
}

// A mean is taken of the integers, which a window can read in place.
static struct value *by_scaling_result(struct builder *b, const struct call *call) {
    struct quantized x = quantized_input(b, call, 0);
    if (!x.scale || x.scale->shape.rank > 0)
        return by_dequantizing(b, call);
    struct call *mean = with_operands(b, call, call->inputs.at, call->inputs.count);
    mean->inputs.at[0] = centered(b, x.values, x.zero_point, DTYPE_FLOAT);
    return in_steps(b, call, multiply(b, apply_definition(b, mean), x.scale));
}

static const struct method {
    const char *type;
    struct value *(*steps)(struct builder *b, const struct call *call);
} methods[] = {
    {"Add", by_scaling_operands},      {"AveragePool", by_scaling_result},
    {"Conv", by_integer_sums},         {"ConvTranspose", by_integer_sums},
    {"Gemm", by_integer_sums},         {"GlobalAveragePool", by_scaling_result},
    {"MatMul", by_integer_sums},       {"Mul", by_scaling_operands},
    {"ReduceMean", by_scaling_result}, {"Sub", by_scaling_operands},
};

static struct value *limited(struct builder *b, const struct call *call, enum operation operation,
                             struct value *steps, double bound) {
    struct value *limit = number(b, DTYPE_FLOAT, bound);
    return binary(b, operation, bound == 0 ? limit : in_steps(b, call, limit), steps);
}

struct value *lower_quantized(struct builder *b, struct call *call) {
    struct value *fixed = lower_in_fixed_point(b, call);
    if (fixed)
        return fixed;
    const struct quantized_operator *quantized = call->node->onnx->quantized;
    struct value *(*method)(struct builder *, const struct call *) = by_dequantizing;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        method = is_operator(call, methods[i].type) ? methods[i].steps : method;
    struct value *steps = method(b, call);
    if (!quantized->output.scale)
        return steps;
    steps =
        quantized->low == -INFINITY ? steps : limited(b, call, OP_MAXIMUM, steps, quantized->low);
    steps =
        quantized->high == INFINITY ? steps : limited(b, call, OP_MINIMUM, steps, quantized->high);
    return quantize_steps(b, steps, scalar_if_single(b, quantized->output.zero_point),
                          call->node->outputs.at[0]->dtype);
}
