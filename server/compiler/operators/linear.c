// Matrix products.
#include "server/compiler/operators/linear.h"

static struct value *lower_matmul(struct builder *b, struct call *call) {
    return matmul(b, input(call, 0), input(call, 1));
}

static struct value *gemm_operand(struct builder *b, const struct call *call, size_t index,
                                  const char *flag) {
    struct value *x = input(call, index);
    require_rank(call, x, 2, 2, index == 0 ? "A" : "B");
    return int_attribute(call, flag) ? move_axis(b, x, 0, 1) : x;
}

struct value *gemm(struct builder *b, const struct call *call) {
    struct value *left = gemm_operand(b, call, 0, "transA");
    struct value *y = matmul(b, left, gemm_operand(b, call, 1, "transB"));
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
    return cast(b, y, left->dtype);
}

static struct value *lower_gemm(struct builder *b, struct call *call) {
    return gemm(b, call);
}

const struct definition linear_operators[] = {
    {"Gemm", 6, 3, GEMM_ATTRIBUTES " broadcast:i=0", lower_gemm},
    {"Gemm", 7, 3, GEMM_ATTRIBUTES, lower_gemm},
    {"MatMul", 1, 2, "", lower_matmul},
    {0},
};
