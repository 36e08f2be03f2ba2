// Makes values and nodes, and answers simple questions about them.
#include "server/compiler/ir/graph.h"

#include "server/compiler/base/text.h"

// x86-64 and AArch64 give a process 47 or 48 bits of address.
static const int64_t max_tensor_bytes = INT64_C(1) << 46;

struct value *value_new(struct graph *graph, enum dtype dtype, struct tuple shape) {
    struct value *value = NEW(graph->context, struct value);
    *value = (struct value){.id = graph->value_count++, .dtype = dtype, .shape = shape};
    for (int axis = 0; axis < MAX_RANK; axis++)
        value->order[axis] = (uint8_t)axis;
    return value;
}

struct value *constant_new(struct graph *graph, enum dtype dtype, struct tuple shape,
                           const void *data) {
    struct value *value = value_new(graph, dtype, shape);
    value->is_constant = value->is_folded = true;
    value->source_count = shape_max_count(shape);
    value->data = data ? data : "";
    return value;
}

struct digest constant_digest(struct context *context, const struct value *constant) {
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, constant->dtype);
    digester_add_string(&digester, tuple_text(context, constant->shape));
    digester_add(&digester, constant->data, value_max_bytes(context, constant));
    return digester_finish(&digester);
}

size_t value_max_bytes(struct context *context, const struct value *value) {
    int64_t count = shape_max_count(value->shape);
    if (count > max_tensor_bytes / 8)
        refuse(context, "a tensor of type %s is too large for any machine's memory",
               value_type_text(context, value));
    return (size_t)count * dtype_size(value->dtype);
}

double value_rough_bytes(const struct value *value) {
    return (double)shape_max_count(value->shape) * (double)dtype_size(value->dtype);
}

struct node *value_computer(const struct value *value) {
    return value->is_folded ? NULL : value->producer;
}

struct value *value_replacement(struct value *value) {
    return !value->is_folded && value->image ? value->image : value;
}

const char *value_type_text(struct context *context, const struct value *value) {
    if (value->dtype == DTYPE_NONE)
        return "?";
    return format(context, "%s%s", dtype_name(value->dtype), tuple_text(context, value->shape));
}

struct node *node_new(struct context *context, enum node_kind kind) {
    struct node *node = NEW(context, struct node);
    node->kind = kind;
    return node;
}

void node_add_output(struct context *context, struct node *node, struct value *value) {
    value->producer = node;
    push(context, &node->outputs, value);
}

void region_append(struct context *context, struct region *region, struct node *node) {
    node->region = region;
    push(context, &region->nodes, node);
}

struct value *node_input(const struct node *node, size_t index) {
    return index < node->inputs.count ? node->inputs.at[index] : NULL;
}

bool node_is_map(const struct node *node, enum operation operation) {
    return node && node->kind == NODE_MAP && node->operation == operation;
}

bool node_is_anchor(const struct node *node) {
    return node->kind != NODE_MAP && node->kind != NODE_IOTA && node->kind != NODE_VIEW &&
           node->kind != NODE_GATHER;
}

static const struct expr *trailing_count(struct context *context, struct tuple shape, int axes) {
    return shape_count(context, tuple_slice(shape, shape.rank - axes, shape.rank));
}

const struct expr *product_depth(struct context *context, const struct node *node) {
    if (node->kind == NODE_CONTRACT)
        return trailing_count(context, node->inputs.at[0]->shape, node->contraction.depth_rank);
    if (node->kind == NODE_CONVOLVE)
        return trailing_count(context, node->inputs.at[1]->shape,
                              node->inputs.at[1]->shape.rank - 1);
    if (node->kind == NODE_WINDOW && node->inputs.count > 1)
        return shape_count(context, node->window->taps);
    return NULL;
}

const struct expr *reduced_count(struct context *context, const struct node *node) {
    struct tuple shape = node->inputs.at[0]->shape;
    return trailing_count(context, shape, shape.rank - node->outputs.at[0]->shape.rank);
}

const char *node_kind_name(enum node_kind kind) {
    static const char *const names[NODE_KIND_COUNT] = {
        [NODE_OPERATOR] = "operator",   [NODE_MAP] = "map",
        [NODE_IOTA] = "iota",           [NODE_VIEW] = "view",
        [NODE_GATHER] = "gather",       [NODE_CONCAT] = "concat",
        [NODE_REDUCE] = "reduce",       [NODE_SCAN] = "scan",
        [NODE_SCATTER] = "scatter",     [NODE_CONTRACT] = "contract",
        [NODE_CONVOLVE] = "convolve",   [NODE_WINDOW] = "window",
        [NODE_ROUTINE] = "routine",     [NODE_REQUIRE] = "require",
        [NODE_MEASURE] = "measure",     [NODE_PROBE] = "probe",
        [NODE_TRANSFORM] = "transform", [NODE_IF] = "if",
        [NODE_LOOP] = "loop",
    };
    return names[kind];
}

const struct attribute *attribute_find(const struct attributes *attributes, const char *name) {
    for (size_t i = 0; i < attributes->count; i++)
        if (string_equal(attributes->at[i].name, name))
            return &attributes->at[i];
    return NULL;
}

int64_t int_attribute_or(const struct node *node, const char *name, int64_t fallback) {
    const struct attribute *attribute = attribute_find(&node->onnx->attributes, name);
    return attribute ? attribute->ints.at[0] : fallback;
}

double float_attribute_or(const struct node *node, const char *name, double fallback) {
    const struct attribute *attribute = attribute_find(&node->onnx->attributes, name);
    return attribute ? attribute->floats.at[0] : fallback;
}
