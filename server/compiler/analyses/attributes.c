// The analysis `attributes`: all that the graph hash covers beyond the graph's structure.
#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/report.h"
#include "server/compiler/base/text.h"

enum { MAX_SPELLED_ELEMENTS = 8 };

static const char *digest_text(struct context *context, const struct value *constant) {
    struct digest digest = constant_digest(context, constant);
    return digest_to_hex(&digest, allocate(context, DIGEST_HEX_SIZE, 1));
}

static struct row add_element(struct row node, const struct attribute *attribute) {
    struct row row = next_row(node.report, "attributes");
    put_row(row, "node", node);
    put_text(row, "name", attribute->name);
    put_text(row, "kind", attribute_kind_word(attribute->kind));
    return row;
}

static void describe_attribute(struct context *context, struct row node,
                               const struct attribute *attribute) {
    for_each (integer, attribute->ints)
        put_integer(add_element(node, attribute), "integer", integer);
    for_each (real, attribute->floats)
        put_real(add_element(node, attribute), "real", real);
    for_each (string, attribute->strings)
        put_text(add_element(node, attribute), "text", string);
    if (attribute->ints.count + attribute->floats.count + attribute->strings.count > 0)
        return;
    struct row row = add_element(node, attribute);
    if (attribute->tensor) {
        put_text(row, "text", constant_text(context, attribute->tensor));
        put_text(row, "digest", digest_text(context, attribute->tensor));
    }
}

static struct attribute abridged(struct attribute attribute, bool *is_cut) {
    size_t *counts[] = {&attribute.ints.count, &attribute.floats.count, &attribute.strings.count};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *is_cut |= *counts[i] > MAX_SPELLED_ELEMENTS;
        *counts[i] = *counts[i] > MAX_SPELLED_ELEMENTS ? MAX_SPELLED_ELEMENTS : *counts[i];
    }
    return attribute;
}

static void describe_node(struct context *context, struct row row, const struct node *node) {
    struct text all = {.context = context};
    for_each (attribute, node->onnx->attributes) {
        describe_attribute(context, row, &attribute);
        bool is_cut = false;
        attribute = abridged(attribute, &is_cut);
        text_add_item(&all, " ", attribute_text(context, &attribute));
        text_add(&all, "%s", is_cut ? ",..." : "");
    }
    put_text(row, "attributes", all.chars);
}

static const char *declared_text(struct context *context, const struct declaration *declaration) {
    struct text axes = {.context = context};
    for_each (axis, declaration->axes)
        text_add_item(&axes, ",",
                      axis.size >= 0 ? format(context, "%" PRId64, axis.size)
                      : axis.name    ? axis.name
                                     : "?");
    const char *type = declaration->dtype == DTYPE_NONE ? "?" : dtype_name(declaration->dtype);
    return declaration->has_shape ? format(context, "%s[%s]", type, text_string(&axes)) : type;
}

// The model's own inputs and outputs are the first rows of their tables.
static void describe_declarations(struct context *context, struct report *report, const char *table,
                                  const struct declarations *declarations) {
    for (size_t i = 0; i < declarations->count; i++)
        put_text((struct row){report, table, i}, "declared",
                 declared_text(context, &declarations->at[i]));
}

static void describe(struct program *program, struct report *report) {
    struct context *context = program->context;
    const struct model_graph *graph = analysis_graph(program);
    for_each (node, graph->nodes)
        describe_node(context, node_row(report, node), node);
    for_each (value, graph->values) {
        if (!value->is_constant)
            continue;
        check_cancelled(context);
        put_text(value_row(report, value), "contents", constant_text(context, value));
        put_text(value_row(report, value), "digest", digest_text(context, value));
    }
    describe_declarations(context, report, "parameters", &program->inputs);
    describe_declarations(context, report, "results", &program->outputs);
}

static const struct column columns[] = {
    {NODES, "attributes", COMPILER_TEXT, "Its attributes, with defaults; long lists are cut"},
    {VALUES, "contents", COMPILER_TEXT, "A constant's type, and its elements if they are few"},
    {VALUES, "digest", COMPILER_TEXT, "A digest of a constant's type and elements"},
    {"attributes", "node", COMPILER_INTEGER, "The node that has the attribute"},
    {"attributes", "name", COMPILER_TEXT, "Its name; a list has a row for each element"},
    {"attributes", "kind", COMPILER_TEXT,
     "int, float, string, ints, floats, strings, tensor, graph or other"},
    {"attributes", "integer", COMPILER_INTEGER, "An int"},
    {"attributes", "real", COMPILER_REAL, "A float"},
    {"attributes", "text", COMPILER_TEXT, "A string, or a tensor's contents"},
    {"attributes", "digest", COMPILER_TEXT, "A tensor's digest"},
    {"parameters", "declared", COMPILER_TEXT, "The type that the model declares for its input"},
    {"results", "declared", COMPILER_TEXT, "The element type that it declares for its output"},
    {0},
};

const struct analysis attributes_analysis = {
    .name = "attributes",
    .needs = GRAPH_ANALYSIS,
    .after = "canonicalize",
    .columns = columns,
    .describe = describe,
};
