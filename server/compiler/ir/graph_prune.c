// Removes the nodes that no result depends on.
#include "server/compiler/ir/graph.h"

static bool is_needed(const struct node *node, const bool *is_live) {
    for_each (output, node->outputs) {
        if (is_live[output->id] && !output->is_folded)
            return true;
    }
    return node->kind == NODE_REQUIRE || node->kind == NODE_MEASURE || node->kind == NODE_PROBE;
}

static void prune_region(struct region *region, bool *is_live) {
    for_each (result, region->results)
        is_live[result->id] = true;
    size_t first_kept = region->nodes.count;
    for (size_t i = region->nodes.count; i-- > 0;) {
        struct node *node = region->nodes.at[i];
        if (!is_needed(node, is_live))
            continue;
        region->nodes.at[--first_kept] = node;
        for_each (inner, node->regions)
            prune_region(inner, is_live);
        for_each (input, node->inputs) {
            if (input)
                is_live[input->id] = true;
        }
    }
    if (first_kept > 0) {
        region->nodes.at += first_kept;
        region->nodes.count = region->nodes.capacity = region->nodes.count - first_kept;
    }
}

void graph_prune(struct graph *graph) {
    bool *is_live = block_allocate(graph->context, graph->value_count, sizeof *is_live);
    prune_region(graph->body, is_live);
    block_free(graph->context, is_live);
}
