// The pass `canonicalize`, and the graph hash.
//
// An artifact must be a function of its key. So the hash covers everything in the graph that a
// later pass may read, and all else is either normalized here or kept for messages alone.
#include "server/compiler/base/table.h"
#include "server/compiler/library/library.h"
#include "server/compiler/passes/passes.h"

struct hasher {
    struct context *context;
    struct digester digester;
    struct table constants; // from digests to the first constant with that content
    uint64_t *numbers;      // by value: its position in canonical order, from 1
    uint64_t value_count;
    size_t node_count;
    struct table fused; // from marked calls to their first operators
    bool has_relation;
};

static void add_number(struct hasher *hasher, uint64_t number) {
    digester_add_number(&hasher->digester, number);
}

// Equal constants become one, whose content enters the hash where it is first used.
static struct value *merge_constant(struct hasher *hasher, struct value *constant) {
    if (constant->image)
        return constant->image;
    check_cancelled(hasher->context);
    struct digest digest = constant_digest(hasher->context, constant);
    void **first = table_slot(&hasher->constants, &digest, sizeof digest);
    if (!*first) {
        *first = constant;
        hasher->numbers[constant->id] = ++hasher->value_count;
        add_number(hasher, UINT64_MAX);
        digester_add(&hasher->digester, &digest, sizeof digest);
    }
    return constant->image = *first;
}

static void add_use(struct hasher *hasher, struct value **use) {
    if (*use && (*use)->is_constant)
        *use = merge_constant(hasher, *use);
    add_number(hasher, *use ? hasher->numbers[(*use)->id] : 0);
}

static void add_uses(struct hasher *hasher, struct values *values) {
    add_number(hasher, values->count);
    for (size_t i = 0; i < values->count; i++)
        add_use(hasher, &values->at[i]);
}

static void add_definitions(struct hasher *hasher, const struct values *values) {
    add_number(hasher, values->count);
    for_each (value, *values)
        hasher->numbers[value->id] = ++hasher->value_count;
}

static void add_attribute(struct hasher *hasher, struct attribute *attribute) {
    struct digester *digester = &hasher->digester;
    digester_add_string(digester, attribute->name);
    add_number(hasher, attribute->kind);
    digester_add_field(digester, attribute->ints.at, attribute->ints.count * sizeof(int64_t));
    digester_add_field(digester, attribute->floats.at, attribute->floats.count * sizeof(float));
    add_number(hasher, attribute->strings.count);
    for_each (string, attribute->strings)
        digester_add_string(digester, string);
    add_use(hasher, &attribute->tensor);
}

// A user's definition counts by what it says, and not by the version that it says it for.
static void add_meaning(struct hasher *hasher, struct onnx_operator *onnx) {
    const struct function *function = onnx->definition->function;
    digester_add_string(&hasher->digester, onnx->domain);
    digester_add_string(&hasher->digester, onnx->type);
    add_number(hasher, (uint64_t)(function ? -1 - onnx->definition->variant : onnx->opset));
    if (function) {
        digester_add(&hasher->digester, &function->digest, sizeof function->digest);
        hasher->has_relation |= function->relation.count > 0;
    }
    void **first =
        onnx->fused ? table_slot(&hasher->fused, &onnx->fused, sizeof onnx->fused) : NULL;
    if (first && !*first)
        *first = onnx;
    add_number(hasher, first ? 1 + ((const struct onnx_operator *)*first)->position : 0);
}

static void add_region(struct hasher *hasher, struct region *region) {
    add_definitions(hasher, &region->parameters);
    add_number(hasher, region->nodes.count);
    for_each (node, region->nodes) {
        struct onnx_operator *onnx = node->onnx;
        onnx->position = hasher->node_count++;
        onnx->opset = onnx->definition->since;
        add_meaning(hasher, onnx);
        add_number(hasher, onnx->attributes.count);
        for (size_t i = 0; i < onnx->attributes.count; i++)
            add_attribute(hasher, &onnx->attributes.at[i]);
        add_uses(hasher, &node->inputs);
        for_each (inner, node->regions)
            add_region(hasher, inner);
        add_definitions(hasher, &node->outputs);
    }
    add_uses(hasher, &region->results);
}

static void add_declarations(struct hasher *hasher, const struct declarations *declarations) {
    for_each (declaration, *declarations) {
        digester_add_string(&hasher->digester, declaration.name);
        add_number(hasher, declaration.dtype);
        add_number(hasher, declaration.has_shape ? 1 + declaration.axes.count : 0);
        for_each (axis, declaration.axes) {
            add_number(hasher, (uint64_t)axis.size);
            digester_add_string(&hasher->digester, axis.name ? axis.name : "");
            add_number(hasher, axis.is_default);
        }
        digester_add(&hasher->digester, &declaration.quantization, sizeof declaration.quantization);
    }
}

// Outputs' declared shapes are often stale, and inference finds the real ones. Their fixed sizes
// stay only where a user's relation may carry them back to an input's free dimension.
static void settle_outputs(struct program *program, bool has_relation) {
    bool has_free_axis = false;
    for_each (input, program->inputs) {
        for_each (axis, input.axes)
            has_free_axis |= axis.size < 0;
    }
    for (size_t i = 0; i < program->outputs.count; i++) {
        struct declaration *output = &program->outputs.at[i];
        output->has_shape &= has_relation && has_free_axis;
        output->axes.count = output->has_shape ? output->axes.count : 0;
        for (size_t axis = 0; axis < output->axes.count; axis++)
            output->axes.at[axis].name = NULL;
    }
}

void canonicalize_graph(struct program *program) {
    struct context *context = program->context;
    region_order(context, program->graph.body);
    struct hasher hasher = {.context = context,
                            .constants = {.context = context},
                            .fused = {.context = context},
                            .numbers = NEW_ARRAY(context, uint64_t, program->graph.value_count)};
    digester_start(&hasher.digester);
    add_region(&hasher, program->graph.body);
    settle_outputs(program, hasher.has_relation);
    add_declarations(&hasher, &program->inputs);
    add_declarations(&hasher, &program->outputs);
    add_number(&hasher, program->model_rounding);
    program->graph_hash = digester_finish(&hasher.digester);
}
