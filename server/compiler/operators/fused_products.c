// The products and convolutions into which ONNX Runtime's optimizer folds their neighbors.
#include "server/compiler/operators/convolution.h"
#include "server/compiler/operators/formulas.h"
#include "server/compiler/operators/linear.h"

// With its batch transposed, an operand has the rows of its matrices on axis 0.
static struct value *matmul_operand(struct builder *b, const struct call *call, size_t index,
                                    const char *batch_flag, const char *flag) {
    struct value *x = input(call, index);
    int last = x->shape.rank - 1;
    if (int_attribute(call, batch_flag)) {
        require_rank(call, x, 3, MAX_RANK, "an operand with a transposed batch");
        x = move_axis(b, x, 0, last - 1);
    }
    return int_attribute(call, flag) && last > 0 ? move_axis(b, x, last, last - 1) : x;
}

static struct value *lower_fused_matmul(struct builder *b, struct call *call) {
    struct value *left = matmul_operand(b, call, 0, "transBatchA", "transA");
    require_class(call, left, CLASS_FLOAT);
    struct value *y = matmul(b, left, matmul_operand(b, call, 1, "transBatchB", "transB"));
    return times(b, y, float_attribute(call, "alpha"));
}

static struct value *lower_fused_gemm(struct builder *b, struct call *call) {
    struct value *y = gemm(b, call);
    require_class(call, y, CLASS_FLOAT);
    if (!has_attribute(call, "activation"))
        return y;
    struct activation activation = activation_named(b, string_attribute(call, "activation"));
    if (has_attribute(call, "activation_alpha"))
        activation.alpha = float_attribute(call, "activation_alpha");
    if (has_attribute(call, "activation_beta"))
        activation.beta = float_attribute(call, "activation_beta");
    return activate(b, y, activation);
}

static struct value *activate_convolution(struct builder *b, const struct call *call,
                                          struct value *y) {
    const char *name = string_attribute(call, "activation");
    struct floats given = floats_attribute(call, "activation_params");
    bool clips = string_equal(name, "Clip");
    struct activation activation =
        clips ? (struct activation){.parameter_count = 2} : activation_named(b, name);
    if (given.count < (size_t)activation.parameter_count)
        refuse(b->context, "activation_params has %zu entries, but needs %d", given.count,
               activation.parameter_count);
    activation.alpha = given.count > 0 ? given.at[0] : 0;
    activation.beta = given.count > 1 ? given.at[1] : 0;
    return clips ? clamp(b, y, activation.alpha, activation.beta) : activate(b, y, activation);
}

static struct value *lower_fused_conv(struct builder *b, struct call *call) {
    struct value *y = convolution(b, call, input(call, 0), input(call, 1), optional_input(call, 2));
    require_class(call, y, CLASS_FLOAT);
    if (optional_input(call, 3))
        y = add(b, y, expect_shape(b, input(call, 3), y->shape, "Z"));
    return has_attribute(call, "activation") ? activate_convolution(b, call, y) : y;
}

const struct definition fused_product_operators[] = {
    {"FusedConv", 1, 4, CONV_ATTRIBUTES " activation:s activation_params:F", lower_fused_conv},
    {"FusedGemm", 1, 3,
     GEMM_ATTRIBUTES " activation:s activation_alpha:f activation_beta:f activation_gamma:f",
     lower_fused_gemm},
    {"FusedMatMul", 1, 2, "alpha:f=1 transA:i=0 transB:i=0 transBatchA:i=0 transBatchB:i=0",
     lower_fused_matmul},
    {0},
};
