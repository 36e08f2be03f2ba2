// The analysis `graph`, whose view says what each row of a report is, and how they connect.
#include "server/compiler/analyses/graph.h"

#include "server/compiler/analyses/report.h"
#include "server/compiler/base/text.h"

static void add_values(struct context *context, struct model_graph *graph, struct values values) {
    for_each (value, values) {
        if (!value || graph->numbers[value->id] > 0)
            continue;
        push(context, &graph->values, value);
        graph->numbers[value->id] = graph->values.count;
    }
}

// In the order in which `canonicalize` gives out positions.
static void add_region(struct context *context, struct model_graph *graph,
                       const struct region *region) {
    add_values(context, graph, region->parameters);
    for_each (node, region->nodes) {
        push(context, &graph->nodes, node);
        add_values(context, graph, node->inputs);
        add_values(context, graph, node->outputs);
        for_each (inner, node->regions)
            add_region(context, graph, inner);
    }
    add_values(context, graph, region->results);
}

static void note_edges(struct context *context, struct model_graph *graph) {
    graph->inputs = NEW_ARRAY(context, struct values, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        for_each (input, graph->nodes.at[i]->inputs)
            push(context, &graph->inputs[i], input);
    }
    graph->makers = NEW_ARRAY(context, size_t, graph->values.count);
    for (size_t i = 0; i < graph->values.count; i++)
        graph->makers[i] = model_node_number(graph, graph->values.at[i]->producer);
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    struct model_graph *graph = NEW(context, struct model_graph);
    graph->id_count = program->graph.value_count;
    graph->numbers = NEW_ARRAY(context, size_t, graph->id_count);
    graph->regions = region_tree_of(context, program->graph.body);
    add_region(context, graph, program->graph.body);
    note_edges(context, graph);
    return graph;
}

size_t model_node_number(const struct model_graph *graph, const struct node *node) {
    node = !node || node->onnx ? node : node->source;
    return node && node->onnx->position < graph->nodes.count ? node->onnx->position : NO_NUMBER;
}

size_t model_value_number(const struct model_graph *graph, const struct value *value) {
    bool is_listed = value && value->id < graph->id_count && graph->numbers[value->id] > 0;
    return is_listed ? graph->numbers[value->id] - 1 : NO_NUMBER;
}

const char *region_attribute(const struct nested_region *nested) {
    for (size_t i = 0; nested->owner && i < nested->owner->onnx->attributes.count; i++)
        if (nested->owner->onnx->attributes.at[i].region == nested->region)
            return nested->owner->onnx->attributes.at[i].name;
    return NULL;
}

static const char *place_text(struct context *context, const struct origin *origin) {
    struct text text = {.context = context};
    for (; origin; origin = origin->parent)
        text_add_item(&text, " inside ", origin_text(context, origin));
    return text_string(&text);
}

static void describe_node(struct context *context, struct report *report, const struct node *node) {
    struct row row = node_row(report, node);
    put_row(row, "node", row);
    put_text(row, "name", node->onnx->origin.name);
    put_text(row, "op", node->onnx->type);
    put_text(row, "domain", node->onnx->domain);
    put_integer(row, "version", node->onnx->opset);
    put_text(row, "origin", place_text(context, &node->onnx->origin));
    for (size_t i = 0; i < node->inputs.count; i++) {
        struct row use = next_row(report, "inputs");
        put_row(use, "node", row);
        put_integer(use, "position", (int64_t)i);
        put_row(use, "value", value_row(report, node->inputs.at[i]));
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        put_integer(value_row(report, node->outputs.at[i]), "output", (int64_t)i);
}

static void describe_value(struct report *report, const struct value *value) {
    struct row row = value_row(report, value);
    put_row(row, "value", row);
    put_row(row, "node", node_row(report, value->producer));
    put_text(row, "value_name", value->name);
    put_text(row, "kind", value->is_constant ? "constant" : "computed");
}

// `names` are given for the model's own inputs and outputs.
static void describe_border(struct report *report, const char *table, size_t region,
                            struct values values, const struct declarations *names) {
    for (size_t i = 0; i < values.count; i++) {
        struct row row = next_row(report, table);
        put_integer(row, "region", (int64_t)region);
        put_integer(row, "position", (int64_t)i);
        put_row(row, "value", value_row(report, values.at[i]));
        put_text(row, "name", names ? names->at[i].name : NULL);
    }
}

static void describe_region(struct program *program, struct report *report,
                            const struct nested_region *nested) {
    const struct region *region = nested->region;
    struct row row = next_row(report, "regions");
    put_row(row, "region", row);
    put_row(row, "node", node_row(report, nested->owner));
    put_text(row, "attribute", region_attribute(nested));
    for_each (node, region->nodes)
        put_row(node_row(report, node), "region", row);
    for_each (parameter, region->parameters)
        put_text(value_row(report, parameter), "kind", nested->owner ? "parameter" : "input");
    describe_border(report, "parameters", row.index, region->parameters,
                    nested->owner ? NULL : &program->inputs);
    describe_border(report, "results", row.index, region->results,
                    nested->owner ? NULL : &program->outputs);
}

static void describe(struct program *program, struct report *report) {
    const struct model_graph *graph = analysis_graph(program);
    for_each (node, graph->nodes)
        describe_node(program->context, report, node);
    for_each (value, graph->values)
        describe_value(report, value);
    for_each (nested, graph->regions)
        describe_region(program, report, nested);
    char hex[DIGEST_HEX_SIZE];
    put_text(summary_row(report), "graph_hash", digest_to_hex(&program->graph_hash, hex));
}

static const struct column columns[] = {
    {NODES, "node", COMPILER_INTEGER, "The operator's position in canonical order"},
    {NODES, "name", COMPILER_TEXT, "Its name in the model"},
    {NODES, "op", COMPILER_TEXT, "Its operator"},
    {NODES, "domain", COMPILER_TEXT, "The operator's domain; empty for ONNX's own"},
    {NODES, "version", COMPILER_INTEGER, "The first opset in which the operator has this meaning"},
    {NODES, "region", COMPILER_INTEGER, "The region that it stands in"},
    {NODES, "origin", COMPILER_TEXT, "Where it stands in the file, as messages put it"},
    {VALUES, "value", COMPILER_INTEGER, "The value's number"},
    {VALUES, "node", COMPILER_INTEGER, "The node that computes it"},
    {VALUES, "output", COMPILER_INTEGER, "Which of that node's outputs it is"},
    {VALUES, "value_name", COMPILER_TEXT, "Its name in the model"},
    {VALUES, "kind", COMPILER_TEXT, "input, constant, computed, parameter or temporary"},
    {"inputs", "node", COMPILER_INTEGER, "The node that reads"},
    {"inputs", "position", COMPILER_INTEGER, "Which of its inputs this is"},
    {"inputs", "value", COMPILER_INTEGER, "What it reads; empty for an omitted input"},
    {"regions", "region", COMPILER_INTEGER, "The region's number; 0 is the model's graph"},
    {"regions", "node", COMPILER_INTEGER, "The node that it is a subgraph of"},
    {"regions", "attribute", COMPILER_TEXT, "The attribute that holds it"},
    {"parameters", "region", COMPILER_INTEGER, "The region that takes it"},
    {"parameters", "position", COMPILER_INTEGER, "Which of its parameters this is"},
    {"parameters", "value", COMPILER_INTEGER, "The value"},
    {"parameters", "name", COMPILER_TEXT, "The name of the model's input"},
    {"results", "region", COMPILER_INTEGER, "The region that returns it"},
    {"results", "position", COMPILER_INTEGER, "Which of its results this is"},
    {"results", "value", COMPILER_INTEGER, "The value"},
    {"results", "name", COMPILER_TEXT, "The name of the model's output"},
    {SUMMARY, "graph_hash", COMPILER_TEXT, "The graph hash"},
    {0},
};

const struct analysis graph_analysis = {
    .name = "graph",
    .after = "canonicalize",
    .is_lasting = true,
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
