// The graph as text, for dumps.
#include "server/compiler/ir/graph.h"

#include "server/compiler/base/text.h"
#include "server/compiler/ir/routine.h"

enum { MAX_SHOWN_ELEMENTS = 8 };

const char *constant_text(struct context *context, const struct value *value) {
    int64_t count = shape_max_count(value->shape);
    struct text text = {.context = context};
    for (int64_t i = 0; value->data && count <= MAX_SHOWN_ELEMENTS && i < count; i++) {
        union scalar element = scalar_load(value->dtype, value->data, (size_t)i);
        bool is_real = value->dtype == DTYPE_FLOAT || value->dtype == DTYPE_DOUBLE;
        text_add_item(&text, ", ",
                      is_real ? format(context, "%g", element.real)
                              : format(context, "%" PRId64, element.integer));
    }
    return format(context, "%s{%s}", value_type_text(context, value),
                  text.size > 0 || count == 0 ? text_string(&text) : "...");
}

static const char *uses_text(struct context *context, const struct values *values) {
    struct text text = {.context = context};
    for_each (value, *values) {
        text_add_item(&text, ", ",
                      !value             ? "_"
                      : value->is_folded ? constant_text(context, value)
                                         : format(context, "%%%zu", value->id));
    }
    return text_string(&text);
}

static const char *order_text(struct context *context, const struct value *value) {
    struct text text = {.context = context};
    bool is_row_major = true;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        text_add_item(&text, ",", format(context, "%d", value->order[axis]));
        is_row_major &= value->order[axis] == axis;
    }
    return is_row_major ? "" : format(context, " order(%s)", text_string(&text));
}

static const char *storage_text(struct context *context, const struct value *value) {
    if (value->slab)
        return format(context, " in slabs of %s", tuple_text(context, value->slab->extent));
    return value->is_stored ? " stored" : "";
}

static const char *definitions_text(struct context *context, const struct values *values) {
    struct text text = {.context = context};
    for_each (value, *values) {
        text_add_item(&text, ", ", format(context, "%%%zu", value->id));
        if (value->name)
            text_add(&text, " '%s'", printable(context, value->name));
        if (value->dtype != DTYPE_NONE)
            text_add(&text, ": %s%s%s", value_type_text(context, value), order_text(context, value),
                     storage_text(context, value));
    }
    return text_string(&text);
}

const char *attribute_items_text(struct context *context, const struct attribute *attribute) {
    struct text text = {.context = context};
    for_each (number, attribute->ints)
        text_add_item(&text, ",", format(context, "%" PRId64, number));
    for_each (number, attribute->floats)
        text_add_item(&text, ",", format(context, "%g", number));
    for_each (string, attribute->strings)
        text_add_item(&text, ",", string);
    if (attribute->tensor)
        text_add(&text, "%s", constant_text(context, attribute->tensor));
    return printable(context, text_string(&text));
}

const char *attribute_kind_word(enum attribute_kind kind) {
    static const char *const names[] = {
        [ATTRIBUTE_NONE] = "other",      [ATTRIBUTE_FLOAT] = "float",
        [ATTRIBUTE_INT] = "int",         [ATTRIBUTE_STRING] = "string",
        [ATTRIBUTE_TENSOR] = "tensor",   [ATTRIBUTE_GRAPH] = "graph",
        [ATTRIBUTE_FLOATS] = "floats",   [ATTRIBUTE_INTS] = "ints",
        [ATTRIBUTE_STRINGS] = "strings", [ATTRIBUTE_OTHER] = "other",
    };
    return names[kind];
}

const char *attribute_text(struct context *context, const struct attribute *attribute) {
    return format(context, "%s=%s", printable(context, attribute->name),
                  attribute->region ? "graph" : attribute_items_text(context, attribute));
}

static const char *quantizer_text(struct context *context, struct quantizer quantizer) {
    if (!quantizer.scale)
        return "_";
    return format(context, "%s * (q - %s)", constant_text(context, quantizer.scale),
                  quantizer.zero_point ? constant_text(context, quantizer.zero_point) : "0");
}

static const char *quantized_text(struct context *context, const struct node *node) {
    const struct quantized_operator *quantized = node->onnx->quantized;
    struct text inputs = {.context = context};
    for (size_t i = 0; i < node->inputs.count; i++)
        text_add_item(&inputs, ", ", quantizer_text(context, quantized->inputs[i]));
    return format(context, " quantized(%s) to %s within [%g, %g]", text_string(&inputs),
                  quantizer_text(context, quantized->output), quantized->low, quantized->high);
}

static const char *details_text(struct context *context, const struct node *node) {
    struct text text = {.context = context};
    for (size_t i = 0; node->onnx && i < node->onnx->attributes.count; i++)
        text_add(&text, " %s", attribute_text(context, &node->onnx->attributes.at[i]));
    if (node->onnx && node->onnx->quantized)
        text_add(&text, "%s", quantized_text(context, node));
    if (node->kind != NODE_MAP && node->operation != OP_NONE)
        text_add(&text, " by %s", operation_info(node->operation)->name);
    if (node->kind == NODE_CONCAT || node->kind == NODE_SCAN)
        text_add(&text, " axis %d", node->axis);
    if (node->kind == NODE_CONTRACT)
        text_add(&text, " batch %d depth %d panel %d", node->contraction.batch_rank,
                 node->contraction.depth_rank, node->contraction.panel);
    if (node->contraction.group)
        text_add(&text, " group %d", node->contraction.group);
    if (node->expr)
        text_add(&text, " %s", expr_text(node->expr));
    if (node->view)
        text_add(&text, " at %s", tuple_text(context, node->view->source));
    if (node->window)
        text_add(&text, " taps %s strides %s dilations %s before %s",
                 tuple_text(context, node->window->taps),
                 tuple_text(context, node->window->strides),
                 tuple_text(context, node->window->dilations),
                 tuple_text(context, node->window->before));
    return text_string(&text);
}

static const char *node_name(struct context *context, const struct node *node) {
    if (node->onnx)
        return printable(context, node->onnx->type);
    if (node->routine)
        return node->routine->name;
    return node->kind == NODE_MAP ? operation_info(node->operation)->name
                                  : node_kind_name(node->kind);
}

static void add_region(struct text *text, const struct region *region) {
    struct context *context = text->context;
    text_line(text, "(%s) {", definitions_text(context, &region->parameters));
    for_each (node, region->nodes) {
        text_line(text, "%s%s%s(%s)%s", definitions_text(context, &node->outputs),
                  node->outputs.count > 0 ? " = " : "", node_name(context, node),
                  uses_text(context, &node->inputs), details_text(context, node));
        for_each (inner, node->regions)
            add_region(text, inner);
    }
    text_line(text, "return %s", uses_text(context, &region->results));
    text_line(text, "}");
}

const char *graph_text(const struct graph *graph) {
    struct text text = {.context = graph->context};
    add_region(&text, graph->body);
    return text_string(&text);
}
