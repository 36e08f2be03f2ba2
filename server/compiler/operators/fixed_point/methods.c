// Chooses the method by which a quantized operator is computed in fixed point.
#include "server/compiler/operators/fixed_point/fixed_point.h"

// Each method that lists an operator is tried in turn.
static const struct method {
    const char *types; // separated by spaces
    struct value *(*lower)(struct builder *b, const struct call *call);
} methods[] = {
    {"Conv", compact_convolution},
    {"Gemm MatMul", compact_dense},
    {"Conv ConvTranspose Gemm MatMul", fixed_product},
    {"Add Sub", fixed_addition},
    {"Mul", fixed_multiplication},
    {"Div", fixed_division},
    {"SquaredDifference", fixed_squared_difference},
    {"Pow", fixed_rsqrt},
    {"LpNormalization", fixed_l2_normalization},
    {"Concat Max Min ReduceMax ReduceMin Where", fixed_selection},
    {"Pad", fixed_pad},
    {"Resize", fixed_bilinear},
    {"AveragePool", fixed_average_pool},
    {"GlobalAveragePool", fixed_global_average},
    {"ReduceMean ReduceSum", fixed_reduction},
    {"Softmax", fixed_softmax},
    {"Clip Identity Relu", fixed_clip},
    {"Abs", fixed_abs},
    {"LeakyRelu", fixed_leaky_relu},
    {"PRelu", fixed_prelu},
    {"HardSwish", fixed_hard_swish},
    {"Acos Acosh Add Asin Asinh Atan Atanh Ceil Celu Cos Cosh Div Elu Erf Exp Floor Gelu "
     "HardSigmoid HardSwish Log Max Min Mish Mul Neg Pow PRelu Reciprocal Round Selu Shrink "
     "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Swish Tan Tanh ThresholdedRelu",
     fixed_table},
};

struct attempt {
    struct builder *builder;
    const struct call *call;
    const struct method *method;
    struct value *result;
};

static void try_method(void *argument) {
    struct attempt *attempt = argument;
    attempt->result = attempt->method->lower(attempt->builder, attempt->call);
}

bool uses_fixed_point(const struct program *program) {
    return program->options.target->is_bare_metal || rounds_as_tflite(program);
}

struct value *lower_in_fixed_point(struct builder *b, const struct call *call) {
    if (!uses_fixed_point(b->program))
        return NULL;
    struct attempt attempt = {b, call, methods};
    for (; !attempt.result && attempt.method < methods + COUNT_OF(methods); attempt.method++)
        if (has_word(attempt.method->types, call->node->onnx->type))
            context_catch_refusal(b->context, try_method, &attempt);
    if (!attempt.result && b->program->options.target->is_bare_metal &&
        call->node->onnx->quantized->output.scale)
        warn(b->context, "kiln has no integer form of it, so it computes in float");
    return attempt.result;
}
