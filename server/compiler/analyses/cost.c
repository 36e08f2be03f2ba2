// The analysis `cost`. It counts the products among the primitives that `infer` has sketched, so it
// needs no formula for each operator.
#include "server/compiler/analyses/cost.h"

#include "server/compiler/analyses/control.h"
#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/report.h"
#include "server/compiler/base/text.h"
#include "server/compiler/library/library.h"

const struct expr *primitive_macs(struct context *context, const struct node *node) {
    const struct expr *depth = product_depth(context, node);
    return depth ? expr_mul(depth, shape_count(context, node->outputs.at[0]->shape))
                 : expr_constant(context, 0);
}

const struct expr *value_bytes(struct context *context, const struct value *value) {
    if (!value || value->dtype == DTYPE_NONE)
        return expr_constant(context, 0);
    return expr_times(shape_count(context, value->shape), (int64_t)dtype_size(value->dtype));
}

int64_t at_bounds(const struct expr *count) {
    return count->high == INT64_MAX ? INT64_MAX : expr_evaluate(count, NULL);
}

// Constants of these two types are shapes, axes, indices and masks.
static int64_t parameters_in(const struct value *value) {
    bool is_weight =
        value && value->is_constant && value->dtype != DTYPE_INT64 && value->dtype != DTYPE_BOOL;
    return is_weight ? shape_max_count(value->shape) : 0;
}

static struct node_cost cost_of_data(struct context *context, const struct node *node,
                                     const struct expr *runs) {
    struct node_cost cost = {expr_constant(context, 0), expr_constant(context, 0)};
    if (only_checks_relation(node->onnx))
        return cost;
    for_each (input, node->inputs) {
        cost.bytes = expr_add(cost.bytes, value_bytes(context, input));
        cost.parameters += parameters_in(input);
    }
    for_each (output, node->outputs)
        cost.bytes = expr_add(cost.bytes, value_bytes(context, output));
    cost.bytes = expr_mul(cost.bytes, runs);
    return cost;
}

// It is lowered to a convolution that also multiplies the zeros around its input and its taps.
static void count_transposed_convolution(struct context *context, const struct node *node,
                                         const struct expr *runs, struct node_cost *cost) {
    if (!string_equal(node->onnx->type, "ConvTranspose") || expr_is(cost->macs, 0))
        return;
    const struct expr *taps = shape_count(context, tuple_remove(node->inputs.at[1]->shape, 0));
    cost->macs = expr_mul(expr_mul(shape_count(context, node->inputs.at[0]->shape), taps), runs);
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    const struct model_graph *graph = analysis_graph(program);
    struct node_cost *costs = NEW_ARRAY(context, struct node_cost, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++)
        costs[i] = cost_of_data(context, graph->nodes.at[i], analysis_control(program)[i].runs);
    struct region_tree tree = region_tree_of(context, program->sketch);
    for_each (nested, tree) {
        const struct expr *runs = region_runs(context, nested);
        for_each (node, nested->region->nodes) {
            size_t i = model_node_number(graph, node);
            if (i != NO_NUMBER)
                costs[i].macs =
                    expr_add(costs[i].macs, expr_mul(primitive_macs(context, node), runs));
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        count_transposed_convolution(context, graph->nodes.at[i], analysis_control(program)[i].runs,
                                     &costs[i]);
    return costs;
}

static void put_cost(struct row row, struct node_cost cost) {
    put_integer(row, "macs", at_bounds(cost.macs));
    put_integer(row, "params", cost.parameters);
    put_integer(row, "bytes", at_bounds(cost.bytes));
    put_text(row, "macs_expression",
             expr_is_constant(cost.macs) ? NULL : expr_full_text(cost.macs));
    put_text(row, "bytes_expression",
             expr_is_constant(cost.bytes) ? NULL : expr_full_text(cost.bytes));
}

static void describe(struct program *program, struct report *report) {
    const struct model_graph *graph = analysis_graph(program);
    const struct node_cost *costs = analysis_cost(program);
    struct node_cost total = {expr_constant(program->context, 0),
                              expr_constant(program->context, 0)};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        check_cancelled(program->context);
        put_cost(node_row(report, graph->nodes.at[i]), costs[i]);
        total.macs = expr_add(total.macs, costs[i].macs);
        total.bytes = expr_add(total.bytes, costs[i].bytes);
    }
    for_each (value, graph->values)
        total.parameters += parameters_in(value);
    put_cost(summary_row(report), total);
}

static const struct column columns[] = {
    {NODES, "macs", COMPILER_INTEGER, "Multiply-adds in convolutions and matrix products"},
    {NODES, "params", COMPILER_INTEGER, "Elements of the weights that it reads"},
    {NODES, "bytes", COMPILER_INTEGER, "The size of its inputs and outputs, before any fusion"},
    {NODES, "macs_expression", COMPILER_TEXT, "The multiply-adds, if they depend on a dimension"},
    {NODES, "bytes_expression", COMPILER_TEXT, "The bytes, if they depend on a dimension"},
    {SUMMARY, "macs", COMPILER_INTEGER, "Multiply-adds of the whole model"},
    {SUMMARY, "params", COMPILER_INTEGER, "Elements of its weights, with equal ones counted once"},
    {SUMMARY, "bytes", COMPILER_INTEGER, "Bytes that its nodes read and write, before any fusion"},
    {SUMMARY, "macs_expression", COMPILER_TEXT, "The multiply-adds, if they depend on a dimension"},
    {SUMMARY, "bytes_expression", COMPILER_TEXT, "The bytes, if they depend on a dimension"},
    {0},
};

const struct analysis cost_analysis = {
    .name = "cost",
    .needs = GRAPH_ANALYSIS | CONTROL_ANALYSIS,
    .after = "infer",
    .is_lasting = true,
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
