// The shared formulas, but for the activations.
#include "server/compiler/operators/formulas.h"

struct value *widened(struct builder *b, struct value *x) {
    bool is_narrow = x && dtype_is(x->dtype, CLASS_FLOAT) && !dtype_is_native(x->dtype);
    return is_narrow ? cast(b, x, DTYPE_FLOAT) : x;
}

struct value *as_real(struct builder *b, struct value *x) {
    return dtype_is(x->dtype, CLASS_INTEGER) ? cast(b, x, DTYPE_DOUBLE) : x;
}

struct value *reciprocal(struct builder *b, struct value *x) {
    return divide(b, number(b, x->dtype, 1), x);
}

struct value *power(struct builder *b, struct value *x, double exponent) {
    if (exponent == 1)
        return x;
    if (exponent == 2 || exponent == 3)
        return multiply(b, exponent == 2 ? x : multiply(b, x, x), x);
    if (exponent == 0.5)
        return unary(b, OP_SQRT, x);
    if (exponent == 0.75) {
        struct value *root = unary(b, OP_SQRT, x);
        return multiply(b, root, unary(b, OP_SQRT, root));
    }
    return binary(b, OP_POWER, x, number(b, x->dtype, exponent));
}

struct value *is_nan(struct builder *b, struct value *x) {
    return unary(b, OP_NOT, equal(b, x, x));
}

static struct tuple entries_at(struct tuple tuple, unsigned axes) {
    struct tuple entries = {0};
    for (int axis = 0; axis < tuple.rank; axis++)
        if (axes >> axis & 1)
            tuple_push(&entries, tuple.at[axis]);
    return entries;
}

const struct expr *count_over(struct builder *b, struct tuple shape, unsigned axes) {
    return shape_count(b->context, entries_at(shape, axes));
}

struct value *mean(struct builder *b, struct value *x, unsigned axes, bool keep_axes) {
    struct value *count = size_scalar(b, count_over(b, x->shape, axes));
    return divide(b, reduce(b, OP_ADD, x, axes, keep_axes), cast(b, count, x->dtype));
}

struct value *softmax(struct builder *b, struct value *x, unsigned axes) {
    struct value *powers = unary(b, OP_EXP, subtract(b, x, reduce(b, OP_MAXIMUM, x, axes, true)));
    return multiply(b, powers, reciprocal(b, reduce(b, OP_ADD, powers, axes, true)));
}

struct value *log_softmax(struct builder *b, struct value *x, unsigned axes) {
    struct value *shifted = subtract(b, x, reduce(b, OP_MAXIMUM, x, axes, true));
    struct value *sum = reduce(b, OP_ADD, unary(b, OP_EXP, shifted), axes, true);
    return subtract(b, shifted, unary(b, OP_LOG, sum));
}

struct value *positions_over(struct builder *b, struct tuple shape, unsigned axes) {
    return iota(
        b, shape,
        index_flatten(b->context, entries_at(shape_index(shape), axes), entries_at(shape, axes)));
}

struct value *extreme_position(struct builder *b, enum operation operation, struct value *x,
                               unsigned axes, bool takes_last) {
    bool is_float = dtype_is(x->dtype, CLASS_FLOAT);
    // Were it computed once for each pass, the two might round differently, and nothing match.
    if (is_float && !x->is_constant && x->producer)
        x = demand(b, x, DEMAND_STORED);
    struct value *matches = equal(b, x, reduce(b, operation, x, axes, true));
    if (is_float)
        matches = binary(b, OP_OR, matches, is_nan(b, x));
    // There are vectors of int32, but not of int64.
    enum dtype dtype = shape_max_count(x->shape) <= INT32_MAX ? DTYPE_INT32 : DTYPE_INT64;
    struct tuple shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = axes >> axis & 1 ? shape.at[axis] : size_of(b, 1);
    struct value *candidates =
        choose(b, matches, cast(b, positions_over(b, shape, axes), dtype),
               takes_last ? zero(b, dtype) : literal(b, dtype, scalar_highest(dtype)));
    return cast(b, reduce(b, takes_last ? OP_MAXIMUM : OP_MINIMUM, candidates, axes, true),
                DTYPE_INT64);
}

// Two passes: the mean of the squares less the square of the mean would cancel.
struct standardized standardize(struct builder *b, struct value *x, unsigned axes, double epsilon) {
    struct value *center = mean(b, x, axes, true), *deviations = subtract(b, x, center);
    struct value *variance = mean(b, power(b, deviations, 2), axes, true);
    struct value *inverse = reciprocal(b, unary(b, OP_SQRT, plus(b, variance, epsilon)));
    return (struct standardized){multiply(b, deviations, inverse), center, inverse};
}

struct standardized divide_by_rms(struct builder *b, struct value *x, unsigned axes,
                                  double epsilon) {
    struct value *square = mean(b, power(b, x, 2), axes, true);
    struct value *inverse = reciprocal(b, unary(b, OP_SQRT, plus(b, square, epsilon)));
    return (struct standardized){multiply(b, x, inverse),
                                 broadcast(b, zero(b, x->dtype), inverse->shape), inverse};
}

struct value *scale_and_shift(struct builder *b, struct value *x, struct value *scale,
                              struct value *bias) {
    if (scale)
        x = multiply(b, x, broadcast(b, cast(b, scale, x->dtype), x->shape));
    return bias ? add(b, x, broadcast(b, cast(b, bias, x->dtype), x->shape)) : x;
}
