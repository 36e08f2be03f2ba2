// Softmax in fixed point. An element is at most 255 below the maximum, so exponentials are a table.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/formulas.h"
#include "server/compiler/runtime/fixed_point.h"

#include <math.h>

extern const struct routine fixed_softmax_routine;

enum { DIFFERENCES = 256, FRACTION_BITS = 30 };
// TFLite's sum has 12 bits before the point.
enum { MAX_TFLITE_ROW = 4095 };

static int32_t fraction(double real) {
    return (int32_t)llround(ldexp(real, 31));
}

static int32_t product(int32_t a, int32_t b) {
    return kiln_rescale_twice_signed(a, b, 0);
}

// From 26 bits of fraction to 31, with the roundings of gemmlowp, which TFLite uses. x is some
// quarters below a point in [-1/4, 0), where four terms of the series about -1/8 serve.
static int32_t exponential(int32_t x) {
    enum { QUARTER_BIT = 24, QUARTER = 1 << QUARTER_BIT };
    if (x == 0)
        return INT32_MAX;
    int32_t near = (x & (QUARTER - 1)) - QUARTER, quarters = near - x;
    int32_t r = near * 32 + fraction(0.125), square = product(r, r);
    int32_t higher = kiln_rescale_twice_signed(square, square, -2) + product(square, r);
    higher = product(higher, fraction(1.0 / 3)) + square;
    int32_t center = fraction(exp(-0.125));
    int32_t y = center + product(center, r + (higher + (higher >= 0 ? 1 : -1)) / 2);
    for (int bit = QUARTER_BIT; bit < 31; bit++)
        if (quarters >> bit & 1)
            y = product(y, fraction(exp(-ldexp(0.25, bit - QUARTER_BIT))));
    return y;
}

static struct value *tflite_table(struct builder *b, const struct call *call) {
    struct softmax_scaling scaling = read_softmax_scaling(call);
    int32_t *table = NEW_ARRAY(b->context, int32_t, DIFFERENCES);
    for (int32_t i = 0; i < DIFFERENCES && -i >= scaling.least_difference; i++)
        table[i] = exponential(product((int32_t)(-i * ((int64_t)1 << scaling.multiplier.shift)),
                                       scaling.multiplier.value));
    return constant_vector(b, DTYPE_INT32, table, DIFFERENCES);
}

static struct value *tflite_softmax(struct builder *b, const struct call *call) {
    struct value *x = to_signed(b, input(call, 0));
    int last = x->shape.rank - 1;
    int axis = checked_axis(call, int_attribute(call, "axis"), last + 1);
    x = call->version < 13 ? x : move_axis(b, x, axis, last);
    int first = call->version < 13 ? axis : last;
    struct tensor_type rows = {DTYPE_INT8,
                               {2,
                                {shape_count(b->context, tuple_slice(x->shape, 0, first)),
                                 shape_count(b->context, tuple_slice(x->shape, first, last + 1))}}};
    struct value *inputs[] = {reshape(b, x, rows.shape), tflite_table(b, call)};
    struct value *y = call_routine(b, &fixed_softmax_routine, inputs, 2, &rows, 1).at[0];
    y = move_axis(b, reshape(b, y, x->shape), last, call->version < 13 ? last : axis);
    return from_signed(b, y, call->node->outputs.at[0]->dtype);
}

static struct value *exact_softmax(struct builder *b, const struct call *call, unsigned axes) {
    double scale = operand_affine(call, 0).scale;
    int32_t *table = NEW_ARRAY(b->context, int32_t, DIFFERENCES);
    for (int i = 0; i < DIFFERENCES; i++)
        table[i] = (int32_t)lround(ldexp(exp(-scale * i), FRACTION_BITS));
    struct value *x = input(call, 0);
    struct value *differences = subtract(b, reduce(b, OP_MAXIMUM, x, axes, true), x);
    differences = bitcast(b, differences, DTYPE_UINT8);
    // Looked up twice, so that nothing wider than a byte is stored for each element.
    struct value *powers[2];
    for (size_t i = 0; i < COUNT_OF(powers); i++)
        powers[i] =
            cast(b, look_up(b, constant_vector(b, DTYPE_INT32, table, DIFFERENCES), differences),
                 DTYPE_INT64);
    struct value *sums = reduce(b, OP_ADD, powers[0], axes, true);
    struct value *shares = divide(b, times(b, powers[1], 1 << FRACTION_BITS), sums);
    struct multiplier multiplier = to_multiplier(
        call, ldexp(1.0 / result_affine(call).scale, -FRACTION_BITS), 1 << FRACTION_BITS);
    return finish_steps(b, call, rescale(b, cast(b, shares, DTYPE_INT32), multiplier));
}

struct value *fixed_softmax(struct builder *b, const struct call *call) {
    require_bytes(call, 1);
    unsigned axes = softmax_axes(call);
    bool is_tflites = rounds_as_tflite(b->program) && has_softmax_quantization(call) &&
                      count_over(b, input(call, 0)->shape, axes)->high <= MAX_TFLITE_ROW;
    return is_tflites ? tflite_softmax(b, call) : exact_softmax(b, call, axes);
}
