// Rewrites for the pass `quantize`, which bring more operators within the reach of fixed point.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"

#include <math.h>

static struct value *lower_squared_difference(struct builder *b, struct call *call) {
    struct value *difference = subtract(b, input(call, 0), input(call, 1));
    return multiply(b, difference, difference);
}

static const struct definition squared_difference = {"SquaredDifference", 1, 2, "",
                                                     lower_squared_difference};

// Before opset 7 they broadcast by attributes.
static bool is_arithmetic(const struct node *node, const char *type) {
    return node && node->onnx && !node->onnx->quantized && string_equal(node->onnx->type, type) &&
           node->onnx->attributes.count == 0;
}

const struct node *fold_squared_difference(struct program *program, const struct node *node) {
    if (!uses_fixed_point(program) || !is_arithmetic(node, "Mul") ||
        node->inputs.at[0] != node->inputs.at[1] ||
        !is_arithmetic(value_computer(node->inputs.at[0]), "Sub"))
        return node;
    struct node *folded = node_new(program->context, NODE_OPERATOR);
    folded->onnx = duplicate(program->context, node->onnx, 1, sizeof *node->onnx);
    folded->onnx->type = squared_difference.type;
    folded->onnx->definition = &squared_difference;
    folded->inputs = node->inputs.at[0]->producer->inputs;
    return folded;
}

enum { ALL = -1, NO_BIAS = 0 };

// Each operand is followed by its scale and its zero point, and the result has such a pair too.
static const struct spelling {
    const char *type, *plain_type;
    int first, count; // of the operands
    size_t result, bias;
} spellings[] = {
    {"QGemm", "Gemm", 0, 2, 7, 6},
    {"QLinearAdd", "Add", 0, 2, 6},
    {"QLinearAveragePool", "AveragePool", 0, 1, 3},
    {"QLinearConcat", "Concat", 2, ALL, 0},
    {"QLinearConv", "Conv", 0, 2, 6, 8},
    {"QLinearGlobalAveragePool", "GlobalAveragePool", 0, 1, 3},
    {"QLinearLeakyRelu", "LeakyRelu", 0, 1, 3},
    {"QLinearMatMul", "MatMul", 0, 2, 6},
    {"QLinearMul", "Mul", 0, 2, 6},
    {"QLinearSigmoid", "Sigmoid", 0, 1, 3},
    {"QLinearSoftmax", "Softmax", 0, 1, 3},
};

// It has no scale unless constants give one pair, or a pair for each position along `axis`.
static struct quantizer quantizer_at(const struct node *node, size_t index, int axis) {
    struct value *scale = node_input(node, index), *zero_point = node_input(node, index + 1);
    if (!scale || !scale->is_folded || scale->dtype != DTYPE_FLOAT ||
        (zero_point && !zero_point->is_folded))
        return (struct quantizer){0};
    int64_t zero_points = zero_point ? shape_max_count(zero_point->shape) : 1;
    if (shape_max_count(scale->shape) == 1 && zero_points == 1)
        return (struct quantizer){scale, zero_point, -1};
    bool is_along =
        axis >= 0 && scale->shape.rank == 1 && (!zero_point || zero_point->shape.rank <= 1);
    return is_along ? (struct quantizer){scale, zero_point, axis} : (struct quantizer){0};
}

// The axis along which the second operand may have several scales, or -1.
static int column_axis(const struct node *node, const struct spelling *spelling) {
    int rank = node->inputs.at[3]->shape.rank;
    if (string_equal(spelling->plain_type, "Conv") || int_attribute_or(node, "transB", 0))
        return 0;
    bool is_product = spelling->bias != NO_BIAS || string_equal(spelling->plain_type, "MatMul");
    return is_product && rank > 1 ? rank - 1 : -1;
}

// A bias is in the unit of the sums.
static struct quantizer bias_quantizer(struct builder *b, const struct quantizer *operands,
                                       const struct value *bias) {
    struct value *unit = multiply(b, as_scalar(b, operands[0].scale), operands[1].scale);
    if (shape_max_count(unit->shape) == 1)
        return (struct quantizer){unit, NULL, -1};
    return tuple_equal(bias->shape, unit->shape) ? (struct quantizer){unit, NULL, 0}
                                                 : (struct quantizer){0};
}

static void become_plain(struct context *context, struct node *node, const char *type) {
    struct attributes given = node->onnx->attributes;
    int64_t opset = int_attribute_or(node, "opset", 13) < 13 ? 11 : 13;
    node->onnx = duplicate(context, node->onnx, 1, sizeof *node->onnx);
    node->onnx->domain = "";
    node->onnx->type = type;
    node->onnx->opset = opset;
    node->onnx->attributes = (struct attributes){0};
    for_each (attribute, given) {
        if (!string_equal(attribute.name, "opset") &&
            !string_equal(attribute.name, "channels_last"))
            push(context, &node->onnx->attributes, attribute);
    }
    resolve_operator(context, node);
}

static void respell(struct builder *b, struct node *node, const struct spelling *spelling) {
    size_t first = (size_t)spelling->first;
    size_t end = spelling->count == ALL ? node->inputs.count : first + 3 * (size_t)spelling->count;
    struct quantized_operator quantized = {
        .inputs = NEW_ARRAY(b->context, struct quantizer, node->inputs.count),
        .output = quantizer_at(node, spelling->result, -1),
        .low = -INFINITY,
        .high = INFINITY};
    struct values operands = {0};
    for (size_t at = first; at < end; at += 3) {
        quantized.inputs[operands.count] =
            quantizer_at(node, at + 1, at == 3 ? column_axis(node, spelling) : -1);
        if (!quantized.inputs[operands.count].scale)
            return;
        push(b->context, &operands, node->inputs.at[at]);
    }
    struct value *bias = spelling->bias != NO_BIAS ? node_input(node, spelling->bias) : NULL;
    if (bias) {
        quantized.inputs[2] = bias_quantizer(b, quantized.inputs, bias);
        push(b->context, &operands, bias);
    }
    if (!quantized.output.scale || (bias && !quantized.inputs[2].scale))
        return;
    node->inputs = operands;
    become_plain(b->context, node, spelling->plain_type);
    node->onnx->quantized = duplicate(b->context, &quantized, 1, sizeof quantized);
}

void respell_qlinear_operator(struct builder *b, struct node *node) {
    const struct spelling *spelling = spellings;
    while (spelling < spellings + COUNT_OF(spellings) &&
           !string_equal(spelling->type, node->onnx->type))
        spelling++;
    if (!uses_fixed_point(b->program) || spelling == spellings + COUNT_OF(spellings))
        return;
    const struct attribute *alpha = attribute_find(&node->onnx->attributes, "alpha");
    bool scales_bias = alpha && spelling->bias != NO_BIAS && alpha->floats.at[0] != 1;
    if (!scales_bias && !int_attribute_or(node, "channels_last", 0) &&
        dtype_is(node->outputs.at[0]->dtype, CLASS_INTEGER))
        respell(b, node, spelling);
}
