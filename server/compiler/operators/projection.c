// Products with a matrix of weights, for layers that come in a float and a quantized form.
#include "server/compiler/operators/projection.h"

static void require_integer_factor(struct builder *b, const struct value *x) {
    if (x->dtype != DTYPE_INT8 && x->dtype != DTYPE_UINT8)
        refuse(b->context, "it multiplies integers of 8 bits, not %s", dtype_name(x->dtype));
}

static struct value *per_column(struct builder *b, struct value *parameter,
                                const struct value *matrix) {
    parameter = scalar_if_single(b, parameter);
    if (!parameter || parameter->shape.rank == 0)
        return parameter;
    return expect_shape(b, parameter, tuple_slice(matrix->shape, 1, 2),
                        "a scale or zero point for each column");
}

struct quantized quantized_weights(struct builder *b, const struct call *call,
                                   struct quantized weights) {
    require_integer_factor(b, weights.values);
    require_class(call, weights.scale, CLASS_FLOAT);
    weights.scale = cast(b, per_column(b, weights.scale, weights.values), DTYPE_FLOAT);
    weights.zero_point = per_column(b, weights.zero_point, weights.values);
    return weights;
}

static struct value *columns_of(struct builder *b, struct value *x, const struct expr *start,
                                const struct expr *count) {
    return x && x->shape.rank > 0 ? slice(b, x, x->shape.rank - 1, start, count) : x;
}

struct quantized weight_columns(struct builder *b, struct quantized weights,
                                const struct expr *start, const struct expr *count) {
    weights.values = columns_of(b, weights.values, start, count);
    weights.scale = columns_of(b, weights.scale, start, count);
    weights.zero_point = columns_of(b, weights.zero_point, start, count);
    return weights;
}

struct value *apply_weights(struct builder *b, struct quantized x, struct quantized weights) {
    if (!weights.scale)
        return matmul(b, x.values, weights.values);
    if (!x.scale)
        x = quantize_dynamically(b, x.values);
    require_integer_factor(b, x.values);
    struct value *left = centered(b, x.values, x.zero_point, DTYPE_INT32);
    struct value *sums =
        matmul(b, left, centered(b, weights.values, weights.zero_point, DTYPE_INT32));
    return dequantize(b, (struct quantized){sums, multiply(b, x.scale, weights.scale)});
}
