// Products, sums and means in fixed point, and the steps that all methods end with.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/linear.h"
#include "server/compiler/operators/pooling.h"
#include "server/compiler/operators/quantization.h"

#include <math.h>

// A mean or a quotient of bytes is kept with this many bits of fraction, until it is rescaled.
enum { QUOTIENT_BITS = 20, MAX_QUOTIENT = UINT8_MAX << QUOTIENT_BITS };
// The sum of so many differences of bytes fits an int32.
enum { MAX_SUMMED = INT32_MAX / UINT8_MAX };

// A number that follows from scales or zero points. Only C source may spell it out.
static struct value *parameter(struct builder *b, enum dtype dtype, int64_t number) {
    struct value *value = integer(b, dtype, number);
    value->is_literal = b->program->options.form == COMPILER_C_SOURCE;
    return value;
}

static struct value *parameters(struct builder *b, const int32_t *numbers, size_t count, int axis,
                                int rank) {
    return count == 1 ? parameter(b, DTYPE_INT32, numbers[0])
                      : along_axis(b, constant_vector(b, DTYPE_INT32, numbers, count), axis, rank);
}

struct value *centered_operand(struct builder *b, const struct call *call, size_t index) {
    struct quantized x = quantized_input(b, call, index);
    if (call->node->onnx->quantized->inputs[index].axis < 0)
        x.zero_point = parameter(b, x.values->dtype, operand_affine(call, index).zero_point);
    return centered(b, x.values, x.zero_point, DTYPE_INT32);
}

static enum operation rescaling(const struct builder *b) {
    return rounds_as_tflite(b->program) ? OP_RESCALE_TWICE : OP_RESCALE_ONCE;
}

struct value *rescale(struct builder *b, struct value *x, struct multiplier multiplier) {
    struct value *value = parameter(b, DTYPE_INT32, multiplier.value);
    return map_three(b, rescaling(b), x, value, parameter(b, DTYPE_INT32, multiplier.shift));
}

static struct value *narrow(struct builder *b, const struct call *call, struct value *y,
                            struct range range) {
    y = maximum(b, parameter(b, DTYPE_INT32, range.min), y);
    y = minimum(b, parameter(b, DTYPE_INT32, range.max), y);
    return cast(b, y, call->node->outputs.at[0]->dtype);
}

struct value *finish_within(struct builder *b, const struct call *call, struct value *steps,
                            struct range range) {
    struct value *zero_point = parameter(b, DTYPE_INT32, result_affine(call).zero_point);
    return narrow(b, call, add(b, steps, zero_point), range);
}

struct value *finish_steps(struct builder *b, const struct call *call, struct value *steps) {
    return finish_within(b, call, steps, result_range(call));
}

struct value *fixed_product(struct builder *b, const struct call *call) {
    struct weighting weighting = read_weighting(call);
    struct value *factors[] = {centered_operand(b, call, 0), centered_operand(b, call, 1)};
    struct call *product = with_operands(b, call, factors, COUNT_OF(factors));
    bool is_gemm = is_operator(call, "Gemm");
    struct value *sums = is_gemm ? gemm_product(b, product) : apply_definition(b, product);
    int rank = sums->shape.rank, axis = is_gemm || is_operator(call, "MatMul") ? rank - 1 : 1;
    if (optional_input(call, 2))
        sums = add(b, sums, parameters(b, weighting.bias, weighting.channels, axis, rank));
    struct value *multipliers =
        parameters(b, weighting.multipliers, weighting.scale_count, axis, rank);
    struct value *shifts = parameters(b, weighting.shifts, weighting.scale_count, axis, rank);
    return finish_steps(b, call, map_three(b, rescaling(b), sums, multipliers, shifts));
}

struct value *fixed_addition(struct builder *b, const struct call *call) {
    struct addition addition = read_addition(call);
    struct value *terms[2];
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        terms[i] = rescale(b, times(b, centered_operand(b, call, i), 1 << ADDITION_SHIFT),
                           addition.terms[i]);
    struct value *sum = apply_definition(b, with_operands(b, call, terms, COUNT_OF(terms)));
    return finish_steps(b, call, rescale(b, sum, addition.sum));
}

struct value *fixed_multiplication(struct builder *b, const struct call *call) {
    struct multiplier multiplier = read_multiplication(call);
    struct value *factors[] = {centered_operand(b, call, 0), centered_operand(b, call, 1)};
    struct value *product = apply_definition(b, with_operands(b, call, factors, COUNT_OF(factors)));
    return finish_steps(b, call, rescale(b, product, multiplier));
}

// A divisor of 0 counts as a tiny one, so that the result saturates.
struct value *fixed_division(struct builder *b, const struct call *call) {
    require_bytes(call, 2);
    if (call->version < 7)
        refuse(b->context, "it doesn't broadcast as in NumPy");
    double ratio = (double)operand_affine(call, 0).scale / operand_affine(call, 1).scale /
                   result_affine(call).scale;
    struct multiplier multiplier = to_multiplier(call, ldexp(ratio, -QUOTIENT_BITS), MAX_QUOTIENT);
    struct value *x = times(b, centered_operand(b, call, 0), 1 << QUOTIENT_BITS),
                 *y = centered_operand(b, call, 1);
    struct value *steps = rescale(b, divide(b, x, y), multiplier);
    return finish_steps(b, call, choose(b, equal(b, y, zero(b, DTYPE_INT32)), x, steps));
}

static void require_short_sums(struct builder *b, const struct call *call, int64_t count) {
    require_bytes(call, 1);
    if (count > MAX_SUMMED)
        refuse(b->context, "its sums may not fit 32 bits");
}

static struct value *exact_mean(struct builder *b, const struct call *call, struct value *sums,
                                struct value *counts) {
    sums = times(b, cast(b, sums, DTYPE_INT64), 1 << QUOTIENT_BITS);
    struct value *means = cast(b, divide(b, sums, counts), DTYPE_INT32);
    double ratio = operand_affine(call, 0).scale / ldexp(result_affine(call).scale, QUOTIENT_BITS);
    return finish_steps(b, call, rescale(b, means, to_multiplier(call, ratio, MAX_QUOTIENT)));
}

// TFLite's MEAN divides the multiplier, after shifting it as far left as the count allows.
static struct value *mean_of_sums(struct builder *b, const struct call *call, struct value *sums,
                                  const struct expr *count) {
    if (!rounds_as_tflite(b->program) || !expr_is_constant(count) || count->constant == 0)
        return exact_mean(b, call, sums, size_scalar(b, count));
    struct multiplier multiplier = exact_ratio(call, 0, 2 * UINT8_MAX); // a sum over 2^shift
    int shift = ilogb((double)count->constant);
    shift = shift < 31 + multiplier.shift ? shift : 31 + multiplier.shift;
    multiplier.value = (int32_t)(((int64_t)multiplier.value << shift) / count->constant);
    multiplier.shift -= shift;
    return finish_steps(b, call, rescale(b, sums, multiplier));
}

struct value *finish_average(struct builder *b, const struct call *call, struct value *sums,
                             struct value *counts) {
    counts = cast(b, counts, DTYPE_INT32);
    struct value *half = divide(b, counts, integer(b, DTYPE_INT32, 2));
    half = choose(b, less(b, zero(b, DTYPE_INT32), sums), half, unary(b, OP_NEGATE, half));
    return narrow(b, call, divide(b, add(b, sums, half), counts), result_range(call));
}

// TFLite's pools average the stored numbers as they are.
static bool pools_stored_numbers(const struct builder *b, const struct call *call) {
    return rounds_as_tflite(b->program) && keeps_quantization(call);
}

struct value *fixed_average_pool(struct builder *b, const struct call *call) {
    struct value *x = input(call, 0);
    struct geometry geometry = pool_geometry(b, call, x);
    require_short_sums(b, call, shape_max_count(geometry.window.taps));
    struct value *counts = pool_counts(b, call, x, &geometry);
    if (!pools_stored_numbers(b, call) || averages_padding(call, &geometry))
        return exact_mean(b, call, pool(b, OP_ADD, centered_operand(b, call, 0), &geometry),
                          counts);
    return finish_average(b, call, pool(b, OP_ADD, cast(b, x, DTYPE_INT32), &geometry), counts);
}

struct value *fixed_global_average(struct builder *b, const struct call *call) {
    struct value *x = input(call, 0);
    const struct expr *count = shape_count(b->context, spatial_shape(call, x));
    require_short_sums(b, call, count->high);
    unsigned axes = axis_range(2, x->shape.rank);
    if (!pools_stored_numbers(b, call))
        return mean_of_sums(b, call, reduce(b, OP_ADD, centered_operand(b, call, 0), axes, true),
                            count);
    struct value *sums = reduce(b, OP_ADD, cast(b, x, DTYPE_INT32), axes, true);
    return finish_average(b, call, sums, size_scalar(b, count));
}

struct value *fixed_reduction(struct builder *b, const struct call *call) {
    unsigned axes = reduced_axes(call);
    const struct expr *count = count_over(b, input(call, 0)->shape, axes);
    require_short_sums(b, call, count->high);
    struct value *sums =
        reduce(b, OP_ADD, centered_operand(b, call, 0), axes, int_attribute(call, "keepdims") != 0);
    if (is_operator(call, "ReduceMean"))
        return mean_of_sums(b, call, sums, count);
    return finish_steps(b, call,
                        rescale(b, sums, exact_ratio(call, 0, (double)count->high * UINT8_MAX)));
}
