// Matrix products.
#include "server/compiler/operators/definition.h"

static struct value *lower_matmul(struct builder *b, struct call *call) {
    return matmul(b, input(call, 0), input(call, 1));
}

static struct value *gemm_operand(struct builder *b, const struct call *call, size_t index,
                                  const char *flag) {
    struct value *x = input(call, index);
    require_rank(call, x, 2, 2, index == 0 ? "A" : "B");
    return int_attribute(call, flag) ? move_axis(b, x, 0, 1) : x;
}

static struct value *scaled(struct builder *b, struct value *x, double scale) {
    bool is_exact = dtype_is(x->dtype, CLASS_FLOAT) || scale == 1;
    return is_exact ? times(b, x, scale)
                    : cast(b, times(b, cast(b, x, DTYPE_DOUBLE), scale), x->dtype);
}

static struct value *lower_gemm(struct builder *b, struct call *call) {
    struct value *left = gemm_operand(b, call, 0, "transA"),
                 *right = gemm_operand(b, call, 1, "transB");
    struct value *y = scaled(b, matmul(b, left, right), float_attribute(call, "alpha"));
    struct value *c = optional_input(call, 2);
    double beta = float_attribute(call, "beta");
    return c && beta != 0 ? add(b, y, broadcast(b, scaled(b, c, beta), y->shape)) : y;
}

#define GEMM "alpha:f=1 beta:f=1 transA:i=0 transB:i=0"

const struct definition linear_operators[] = {
    {"Gemm", 6, 3, GEMM " broadcast:i=0", lower_gemm},
    {"Gemm", 7, 3, GEMM, lower_gemm},
    {"MatMul", 1, 2, "", lower_matmul},
    {0},
};
