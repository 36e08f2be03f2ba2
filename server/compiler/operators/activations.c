// Activation functions.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/formulas.h"

#include <strings.h>

static struct value *is_negative(struct builder *b, struct value *x) {
    return less(b, x, number(b, x->dtype, 0));
}

static struct value *relu(struct builder *b, struct value *x) {
    return maximum(b, number(b, x->dtype, 0), x);
}

// Of x times `slope`.
static struct value *steep_sigmoid(struct builder *b, struct value *x, double slope) {
    return reciprocal(b, plus(b, unary(b, OP_EXP, times(b, x, -slope)), 1));
}

struct value *sigmoid(struct builder *b, struct value *x) {
    return steep_sigmoid(b, x, 1);
}

static struct value *gelu(struct builder *b, struct value *x) {
    const double root_of_half = 0.70710678118654752;
    return multiply(b, times(b, x, 0.5), plus(b, unary(b, OP_ERF, times(b, x, root_of_half)), 1));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and doesn't cancel.
static struct value *gelu_by_tanh(struct builder *b, struct value *x) {
    const double slope = 1.5957691216057308; // 2 sqrt(2 / pi)
    struct value *cubic = multiply(b, x, plus(b, times(b, power(b, x, 2), 0.044715), 1));
    return multiply(b, x, steep_sigmoid(b, cubic, slope));
}

// With t = tanh(u / 2), expm1(u) is 2t / (1 - t). Below 0 that is accurate, and it has vector code.
static struct value *elu(struct builder *b, struct value *x, double alpha) {
    struct value *t = unary(b, OP_TANH, times(b, x, 0.5));
    struct value *curve = divide(b, times(b, t, -2 * alpha), plus(b, t, -1));
    return choose(b, is_negative(b, x), curve, x);
}

static struct value *celu(struct builder *b, struct value *x, double alpha) {
    struct value *curve = unary(b, OP_EXPM1, divide(b, x, number(b, x->dtype, alpha)));
    return choose(b, is_negative(b, x), times(b, curve, alpha), x);
}

static struct value *hard_sigmoid(struct builder *b, struct value *x, double alpha, double beta) {
    return clamp(b, plus(b, times(b, x, alpha), beta), 0, 1);
}

static struct value *softplus(struct builder *b, struct value *x) {
    struct value *decay = unary(b, OP_EXP, unary(b, OP_NEGATE, unary(b, OP_ABS, x)));
    return add(b, relu(b, x), unary(b, OP_LOG1P, decay));
}

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2), which is 1 from x = 20 on.
static struct value *mish(struct builder *b, struct value *x) {
    struct value *e = unary(b, OP_EXP, minimum(b, number(b, x->dtype, 20), x));
    struct value *n = multiply(b, e, plus(b, e, 2));
    return multiply(b, x, divide(b, n, plus(b, n, 2)));
}

struct value *activate(struct builder *b, struct value *x, struct activation activation) {
    double alpha = activation.alpha, beta = activation.beta;
    switch (activation.kind) {
    case ACTIVATION_AFFINE: return plus(b, times(b, x, alpha), beta);
    case ACTIVATION_CELU: return celu(b, x, alpha);
    case ACTIVATION_ELU: return elu(b, x, alpha);
    case ACTIVATION_HARD_SIGMOID: return hard_sigmoid(b, x, alpha, beta);
    case ACTIVATION_HARD_SWISH: return multiply(b, x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
    case ACTIVATION_LEAKY_RELU: return choose(b, is_negative(b, x), times(b, x, alpha), x);
    case ACTIVATION_MISH: return mish(b, x);
    case ACTIVATION_RELU: return relu(b, x);
    case ACTIVATION_SCALED_TANH: return times(b, unary(b, OP_TANH, times(b, x, beta)), alpha);
    case ACTIVATION_SIGMOID: return sigmoid(b, x);
    case ACTIVATION_SOFTPLUS: return softplus(b, x);
    case ACTIVATION_SOFTSIGN: return divide(b, x, plus(b, unary(b, OP_ABS, x), 1));
    case ACTIVATION_SWISH: return multiply(b, x, steep_sigmoid(b, x, alpha));
    case ACTIVATION_TANH: return unary(b, OP_TANH, x);
    case ACTIVATION_THRESHOLDED_RELU:
        return choose(b, less(b, number(b, x->dtype, alpha), x), x, zero(b, x->dtype));
    }
    defect(b->context, "an activation has no formula");
}

struct activation activation_named(struct builder *b, const char *name) {
    static const struct {
        const char *name;
        struct activation activation;
    } known[] = {
        {"Affine", {ACTIVATION_AFFINE, 2, 1, 0}},
        {"Elu", {ACTIVATION_ELU, 1, 1}},
        {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 2, 0.2, 0.5}},
        {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 1, 0.01}},
        {"Relu", {ACTIVATION_RELU}},
        {"ScaledTanh", {ACTIVATION_SCALED_TANH, 2, 1, 1}},
        {"Sigmoid", {ACTIVATION_SIGMOID}},
        {"Softplus", {ACTIVATION_SOFTPLUS}},
        {"Softsign", {ACTIVATION_SOFTSIGN}},
        {"Tanh", {ACTIVATION_TANH}},
        {"ThresholdedRelu", {ACTIVATION_THRESHOLDED_RELU, 1, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(known[i].name, name) == 0)
            return known[i].activation;
    refuse(b->context, "'%s' isn't an activation that ONNX defines", printable(b->context, name));
}

static struct value *float_input(const struct call *call) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    return input(call, 0);
}

static struct value *lower_activation(struct builder *b, struct call *call) {
    struct activation activation = {
        .kind = (enum activation_kind)call->variant,
        .alpha = float_attribute_or(call->node, "alpha", 0),
        .beta = float_attribute_or(call->node, "beta", 0),
    };
    return activate(b, float_input(call), activation);
}

static struct value *lower_relu(struct builder *b, struct call *call) {
    return relu(b, input(call, 0));
}

static struct value *lower_selu(struct builder *b, struct call *call) {
    return times(b, elu(b, float_input(call), float_attribute(call, "alpha")),
                 float_attribute(call, "gamma"));
}

// Before opset 7 a vector of slopes ran along the channels.
static struct value *lower_prelu(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *slope = input(call, 1);
    if (call->version < 7 && slope->shape.rank == 1 && x->shape.rank > 1)
        slope = along_axis(b, slope, 1, x->shape.rank);
    return choose(b, is_negative(b, x), multiply(b, x, slope), x);
}

static struct value *lower_gelu(struct builder *b, struct call *call) {
    bool is_approximate = choice_attribute(call, "approximate", "none tanh") == 1;
    return (is_approximate ? gelu_by_tanh : gelu)(b, float_input(call));
}

static struct value *gated(struct builder *b, const struct call *call, struct value *gate) {
    return multiply(b, gate, expect_shape(b, input(call, 1), gate->shape, "B"));
}

static struct value *lower_gated_gelu(struct builder *b, struct call *call) {
    return gated(b, call, lower_gelu(b, call));
}

static struct value *lower_gated_activation(struct builder *b, struct call *call) {
    return gated(b, call, lower_activation(b, call));
}

static struct value *lower_biased_gelu(struct builder *b, struct call *call) {
    struct value *x = scale_and_shift(b, float_input(call), NULL, optional_input(call, 1));
    return (call->variant ? gelu_by_tanh : gelu)(b, x);
}

static struct value *lower_shrink(struct builder *b, struct call *call) {
    struct value *x = as_real(b, input(call, 0));
    double bias = float_attribute(call, "bias"), limit = float_attribute(call, "lambd");
    struct value *y =
        choose(b, less(b, number(b, x->dtype, limit), x), plus(b, x, -bias), zero(b, x->dtype));
    y = choose(b, less(b, x, number(b, x->dtype, -limit)), plus(b, x, bias), y);
    return cast(b, y, input(call, 0)->dtype);
}

static struct value *clip_bound(struct builder *b, const struct call *call, const char *name,
                                size_t index) {
    if (has_attribute(call, name))
        return number(b, float_input(call)->dtype, float_attribute(call, name));
    return optional_input(call, index) ? as_scalar(b, input(call, index)) : NULL;
}

// The upper bound goes last, so that it wins where the bounds cross.
static struct value *lower_clip(struct builder *b, struct call *call) {
    struct value *low = clip_bound(b, call, "min", 1), *high = clip_bound(b, call, "max", 2);
    struct value *x = low ? maximum(b, low, input(call, 0)) : input(call, 0);
    return high ? minimum(b, high, x) : x;
}

static bool is_known_zero(const struct call *call, size_t index) {
    const struct value *x = optional_input(call, index);
    return x && x->is_constant && shape_max_count(x->shape) == 1 &&
           input_reals(call, index).at[0] == 0;
}

static bool may_drop(const struct call *call) {
    if (call->version >= 12)
        return optional_input(call, 2) && !is_known_zero(call, 2) && !is_known_zero(call, 1);
    return call->version < 7 && !int_attribute(call, "is_test") &&
           float_attribute(call, "ratio") != 0;
}

static struct value *lower_dropout(struct builder *b, struct call *call) {
    struct value *x = float_input(call);
    if (may_drop(call))
        refuse(b->context, "in training it drops elements at random, and kiln's artifacts are "
                           "deterministic\n  export the model for inference, or make its "
                           "training mode false with --bind NAME=FILE");
    struct value *kept =
        cast(b, integer(b, DTYPE_BOOL, 1), call->version < 10 ? x->dtype : DTYPE_BOOL);
    set_output(call, 1, broadcast(b, kept, x->shape));
    return x;
}

const struct definition activation_operators[] = {
    {"Celu", 12, 1, "alpha:f=1", lower_activation, ACTIVATION_CELU},
    {"Clip", 6, 1, "max:f=3.402823466e38 min:f=-3.402823466e38", lower_clip},
    {"Clip", 11, 3, "", lower_clip},
    {"Dropout", 6, 1, "is_test:i=0 ratio:f=0.5", lower_dropout, 0, KEEPS_TYPES},
    {"Dropout", 7, 1, "ratio:f=0.5", lower_dropout, 0, KEEPS_TYPES},
    {"Dropout", 10, 1, "ratio:f=0.5", lower_dropout, 0, KEEPS_TYPES},
    {"Dropout", 12, 3, "seed:i", lower_dropout, 0, KEEPS_TYPES},
    {"Elu", 6, 1, "alpha:f=1", lower_activation, ACTIVATION_ELU},
    {"GeGLU", 29, 2, "approximate:s=none", lower_gated_gelu},
    {"Gelu", 20, 1, "approximate:s=none", lower_gelu},
    {"HardSigmoid", 6, 1, "alpha:f=0.2 beta:f=0.5", lower_activation, ACTIVATION_HARD_SIGMOID},
    {"HardSwish", 14, 1, "", lower_activation, ACTIVATION_HARD_SWISH},
    {"LeakyRelu", 6, 1, "alpha:f=0.01", lower_activation, ACTIVATION_LEAKY_RELU},
    {"Mish", 18, 1, "", lower_activation, ACTIVATION_MISH},
    {"PRelu", 6, 2, "", lower_prelu},
    {"PRelu", 7, 2, "", lower_prelu},
    {"Relu", 6, 1, "", lower_relu},
    {"Selu", 6, 1, "alpha:f=1.67326319 gamma:f=1.05070102", lower_selu},
    {"Shrink", 9, 1, "bias:f=0 lambd:f=0.5", lower_shrink},
    {"Sigmoid", 6, 1, "", lower_activation, ACTIVATION_SIGMOID},
    {"Softplus", 1, 1, "", lower_activation, ACTIVATION_SOFTPLUS},
    {"Softsign", 1, 1, "", lower_activation, ACTIVATION_SOFTSIGN},
    {"SwiGLU", 28, 2, "alpha:f=1", lower_gated_activation, ACTIVATION_SWISH},
    {"Swish", 24, 1, "alpha:f=1", lower_activation, ACTIVATION_SWISH},
    {"ThresholdedRelu", 10, 1, "alpha:f=1", lower_activation, ACTIVATION_THRESHOLDED_RELU},
    {0},
};

const struct definition microsoft_activation_operators[] = {
    {"BiasGelu", 1, 2, "", lower_biased_gelu, false},
    {"FastGelu", 1, 2, "", lower_biased_gelu, true},
    {"Gelu", 1, 1, "", lower_biased_gelu, false},
    {"QuickGelu", 1, 1, "alpha:f=1.702", lower_activation, ACTIVATION_SWISH},
    {0},
};
