// TFLite's operators on single elements, its activations and its reductions.
#include "server/compiler/import/tflite/translator.h"

static struct value *real_operand(struct translator *t, size_t index) {
    return real_value(t, operand(t, index));
}

static void finish(struct translator *t, struct value *real) {
    set_result(t, 0, stored_value(t, real));
}

static struct value *on_real_operands(struct translator *t, const char *type) {
    struct values reals = {0};
    for (size_t i = 0; i < t->inputs.count; i++)
        push(t->context, &reals, real_operand(t, i));
    return apply_operator(t, type, reals.at, reals.count);
}

static void translate_plain(struct translator *t) {
    finish(t, on_real_operands(t, t->row->type));
}

static void translate_with_activation(struct translator *t) {
    finish(t, activated(t, on_real_operands(t, t->row->type), 0));
}

// These compare the stored numbers, whatever their scales.
static void translate_extreme(struct translator *t) {
    set_result(t, 0, APPLY(t, t->row->type, operand(t, 0)->value, operand(t, 1)->value));
}

static void translate_squared_difference(struct translator *t) {
    struct value *difference = on_real_operands(t, "Sub");
    finish(t, APPLY(t, "Mul", difference, difference));
}

static void translate_square(struct translator *t) {
    struct value *x = real_operand(t, 0);
    finish(t, APPLY(t, "Mul", x, x));
}

static void translate_rsqrt(struct translator *t) {
    struct value *x = real_operand(t, 0);
    finish(t, APPLY(t, "Pow", x, float_constant(t, -0.5F)));
}

static void translate_relu6(struct translator *t) {
    finish(t, clipped(t, real_operand(t, 0), 0, 6));
}

static void translate_relu_0_to_1(struct translator *t) {
    finish(t, clipped(t, real_operand(t, 0), 0, 1));
}

static void translate_relu_n1_to_1(struct translator *t) {
    finish(t, clipped(t, real_operand(t, 0), -1, 1));
}

static void translate_leaky_relu(struct translator *t) {
    finish(t, with_float(t, on_real_operands(t, "LeakyRelu"), "alpha", flat_float(t->options, 0)));
}

static void translate_gelu(struct translator *t) {
    const char *method = byte_option(t, 0) ? "tanh" : "none";
    finish(t, with_string(t, on_real_operands(t, "Gelu"), "approximate", method));
}

// Beta multiplies the input, or else its scale.
static void translate_softmax(struct translator *t) {
    float beta = flat_float(t->options, 0);
    struct tflite_tensor x = *operand(t, 0);
    x.scales = scaled(t, x.scales, beta);
    if (x.scales.count == 0 && beta != 1)
        x.value = APPLY(t, "Mul", x.value, float_constant(t, beta));
    finish(t, APPLY(t, "Softmax", real_value(t, &x)));
}

// Only the float kernel has a least norm.
static void translate_l2_normalization(struct translator *t) {
    static const float least_norm = 1e-6F;
    struct value *x = real_operand(t, 0);
    if (operand(t, 0)->scales.count > 0) {
        finish(t, APPLY(t, "LpNormalization", x));
        return;
    }
    struct value *norm = APPLY(t, "ReduceL2", x, int64_vector(t, INTEGERS(-1)));
    finish(t, APPLY(t, "Div", x, APPLY(t, "Max", norm, float_constant(t, least_norm))));
}

// TFLite lets an axis repeat.
static struct value *reduced(struct translator *t, struct value *x) {
    int64_t rank = (int64_t)operand(t, 0)->axes.count;
    bool is_listed[MAX_RANK] = {0};
    struct integers listed = operand_integers(t, 1), axes = {0};
    for_each (given, listed) {
        int64_t axis = given < 0 ? given + rank : given;
        if (axis < 0 || axis >= rank)
            refuse(t->context, "a tensor with %" PRId64 " axes has no axis %" PRId64, rank, given);
        if (!is_listed[axis])
            push(t->context, &axes, axis);
        is_listed[axis] = true;
    }
    x = with_int(t, APPLY(t, t->row->type, x, int64_vector(t, axes)), "noop_with_empty_axes", 1);
    return with_int(t, x, "keepdims", byte_option(t, 0) != 0);
}

static void translate_reduction(struct translator *t) {
    finish(t, reduced(t, real_operand(t, 0)));
}

static void translate_extreme_reduction(struct translator *t) {
    set_result(t, 0, reduced(t, operand(t, 0)->value));
}

static void translate_position(struct translator *t) {
    struct value *y = with_int(t, APPLY(t, t->row->type, operand(t, 0)->value), "keepdims", 0);
    y = with_int(t, y, "axis", operand_integer(t, 1));
    set_result(t, 0, converted(t, y, t->outputs.at[0]->dtype));
}

static void translate_quantize(struct translator *t) {
    finish(t, real_operand(t, 0));
}

// It also widens float16 weights.
static void translate_dequantize(struct translator *t) {
    finish(t, converted(t, real_operand(t, 0), DTYPE_FLOAT));
}

static void translate_cast(struct translator *t) {
    set_result(t, 0, converted(t, operand(t, 0)->value, t->outputs.at[0]->dtype));
}

const struct tflite_operator tflite_arithmetic[] = {
    {"ABS", translate_plain, "Abs"},
    {"ADD", translate_with_activation, "Add"},
    {"ADD_N", translate_plain, "Sum", TFLITE_APPROXIMATE},
    {"ARG_MAX", translate_position, "ArgMax"},
    {"ARG_MIN", translate_position, "ArgMin"},
    {"CAST", translate_cast, NULL, TFLITE_ANY_WIDTH},
    {"CEIL", translate_plain, "Ceil"},
    {"COS", translate_plain, "Cos"},
    {"DEQUANTIZE", translate_dequantize},
    {"DIV", translate_with_activation, "Div", TFLITE_APPROXIMATE},
    {"ELU", translate_plain, "Elu"},
    {"EXP", translate_plain, "Exp"},
    {"FLOOR", translate_plain, "Floor"},
    {"GELU", translate_gelu},
    {"HARD_SWISH", translate_plain, "HardSwish"},
    {"L2_NORMALIZATION", translate_l2_normalization},
    {"LEAKY_RELU", translate_leaky_relu},
    {"LOG", translate_plain, "Log"},
    {"LOGISTIC", translate_plain, "Sigmoid"},
    {"LOG_SOFTMAX", translate_plain, "LogSoftmax", TFLITE_APPROXIMATE},
    {"MAXIMUM", translate_extreme, "Max", TFLITE_ANY_WIDTH},
    {"MEAN", translate_reduction, "ReduceMean"},
    {"MINIMUM", translate_extreme, "Min", TFLITE_ANY_WIDTH},
    {"MUL", translate_with_activation, "Mul"},
    {"NEG", translate_plain, "Neg"},
    {"POW", translate_plain, "Pow", TFLITE_APPROXIMATE},
    {"PRELU", translate_plain, "PRelu"},
    {"QUANTIZE", translate_quantize, NULL, TFLITE_ANY_WIDTH},
    {"REDUCE_MAX", translate_extreme_reduction, "ReduceMax", TFLITE_ANY_WIDTH},
    {"REDUCE_MIN", translate_extreme_reduction, "ReduceMin", TFLITE_ANY_WIDTH},
    {"REDUCE_PROD", translate_reduction, "ReduceProd", TFLITE_APPROXIMATE},
    {"RELU", translate_plain, "Relu"},
    {"RELU6", translate_relu6},
    {"RELU_0_TO_1", translate_relu_0_to_1},
    {"RELU_N1_TO_1", translate_relu_n1_to_1},
    {"ROUND", translate_plain, "Round"},
    {"RSQRT", translate_rsqrt},
    {"SIN", translate_plain, "Sin"},
    {"SOFTMAX", translate_softmax},
    {"SQRT", translate_plain, "Sqrt"},
    {"SQUARE", translate_square, NULL, TFLITE_APPROXIMATE},
    {"SQUARED_DIFFERENCE", translate_squared_difference},
    {"SUB", translate_with_activation, "Sub"},
    {"SUM", translate_reduction, "ReduceSum"},
    {"TANH", translate_plain, "Tanh"},
    {0},
};
