// Operators whose results follow from shapes and positions: sizes, fills and patterns.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/indexing.h"

static int clamp_axis(int64_t axis, int rank) {
    return axis < -rank ? 0 : axis < 0 ? (int)axis + rank : axis < rank ? (int)axis : rank;
}

static struct value *lower_shape(struct builder *b, struct call *call) {
    struct tuple shape = input(call, 0)->shape;
    int64_t start = int_attribute_or(call->node, "start", 0);
    int64_t end = int_attribute_or(call->node, "end", shape.rank);
    return size_vector(
        b, tuple_slice(shape, clamp_axis(start, shape.rank), clamp_axis(end, shape.rank)));
}

static struct value *lower_size(struct builder *b, struct call *call) {
    return size_scalar(b, shape_count(b->context, input(call, 0)->shape));
}

static struct value *lower_constant_of_shape(struct builder *b, struct call *call) {
    struct value *fill = has_attribute(call, "value")
                             ? as_scalar(b, tensor_attribute(call, "value"))
                             : zero(b, DTYPE_FLOAT);
    return broadcast(b, fill, input_shape(call, 0));
}

// Each element's column minus its row, for the matrices in the last two axes.
static struct value *diagonal_numbers(struct builder *b, struct tuple shape) {
    struct tuple matrix = tuple_slice(shape, shape.rank - 2, shape.rank);
    struct tuple index = shape_index(matrix);
    return iota(b, matrix, expr_sub(index.at[1], index.at[0]));
}

static struct value *lower_eye_like(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_rank(call, x, 2, 2, "the input");
    enum dtype dtype =
        has_attribute(call, "dtype") ? dtype_from_onnx(int_attribute(call, "dtype")) : x->dtype;
    if (!dtype_is(dtype, CLASS_ANY))
        refuse(b->context, "its attribute 'dtype' names no type of numbers");
    struct value *k = integer(b, DTYPE_INT64, int_attribute(call, "k"));
    return cast(b, equal(b, diagonal_numbers(b, x->shape), k), dtype);
}

static struct value *lower_trilu(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *k = optional_input(call, 1);
    require_rank(call, x, 2, MAX_RANK, "the input");
    k = k ? as_scalar(b, k) : zero(b, DTYPE_INT64);
    struct value *diagonals = diagonal_numbers(b, x->shape);
    struct value *is_outside =
        int_attribute(call, "upper") ? less(b, diagonals, k) : less(b, k, diagonals);
    return choose(b, is_outside, zero(b, x->dtype), x);
}

static const struct expr *one_hot_depth(struct builder *b, struct call *call) {
    call->inputs.at[1] = cast(b, as_scalar(b, input(call, 1)), DTYPE_INT64);
    return input_shape(call, 1).at[0];
}

// An index out of range is no error here: it gives a row that is all off.
static struct value *lower_one_hot(struct builder *b, struct call *call) {
    struct value *values = reshape(b, input(call, 2), (struct tuple){1, {size_of(b, 2)}});
    struct value *indices = cast(b, input(call, 0), DTYPE_INT64);
    const struct expr *depth = one_hot_depth(b, call);
    int axis = checked_axis(call, int_attribute(call, "axis"), indices->shape.rank + 1);
    struct tuple shape = tuple_insert(indices->shape, axis, depth);
    indices = call->version < 11 ? indices : wrap_indices(b, indices, depth);
    struct value *is_on = equal(b, unsqueeze(b, indices, axis), positions(b, shape, axis));
    struct value *off = slice(b, values, 0, size_of(b, 0), size_of(b, 1));
    return choose(b, is_on, slice(b, values, 0, size_of(b, 1), size_of(b, 1)), off);
}

const struct definition generator_operators[] = {
    {"ConstantOfShape", 9, 1, "value:t", lower_constant_of_shape, 0, KEEPS_TYPES},
    {"EyeLike", 9, 1, "dtype:i k:i=0", lower_eye_like, 0, KEEPS_TYPES},
    {"OneHot", 9, 3, "axis:i=-1", lower_one_hot, 0, KEEPS_TYPES},
    {"OneHot", 11, 3, "axis:i=-1", lower_one_hot, 0, KEEPS_TYPES},
    {"Shape", 1, 1, "", lower_shape, 0, KEEPS_TYPES},
    {"Shape", 15, 1, "end:i start:i=0", lower_shape, 0, KEEPS_TYPES},
    {"Size", 1, 1, "", lower_size, 0, KEEPS_TYPES},
    {"Trilu", 14, 2, "upper:i=1", lower_trilu, 0, KEEPS_TYPES},
    {0},
};
