// Matrix products.
#include "server/compiler/operators/linear.h"

static struct value *lower_matmul(struct builder *b, struct call *call) {
    return matmul(b, input(call, 0), input(call, 1));
}

static struct value *gemm_operand(struct builder *b, const struct call *call, size_t index,
                                  const char *flag) {
    struct value *x = input(call, index);
    bool has_any_rank = index == 0 && call->version >= 29;
    require_rank(call, x, has_any_rank ? 1 : 2, has_any_rank ? MAX_RANK : 2,
                 index == 0 ? "A" : "B");
    int last = x->shape.rank - 1;
    return int_attribute(call, flag) && last > 0 ? move_axis(b, x, last - 1, last) : x;
}

struct value *gemm_product(struct builder *b, const struct call *call) {
    struct value *left = gemm_operand(b, call, 0, "transA");
    return matmul(b, left, gemm_operand(b, call, 1, "transB"));
}

struct value *gemm(struct builder *b, const struct call *call) {
    struct value *y = gemm_product(b, call);
    struct value *c = optional_input(call, 2);
    double alpha = float_attribute(call, "alpha"), beta = c ? float_attribute(call, "beta") : 0;
    if (c && c->dtype != y->dtype)
        refuse(b->context, "C is %s, but A is %s", dtype_name(c->dtype), dtype_name(y->dtype));
    // Integers are truncated once, after the sum.
    bool is_exact = dtype_is(y->dtype, CLASS_FLOAT) || (alpha == 1 && (beta == 0 || beta == 1));
    enum dtype dtype = is_exact ? y->dtype : DTYPE_DOUBLE;
    y = times(b, cast(b, y, dtype), alpha);
    if (beta != 0)
        y = add(b, y, broadcast(b, times(b, cast(b, c, dtype), beta), y->shape));
    return cast(b, y, input(call, 0)->dtype);
}

static struct value *lower_gemm(struct builder *b, struct call *call) {
    return gemm(b, call);
}

// x[groups], where a negative group is out of range.
static struct value *of_groups(struct builder *b, struct value *x, struct value *groups) {
    struct tuple shape = tuple_join(groups->shape, tuple_remove(x->shape, 0));
    struct value *indices[MAX_RANK] = {cast(b, groups, DTYPE_INT64)};
    for (int axis = 1; axis < x->shape.rank; axis++) {
        indices[0] = unsqueeze(b, indices[0], indices[0]->shape.rank);
        indices[axis] = positions(b, shape, groups->shape.rank + axis - 1);
    }
    return gather(b, x, shape, indices);
}

// The gather fuses into the sum, so no token gets a copy of its groups' weights.
static struct value *lower_grouped_matmul(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *weights = input(call, 1), *groups = input(call, 2);
    require_class(call, x, CLASS_FLOAT);
    require_class(call, groups, CLASS_SIGNED);
    require_rank(call, x, 2, 2, "the input");
    require_rank(call, weights, 3, 3, "weights");
    require_rank(call, groups, 2, 2, "group_indices");
    int inner = int_attribute(call, "transB") ? 2 : 1;
    weights =
        expect_shape(b, weights, tuple_replace(weights->shape, inner, x->shape.at[1]), "weights");
    groups =
        expect_shape(b, groups, tuple_replace(groups->shape, 0, x->shape.at[0]), "group_indices");
    struct value *rows = unsqueeze(b, unsqueeze(b, x, 1), inner == 1 ? 3 : 2);
    struct value *y = reduce(b, OP_ADD, multiply(b, rows, of_groups(b, weights, groups)),
                             1U << (1 + inner), false);
    if (!optional_input(call, 3))
        return y;
    struct value *bias =
        expect_shape(b, input(call, 3), tuple_remove(weights->shape, inner), "the bias");
    return add(b, y, of_groups(b, bias, groups));
}

const struct definition linear_operators[] = {
    {"Gemm", 6, 3, GEMM_ATTRIBUTES " broadcast:i=0", lower_gemm},
    {"Gemm", 7, 3, GEMM_ATTRIBUTES, lower_gemm},
    {"Gemm", 29, 3, GEMM_ATTRIBUTES, lower_gemm},
    {"GroupedMatMul", 29, 4, "transB:i=0", lower_grouped_matmul},
    {"MatMul", 1, 2, "", lower_matmul},
    {0},
};
