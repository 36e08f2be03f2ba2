// Operators that make tensors from attributes.
#include "server/compiler/operators/definition.h"

struct value *constant_operator_value(struct graph *graph, const struct node *node) {
    struct context *context = graph->context;
    if (node->onnx->definition->lower)
        return NULL;
    if (node->onnx->attributes.count != 1 || node->outputs.count != 1)
        refuse(context, "it needs exactly one value, and one output");
    const struct attribute *value = &node->onnx->attributes.at[0];
    if (value->tensor)
        return value->tensor;
    int64_t count = (int64_t)(value->ints.count + value->floats.count + value->strings.count);
    struct tuple shape = tuple_of_numbers(context, &count, value->kind >= ATTRIBUTE_FLOATS);
    bool is_int = value->kind == ATTRIBUTE_INT || value->kind == ATTRIBUTE_INTS;
    bool is_float = value->kind == ATTRIBUTE_FLOAT || value->kind == ATTRIBUTE_FLOATS;
    struct value *constant =
        constant_new(graph,
                     is_int     ? DTYPE_INT64
                     : is_float ? DTYPE_FLOAT
                                : DTYPE_STRING,
                     shape, is_int ? (const void *)value->ints.at : value->floats.at);
    constant->name = node->outputs.at[0]->name;
    return constant;
}

const struct definition constant_operators[] = {
    // The pass `link` replaces it by its value, so it is never lowered.
    {"Constant", 1, 0,
     "value:t sparse_value:t value_float:f value_floats:F value_int:i value_ints:I value_string:s "
     "value_strings:S"},
    {0},
};
