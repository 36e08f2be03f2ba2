// The analysis `cuts`: the nodes that all data passes through, where the model can be split in two.
#include "server/compiler/analyses/cost.h"
#include "server/compiler/analyses/dominators.h"
#include "server/compiler/analyses/report.h"

static int64_t output_bytes(struct context *context, const struct node *node) {
    const struct expr *bytes = expr_constant(context, 0);
    for_each (output, node->outputs)
        bytes = expr_add(bytes, value_bytes(context, output));
    return at_bounds(bytes);
}

// Canonical order puts all that a node depends on before it.
static void describe(struct program *program, struct report *report) {
    const struct dominators *dominators = analysis_dominators(program);
    const struct node_cost *costs = analysis_cost(program);
    const struct expr *macs = expr_constant(program->context, 0);
    size_t counted = 0;
    for (const struct node *cut = dominators->first; cut;
         cut = dominators->after[cut->onnx->position]) {
        while (counted <= cut->onnx->position)
            macs = expr_add(macs, costs[counted++].macs);
        put_integer(node_row(report, cut), "cut_bytes", output_bytes(program->context, cut));
        put_integer(node_row(report, cut), "macs_so_far", at_bounds(macs));
    }
}

static const struct column columns[] = {
    {NODES, "cut_bytes", COMPILER_INTEGER, "What crosses if the model is split after this node"},
    {NODES, "macs_so_far", COMPILER_INTEGER, "The multiply-adds up to here"},
    {0},
};

const struct analysis cuts_analysis = {
    .name = "cuts",
    .needs = COST_ANALYSIS | DOMINATORS_ANALYSIS,
    .after = "infer",
    .columns = columns,
    .describe = describe,
};
