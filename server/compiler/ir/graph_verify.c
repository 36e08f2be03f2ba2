// The verifier of graphs, which runs after each pass.
#include "server/compiler/ir/graph.h"

struct verifier {
    struct context *context;
    bool *is_visible; // by value
};

static bool inputs_have_shape(const struct node *node, size_t first, struct tuple shape) {
    for (size_t i = first; i < node->inputs.count; i++)
        if (!tuple_equal(node->inputs.at[i]->shape, shape))
            return false;
    return true;
}

static bool map_is_typed(const struct node *node, const struct value *output) {
    const struct operation_info *info = operation_info(node->operation);
    if (node->inputs.count != (size_t)info->arity)
        return false;
    enum dtype operand = node->inputs.at[info->arity - 1]->dtype;
    bool converts = node->operation == OP_CAST || node->operation == OP_BITCAST;
    return inputs_have_shape(node, 0, output->shape) && dtype_is(operand, info->accepts) &&
           (converts || output->dtype == (info->is_comparison ? DTYPE_BOOL : operand));
}

static bool contraction_is_typed(const struct node *node, const struct value *output) {
    struct tuple a = node->inputs.at[0]->shape, b = node->inputs.at[1]->shape;
    int batch = node->contraction.batch_rank, depth = node->contraction.depth_rank;
    if (node->contraction.panel > 0)
        b = tuple_remove(b, batch);
    if (node->contraction.group)
        a.at[a.rank - 1] = expr_over_up(a.at[a.rank - 1], node->contraction.group);
    struct tuple rows = tuple_slice(output->shape, 0, output->shape.rank - 1);
    return b.rank == batch + depth + 1 && tuple_equal(tuple_slice(a, 0, a.rank - depth), rows) &&
           tuple_equal(tuple_slice(a, 0, batch), tuple_slice(b, 0, batch)) &&
           tuple_equal(tuple_slice(a, a.rank - depth, a.rank), tuple_slice(b, batch, b.rank - 1));
}

static bool primitive_is_typed(const struct node *node) {
    if (node->inputs.count == 0 || node->outputs.count != 1 || node->regions.count > 0)
        return true;
    const struct value *input = node->inputs.at[0], *output = node->outputs.at[0];
    size_t rank = (size_t)input->shape.rank;
    bool may_convert =
        node->kind == NODE_MAP || node->kind == NODE_ROUTINE || node->contraction.group;
    if (!may_convert && input->dtype != output->dtype)
        return false;
    switch (node->kind) {
    case NODE_MAP: return map_is_typed(node, output);
    case NODE_VIEW:
        return node->view->source.rank == input->shape.rank &&
               node->inputs.count == (node->view->padded_axes ? 2 : 1);
    case NODE_GATHER:
        return node->inputs.count == 1 + rank && inputs_have_shape(node, 1, output->shape);
    case NODE_SCATTER:
        return node->inputs.count == 2 + rank && tuple_equal(input->shape, output->shape) &&
               inputs_have_shape(node, 2, node->inputs.at[1]->shape);
    case NODE_REDUCE:
        return tuple_equal(tuple_slice(input->shape, 0, output->shape.rank), output->shape);
    case NODE_SCAN: return tuple_equal(input->shape, output->shape);
    case NODE_CONTRACT: return contraction_is_typed(node, output);
    default: return input->shape.rank == output->shape.rank || node->kind == NODE_ROUTINE;
    }
}

static void verify_uses(const struct verifier *verifier, const struct values *values) {
    for_each (value, *values) {
        if (value && !value->is_folded && !verifier->is_visible[value->id])
            defect(verifier->context, "value %zu is used where it isn't defined", value->id);
    }
}

static void set_visible(const struct verifier *verifier, const struct values *values,
                        bool visible) {
    for_each (value, *values) {
        if (verifier->is_visible[value->id] == visible)
            defect(verifier->context, "value %zu is defined twice", value->id);
        verifier->is_visible[value->id] = visible;
    }
}

static void verify_region(const struct verifier *verifier, const struct region *region) {
    set_visible(verifier, &region->parameters, true);
    for_each (node, region->nodes) {
        struct blame blame;
        blame_node(verifier->context, &blame, node);
        verify_uses(verifier, &node->inputs);
        if (node->kind != NODE_OPERATOR && !primitive_is_typed(node))
            defect(verifier->context, "a %s is ill-typed", node_kind_name(node->kind));
        for_each (inner, node->regions)
            verify_region(verifier, inner);
        set_visible(verifier, &node->outputs, true);
        blame_end(&blame);
    }
    verify_uses(verifier, &region->results);
    for_each (node, region->nodes)
        set_visible(verifier, &node->outputs, false);
    set_visible(verifier, &region->parameters, false);
}

void graph_verify(const struct graph *graph) {
    struct verifier verifier = {graph->context,
                                block_allocate(graph->context, graph->value_count, sizeof(bool))};
    verify_region(&verifier, graph->body);
    block_free(graph->context, verifier.is_visible);
}
