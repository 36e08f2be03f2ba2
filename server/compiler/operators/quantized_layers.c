// The layers that ONNX Runtime's quantizer writes: each dequantizes, computes and quantizes.
#include "server/compiler/operators/pooling.h"
#include "server/compiler/operators/quantization.h"

// Input `index`, by the scale and the zero point that follow it.
static struct value *real_input(struct builder *b, const struct call *call, size_t index) {
    return dequantize(b, (struct quantized){input(call, index), scale_input(b, call, index + 1),
                                            scalar_input(b, call, index + 2)});
}

// By the scale at input `index` and the zero point after it, or else to the type of input 0.
static struct value *quantized_output(struct builder *b, const struct call *call, struct value *y,
                                      size_t index) {
    struct value *zero_point = scalar_input(b, call, index + 1);
    return quantize_steps(b, divide(b, y, scale_input(b, call, index)), zero_point,
                          (zero_point ? zero_point : input(call, 0))->dtype);
}

static struct value *lower_binary(struct builder *b, struct call *call) {
    struct value *x = real_input(b, call, 0), *y = real_input(b, call, 3);
    return quantized_output(b, call, binary(b, (enum operation)call->variant, x, y), 6);
}

static struct value *lower_activation(struct builder *b, struct call *call) {
    struct activation activation = {
        .kind = (enum activation_kind)call->variant,
        .alpha = float_attribute_or(call->node, "alpha", 0),
    };
    return quantized_output(b, call, activate(b, real_input(b, call, 0), activation), 3);
}

static struct value *lower_softmax(struct builder *b, struct call *call) {
    struct value *x = real_input(b, call, 0);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank);
    unsigned axes = axis_range(axis, int_attribute(call, "opset") < 13 ? x->shape.rank : axis + 1);
    return quantized_output(b, call, softmax(b, x, axes), 3);
}

static struct value *lower_pool(struct builder *b, struct call *call) {
    struct value *x = real_input(b, call, 0);
    require_rank(call, x, 3, MAX_RANK, "the input");
    bool is_last = int_attribute(call, "channels_last"), is_global = call->variant;
    x = is_last ? channels_first(b, x) : x;
    struct value *y = (is_global ? global_average_pool : average_pool)(b, call, x);
    return quantized_output(b, call, is_last ? channels_last(b, y) : y, 3);
}

static struct value *lower_concat(struct builder *b, struct call *call) {
    require_class(call, input(call, 1), CLASS_INTEGER);
    int axis = checked_axis(call, int_attribute(call, "axis"), input(call, 2)->shape.rank);
    struct values parts = {0};
    for (size_t i = 2; i < call->inputs.count; i += 3) {
        struct value *part = quantized_output(b, call, real_input(b, call, i), 0);
        push(b->context, &parts, part);
    }
    return concat(b, parts.at, parts.count, axis);
}

static struct value *lower_where(struct builder *b, struct call *call) {
    require_class(call, input(call, 8), CLASS_INTEGER);
    struct value *then = real_input(b, call, 1), *otherwise = real_input(b, call, 4);
    return quantized_output(b, call, choose(b, input(call, 0), then, otherwise), 7);
}

const struct definition microsoft_quantized_layer_operators[] = {
    {"QLinearAdd", 1, 8, "", lower_binary, OP_ADD},
    {"QLinearAveragePool", 1, 5, AVERAGE_POOL_ATTRIBUTES " channels_last:i=0", lower_pool, false},
    {"QLinearConcat", 1, VARIADIC, "axis:i!", lower_concat},
    {"QLinearGlobalAveragePool", 1, 5, "channels_last:i=0", lower_pool, true},
    {"QLinearLeakyRelu", 1, 5, "alpha:f=0.01", lower_activation, ACTIVATION_LEAKY_RELU},
    {"QLinearMul", 1, 8, "", lower_binary, OP_MULTIPLY},
    {"QLinearSigmoid", 1, 5, "", lower_activation, ACTIVATION_SIGMOID},
    {"QLinearSoftmax", 1, 5, "axis:i=-1 opset:i!", lower_softmax},
    {"QLinearWhere", 1, 9, "", lower_where},
    {0},
};
