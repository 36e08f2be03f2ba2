// The pass `quantization`: finds what the integers of quantized inputs and outputs stand for.
#include "server/compiler/base/text.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/primitives/evaluate.h"

// Where an operator takes the scale of its first input, and that of its output, with the zero point
// next; 0 if it has none. One with neither only rearranges its input.
static const struct rule {
    const char *type;
    size_t input_scale, output_scale;
} rules[] = {
    {"DequantizeLinear", 1, 0},
    {"QuantizeLinear", 0, 1},
    {"QLinearConv", 1, 6},
    {"QLinearMatMul", 1, 6},
    {"Flatten"},
    {"Reshape"},
    {"Squeeze"},
    {"Transpose"},
    {"Unsqueeze"},
};

static const struct rule *rule_of(const struct node *node) {
    for (size_t i = 0; node && i < COUNT_OF(rules); i++)
        if (string_equal(rules[i].type, node->onnx->type))
            return &rules[i];
    return NULL;
}

static bool rearranges(const struct rule *rule) {
    return rule && rule->input_scale == 0 && rule->output_scale == 0;
}

// What the value is a rearrangement of.
static const struct value *origin_of(const struct value *value) {
    while (rearranges(rule_of(value_computer(value))))
        value = value->producer->inputs.at[0];
    return value;
}

// The scale is 0 unless one pair of numbers holds for the whole tensor.
static struct quantization read_quantization(struct context *context, const struct node *node,
                                             size_t at) {
    struct value *scale = node->inputs.at[at];
    struct value *zero_point = node_input(node, at + 1);
    if (!has_only_element(scale) || scale->dtype != DTYPE_FLOAT ||
        (zero_point &&
         !(has_only_element(zero_point) && dtype_is(zero_point->dtype, CLASS_INTEGER))))
        return (struct quantization){0};
    return (struct quantization){only_element(context, scale).real,
                                 zero_point ? only_element(context, zero_point).integer : 0};
}

static void describe_inputs(struct program *program) {
    const struct region *body = program->graph.body;
    struct declaration **declarations =
        NEW_ARRAY(program->context, struct declaration *, program->graph.value_count);
    bool *is_described = NEW_ARRAY(program->context, bool, program->inputs.count);
    for (size_t i = 0; i < program->inputs.count; i++)
        if (program->inputs.at[i].quantization.scale == 0)
            declarations[body->parameters.at[i]->id] = &program->inputs.at[i];
    for_each (node, body->nodes) {
        const struct rule *rule = rule_of(node);
        struct declaration *input = rule ? declarations[node->inputs.at[0]->id] : NULL;
        if (input && rearranges(rule))
            declarations[node->outputs.at[0]->id] = input;
        if (!input || rule->input_scale == 0)
            continue;
        struct quantization found = read_quantization(program->context, node, rule->input_scale);
        bool *is_known = &is_described[input - program->inputs.at];
        bool agrees = found.scale == input->quantization.scale &&
                      found.zero_point == input->quantization.zero_point;
        input->quantization = !*is_known || agrees ? found : (struct quantization){0};
        *is_known = true;
    }
}

void find_quantization(struct program *program) {
    describe_inputs(program);
    for (size_t i = 0; i < program->outputs.count; i++) {
        const struct node *node = value_computer(origin_of(program->graph.body->results.at[i]));
        const struct rule *rule = rule_of(node);
        if (rule && rule->output_scale > 0 && program->outputs.at[i].quantization.scale == 0)
            program->outputs.at[i].quantization =
                read_quantization(program->context, node, rule->output_scale);
    }
}
