// Builds ifs and loops, and their regions.
#include "server/compiler/primitives/builder_internal.h"

struct builder builder_inside(const struct builder *b) {
    struct builder inner = builder_for(b->program, NEW(b->context, struct region));
    inner.source = b->source;
    inner.repetitions = b->repetitions;
    return inner;
}

struct value *add_parameter(struct builder *b, enum dtype dtype, struct tuple shape) {
    struct value *parameter = value_new(&b->program->graph, dtype, shape);
    push(b->context, &b->region->parameters, parameter);
    return parameter;
}

void add_result(struct builder *b, struct value *x) {
    push(b->context, &b->region->results, demand(b, x, DEMAND_STORED));
}

static void check_same_tensor_type(struct builder *b, const struct value *x,
                                   const struct value *y) {
    if (x->dtype != y->dtype || !tuple_equal(x->shape, y->shape))
        refuse(b->context, "one value must be both %s and %s", value_type_text(b->context, x),
               value_type_text(b->context, y));
}

struct values build_if(struct builder *b, struct value *condition, struct region *then,
                       struct region *otherwise) {
    condition = demand(b, condition, DEMAND_STORED);
    struct node *node = start_node(b, NODE_IF, &condition, 1);
    push(b->context, &node->regions, then);
    push(b->context, &node->regions, otherwise);
    for (size_t i = 0; i < then->results.count; i++) {
        check_same_tensor_type(b, then->results.at[i], otherwise->results.at[i]);
        add_output(b, node, then->results.at[i]->dtype, then->results.at[i]->shape);
    }
    place_node(b, node);
    return node->outputs;
}

struct values build_loop(struct builder *b, struct value *limit, struct values carried,
                         struct region *body, const struct expr *capacity) {
    limit = demand(b, limit, DEMAND_STORED);
    struct node *node = start_node(b, NODE_LOOP, &limit, 1);
    node->expr = capacity;
    push(b->context, &node->regions, body);
    add_output(b, node, DTYPE_INT64, (struct tuple){0});
    for (size_t i = 0; i < body->results.count; i++) {
        const struct value *result = body->results.at[i];
        if (i >= carried.count) {
            add_output(b, node, result->dtype, tuple_insert(result->shape, 0, capacity));
            continue;
        }
        check_same_tensor_type(b, carried.at[i], body->parameters.at[1 + i]);
        check_same_tensor_type(b, carried.at[i], result);
        push(b->context, &node->inputs, demand(b, carried.at[i], DEMAND_STORED));
        add_output(b, node, result->dtype, result->shape);
    }
    place_node(b, node);
    return node->outputs;
}
