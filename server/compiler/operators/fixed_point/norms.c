// Squares and inverse square roots in fixed point, which normalizations are made of.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"

#include <math.h>

extern const struct routine inverse_roots_routine;

// The bits of fraction that TFLite gives the terms of a difference, and an inverse root.
enum { DIFFERENCE_SHIFT = 7, ROOT_SHIFT = 20 };
// An L2 normalization's result counts in 2^-7.
enum { UNIT_SHIFT = 7 };

struct value *fixed_squared_difference(struct builder *b, const struct call *call) {
    struct addition addition = read_addition(call);
    struct value *terms[2];
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        terms[i] = rescale(b, times(b, centered_operand(b, call, i), 1 << DIFFERENCE_SHIFT),
                           addition.terms[i]);
    struct value *difference = subtract(b, terms[0], terms[1]);
    double common = 2 * (double)fmaxf(operand_affine(call, 0).scale, operand_affine(call, 1).scale);
    struct multiplier multiplier = to_multiplier(
        call, common * common / ldexp(result_affine(call).scale, 2 * DIFFERENCE_SHIFT),
        ldexp(UINT8_MAX * UINT8_MAX, 2 * DIFFERENCE_SHIFT));
    return finish_steps(b, call, rescale(b, multiply(b, difference, difference), multiplier));
}

// x * 2^shift / sqrt(squares), where both are int32.
static struct value *over_root(struct builder *b, struct value *x, struct value *squares,
                               int shift) {
    const struct tensor_type types[] = {{DTYPE_INT32, squares->shape},
                                        {DTYPE_INT32, squares->shape}};
    struct value *list = flatten(b, squares);
    struct values roots = call_routine(b, &inverse_roots_routine, &list, 1, types, COUNT_OF(types));
    return map_three(b, OP_RESCALE_TWICE, x, roots.at[0], plus(b, roots.at[1], shift));
}

struct value *fixed_rsqrt(struct builder *b, const struct call *call) {
    require_bytes(call, 1);
    if (!rounds_as_tflite(b->program) || shape_max_count(input(call, 1)->shape) != 1 ||
        constant_operand(b, call, 1, 0) != -0.5)
        refuse(b->context, "it isn't TFLite's inverse square root");
    struct affine x = operand_affine(call, 0);
    struct multiplier multiplier =
        to_multiplier(call, ldexp(1.0 / (sqrtf(x.scale) * result_affine(call).scale), -ROOT_SHIFT),
                      1 << ROOT_SHIFT);
    struct value *values =
        plus(b, cast(b, every_byte(b, input(call, 0)->dtype), DTYPE_INT32), -x.zero_point);
    struct value *steps =
        rescale(b, over_root(b, integer(b, DTYPE_INT32, 1), values, ROOT_SHIFT), multiplier);
    struct value *is_positive = less(b, zero(b, DTYPE_INT32), values);
    return tabulated(b, call, input(call, 0),
                     choose(b, is_positive, steps, integer(b, DTYPE_INT32, INT16_MAX)));
}

struct value *fixed_l2_normalization(struct builder *b, const struct call *call) {
    require_bytes(call, 1);
    struct tuple shape = input(call, 0)->shape;
    int axis = checked_axis(call, int_attribute(call, "axis"), shape.rank);
    if (!rounds_as_tflite(b->program) || int_attribute(call, "p") != 2 ||
        result_affine(call).scale != ldexpf(1, -UNIT_SHIFT) ||
        shape.at[axis]->high > INT32_MAX / (UINT8_MAX * UINT8_MAX))
        refuse(b->context, "it isn't TFLite's normalization");
    struct value *x = centered_operand(b, call, 0);
    struct value *squares = reduce(b, OP_ADD, multiply(b, x, x), 1U << axis, true);
    return finish_steps(b, call, over_root(b, centered_operand(b, call, 0), squares, UNIT_SHIFT));
}
