// Matrix products and convolutions of quantized tensors. Sums of integers are exact, in int32.
#include "server/compiler/operators/convolution.h"
#include "server/compiler/operators/quantization.h"

static struct value *summand(struct builder *b, struct quantized x) {
    bool is_float = dtype_is(x.values->dtype, CLASS_FLOAT);
    if (dtype_size(x.values->dtype) > 1)
        refuse(b->context, "it multiplies numbers of 8 bits, not %s", dtype_name(x.values->dtype));
    return centered(b, x.values, x.zero_point, is_float ? DTYPE_FLOAT : DTYPE_INT32);
}

// A vector has one entry for each row.
static struct value *per_row(struct builder *b, struct value *parameter) {
    parameter = scalar_if_single(b, parameter);
    return parameter && parameter->shape.rank == 1 ? unsqueeze(b, parameter, 1) : parameter;
}

// A scale must be the same for all the terms of a sum, to be taken out of it.
static struct value *factored_scale(struct builder *b, struct value *scale, int depth_from_back) {
    int axis = scale ? scale->shape.rank - depth_from_back : -1;
    if (axis >= 0 && !expr_is(scale->shape.at[axis], 1))
        refuse(b->context, "a scale varies along the axis that the product sums over");
    return scale ? cast(b, scale, DTYPE_FLOAT) : NULL;
}

static struct quantized left_matrix(struct builder *b, struct value *values, struct value *scale,
                                    struct value *zero_point) {
    return (struct quantized){values, factored_scale(b, per_row(b, scale), 1),
                              per_row(b, zero_point)};
}

static struct quantized right_matrix(struct builder *b, struct value *values, struct value *scale,
                                     struct value *zero_point) {
    return (struct quantized){values, factored_scale(b, scalar_if_single(b, scale), 2),
                              scalar_if_single(b, zero_point)};
}

static struct quantized product(struct builder *b, struct quantized x, struct quantized y) {
    struct value *left = summand(b, x), *sums = matmul(b, left, summand(b, y));
    return (struct quantized){sums, x.scale ? multiply(b, x.scale, y.scale) : NULL};
}

// To the scale at input `index`, and the zero point after it.
static struct value *requantize(struct builder *b, const struct call *call, struct quantized sums,
                                size_t index) {
    sums.scale = divide(b, sums.scale, scale_input(b, call, index));
    return quantize_steps(b, dequantize(b, sums), scalar_input(b, call, index + 1),
                          input(call, index + 1)->dtype);
}

static struct value *lower_integer_matmul(struct builder *b, struct call *call) {
    struct quantized x = left_matrix(b, input(call, 0), NULL, optional_input(call, 2));
    return product(b, x, right_matrix(b, input(call, 1), NULL, optional_input(call, 3))).values;
}

static struct value *lower_quantized_matmul(struct builder *b, struct call *call) {
    struct quantized x = left_matrix(b, input(call, 0), input(call, 1), input(call, 2));
    struct quantized y = right_matrix(b, input(call, 3), input(call, 4), input(call, 5));
    return requantize(b, call, product(b, x, y), 6);
}

// ONNX Runtime's optimizer may swap the two scales, so each just broadcasts to the product.
static struct value *lower_matmul_to_float(struct builder *b, struct call *call) {
    struct quantized x = left_matrix(b, input(call, 0), NULL, optional_input(call, 4));
    x.scale = cast(b, scalar_if_single(b, input(call, 2)), DTYPE_FLOAT);
    struct quantized y = right_matrix(b, input(call, 1), NULL, optional_input(call, 5));
    y.scale = cast(b, scalar_if_single(b, input(call, 3)), DTYPE_FLOAT);
    return scale_and_shift(b, dequantize(b, product(b, x, y)), NULL, optional_input(call, 6));
}

static struct value *lower_dynamic_matmul(struct builder *b, struct call *call) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    struct quantized x = quantize_dynamically(b, cast(b, input(call, 0), DTYPE_FLOAT));
    struct quantized y = right_matrix(b, input(call, 1), input(call, 2), optional_input(call, 3));
    return scale_and_shift(b, dequantize(b, product(b, x, y)), NULL, optional_input(call, 4));
}

static struct value *gemm_matrix(struct builder *b, const struct call *call, size_t index,
                                 const char *flag) {
    require_rank(call, input(call, index), 2, 2, index == 0 ? "A" : "B");
    return move_axis(b, input(call, index), 0, int_attribute(call, flag) != 0);
}

// The bias is in the unit of the sums, alpha included.
static struct value *lower_quantized_gemm(struct builder *b, struct call *call) {
    struct quantized x =
        left_matrix(b, gemm_matrix(b, call, 0, "transA"), input(call, 1), optional_input(call, 2));
    struct quantized y =
        right_matrix(b, gemm_matrix(b, call, 3, "transB"), input(call, 4), optional_input(call, 5));
    x.scale = times(b, x.scale, float_attribute(call, "alpha"));
    struct quantized sums = product(b, x, y);
    sums.values = scale_and_shift(b, sums.values, NULL, optional_input(call, 6));
    return optional_input(call, 7) ? requantize(b, call, sums, 7) : dequantize(b, sums);
}

// Input `index` is one number, or one for each filter, which then runs along `axis`.
static struct value *per_filter(struct builder *b, const struct call *call, size_t index,
                                const struct value *filters, int axis) {
    struct value *parameter = scalar_if_single(b, optional_input(call, index));
    require_rank(call, filters, 3, MAX_RANK, "the weight");
    if (!parameter || parameter->shape.rank == 0)
        return parameter;
    parameter = expect_shape(b, parameter, tuple_slice(filters->shape, 0, 1),
                             format(b->context, "input %zu", index));
    return along_axis(b, parameter, axis, filters->shape.rank);
}

// The padding is the input's zero point, which centring has made 0.
static struct value *convolve_integers(struct builder *b, const struct call *call, struct value *x,
                                       struct quantized filters, struct value *bias) {
    x = summand(b, (struct quantized){x, NULL, scalar_input(b, call, 2)});
    return convolution(b, call, x, summand(b, filters), bias);
}

static struct value *lower_integer_conv(struct builder *b, struct call *call) {
    struct quantized filters = {input(call, 1), NULL, per_filter(b, call, 3, input(call, 1), 0)};
    return convolve_integers(b, call, input(call, 0), filters, NULL);
}

static struct value *lower_quantized_conv(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *weight = input(call, 3);
    require_rank(call, x, 3, MAX_RANK, "the input");
    require_class(call, input(call, 4), CLASS_FLOAT);
    bool is_last = flag_attribute(call, "channels_last");
    struct quantized filters = {weight, NULL, per_filter(b, call, 5, weight, 0)}, sums = {0};
    sums.values = convolve_integers(b, call, is_last ? channels_first(b, x) : x, filters,
                                    optional_input(call, 8));
    sums.scale = multiply(b, scale_input(b, call, 1), per_filter(b, call, 4, weight, 1));
    struct value *y = requantize(b, call, sums, 6);
    return is_last ? channels_last(b, y) : y;
}

// A matrix of `shape` from rows of `row_bytes`, which hold their first numbers in the lowest bits.
static struct value *unpack(struct builder *b, struct value *packed, int64_t row_bytes,
                            struct tuple shape, int64_t bits) {
    if (packed->dtype != DTYPE_UINT8)
        refuse(b->context, "packed numbers should be uint8, not %s", dtype_name(packed->dtype));
    packed = reshape(b, packed, tuple_replace(shape, 1, size_of(b, row_bytes)));
    struct tuple index = shape_index(shape);
    struct value *bytes =
        view(b, packed, shape, tuple_replace(index, 1, expr_over(index.at[1], 8 / bits)));
    const struct expr *slot = expr_mod(expr_variable(0, shape.at[1]), size_of(b, 8 / bits));
    struct value *shifts = iota(b, tuple_slice(shape, 1, 2), expr_times(slot, bits));
    return binary(b, OP_AND, binary(b, OP_SHIFT_RIGHT, bytes, cast(b, shifts, DTYPE_UINT8)),
                  integer(b, DTYPE_UINT8, (1 << bits) - 1));
}

// From a value for each block of each row to one for each weight. Input 4 may say whose it is.
static struct value *per_weight(struct builder *b, const struct call *call, struct value *x,
                                struct tuple shape) {
    if (!optional_input(call, 4))
        return spread_blocks(b, x, shape, 1, int_attribute(call, "block_size"));
    struct value *blocks = expect_shape(b, input(call, 4), tuple_slice(shape, 1, 2), "g_idx");
    return gather(b, x, shape,
                  (struct value *[]){positions(b, shape, 0), cast(b, blocks, DTYPE_INT64)});
}

static struct value *block_zero_points(struct builder *b, const struct call *call,
                                       struct tuple blocks, int64_t bits) {
    struct value *given = optional_input(call, 3);
    if (!given)
        return broadcast(b, number(b, DTYPE_FLOAT, 1 << (bits - 1)), blocks);
    if (dtype_is(given->dtype, CLASS_FLOAT))
        return reshape(b, given, blocks);
    return unpack(b, given, (blocks.at[1]->constant * bits + 7) / 8, blocks, bits);
}

static struct value *lower_packed_matmul(struct builder *b, struct call *call) {
    int64_t bits = int_attribute(call, "bits"),
            block_size = bounded_attribute(call, "block_size", 1, INT32_MAX);
    if ((bits != 2 && bits != 4 && bits != 8) || block_size % 8 != 0)
        refuse(b->context, "it needs 2, 4 or 8 bits, and a block_size that is a multiple of 8");
    int64_t columns = bounded_attribute(call, "N", 1, INT32_MAX),
            depth = bounded_attribute(call, "K", 1, INT32_MAX);
    int64_t block_count = (depth + block_size - 1) / block_size;
    struct tuple shape = {2, {size_of(b, columns), size_of(b, depth)}};
    struct tuple blocks = tuple_replace(shape, 1, size_of(b, block_count));
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    struct value *codes =
        unpack(b, input(call, 1), block_count * block_size * bits / 8, shape, bits);
    struct value *zero_points = cast(b, block_zero_points(b, call, blocks, bits), x->dtype);
    struct value *weights =
        subtract(b, cast(b, codes, x->dtype), per_weight(b, call, zero_points, shape));
    weights = multiply(b, weights, per_weight(b, call, reshape(b, input(call, 2), blocks), shape));
    return scale_and_shift(b, matmul(b, x, move_axis(b, weights, 0, 1)), NULL,
                           optional_input(call, 5));
}

const struct definition quantized_product_operators[] = {
    {"ConvInteger", 10, 4, CONV_ATTRIBUTES, lower_integer_conv},
    {"MatMulInteger", 10, 4, "", lower_integer_matmul},
    {"QLinearConv", 10, 9, CONV_ATTRIBUTES, lower_quantized_conv},
    {"QLinearMatMul", 10, 8, "", lower_quantized_matmul, 0, KEEPS_TYPES},
    {0},
};

const struct definition microsoft_quantized_product_operators[] = {
    {"DynamicQuantizeMatMul", 1, 5, "", lower_dynamic_matmul},
    {"MatMulIntegerToFloat", 1, 7, "", lower_matmul_to_float},
    {"MatMulNBits", 1, 6, "K:i! N:i! accuracy_level:i=0 bits:i=4 block_size:i!",
     lower_packed_matmul},
    {"QGemm", 1, 9, "alpha:f=1 transA:i=0 transB:i=0", lower_quantized_gemm},
    {"QLinearConv", 1, 9, CONV_ATTRIBUTES " channels_last:i=0", lower_quantized_conv},
    {0},
};
