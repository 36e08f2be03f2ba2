// The pass `unshare`: gives each use of a constant a value of its own.
//
// `canonicalize` has merged equal constants. A kernel would take one parameter for two that happen
// to be equal, so its text would depend on the weights. The artifact still stores them once.
#include "server/compiler/passes/passes.h"

static void unshare_in_region(struct graph *graph, const struct region *region, bool *is_used) {
    for_each (node, region->nodes) {
        for (size_t i = 0; i < node->inputs.count; i++) {
            struct value *x = node->inputs.at[i];
            if (x->is_folded && !x->producer && !x->is_literal && is_used[x->id])
                node->inputs.at[i] = constant_new(graph, x->dtype, x->shape, x->data);
            is_used[x->id] = true;
        }
        for_each (inner, node->regions)
            unshare_in_region(graph, inner, is_used);
    }
}

void unshare_constants(struct program *program) {
    struct graph *graph = &program->graph;
    unshare_in_region(graph, graph->body, NEW_ARRAY(program->context, bool, graph->value_count));
}
