// The dataflow solver. See build_loop for how a loop's values line up.
//
// Facts stay from one visit of a loop to the next, so an inner loop that has settled takes a single
// round, and nesting doesn't multiply the work.
#include "server/compiler/analyses/dataflow.h"

// Enough for a value that is clamped, or that passes through a few carried values, to settle.
enum { ROUNDS_BEFORE_WIDENING = 3 };

static void forward_through_if(struct dataflow *flow, const struct node *node) {
    for_each (branch, node->regions) {
        solve_forward(flow, branch);
        for (size_t i = 0; i < node->outputs.count; i++)
            flow->join(flow, node->outputs.at[i], branch->results.at[i], false);
    }
}

static void forward_through_loop(struct dataflow *flow, const struct node *node) {
    const struct region *body = node->regions.at[0];
    struct value *const *parameters = body->parameters.at;
    size_t count = body->parameters.count;
    for (size_t i = 1; i < count; i++)
        flow->join(flow, parameters[i], node->inputs.at[i], false);
    bool has_changed = true;
    for (int round = 0; has_changed; round++) {
        solve_forward(flow, body);
        has_changed = false;
        for (size_t i = 1; i < count; i++)
            has_changed |= flow->join(flow, parameters[i], body->results.at[i - 1],
                                      round >= ROUNDS_BEFORE_WIDENING);
    }
    // Not from the parameters, which may have been widened.
    for (size_t i = 1; i < node->outputs.count; i++) {
        flow->join(flow, node->outputs.at[i], body->results.at[i - 1], false);
        if (i < count)
            flow->join(flow, node->outputs.at[i], node->inputs.at[i], false);
    }
}

void solve_forward(struct dataflow *flow, const struct region *region) {
    for_each (node, region->nodes) {
        check_cancelled(flow->context);
        flow->transfer(flow, node);
        if (node->kind == NODE_IF)
            forward_through_if(flow, node);
        else if (node->kind == NODE_LOOP)
            forward_through_loop(flow, node);
    }
}

static void backward_through_if(struct dataflow *flow, const struct node *node) {
    for_each (branch, node->regions) {
        for (size_t i = 0; i < node->outputs.count; i++)
            flow->join(flow, branch->results.at[i], node->outputs.at[i], false);
        solve_backward(flow, branch);
    }
}

static void backward_through_loop(struct dataflow *flow, const struct node *node) {
    const struct region *body = node->regions.at[0];
    struct value *const *parameters = body->parameters.at;
    size_t count = body->parameters.count;
    for (size_t i = 1; i < node->outputs.count; i++)
        flow->join(flow, body->results.at[i - 1], node->outputs.at[i], false);
    bool has_changed = true;
    for (int round = 0; has_changed; round++) {
        solve_backward(flow, body);
        has_changed = false;
        for (size_t i = 1; i < count; i++)
            has_changed |= flow->join(flow, body->results.at[i - 1], parameters[i],
                                      round >= ROUNDS_BEFORE_WIDENING);
    }
    for (size_t i = 1; i < count; i++) {
        flow->join(flow, node->inputs.at[i], parameters[i], false);
        flow->join(flow, node->inputs.at[i], node->outputs.at[i], false);
    }
}

void solve_backward(struct dataflow *flow, const struct region *region) {
    for (size_t n = region->nodes.count; n-- > 0;) {
        const struct node *node = region->nodes.at[n];
        check_cancelled(flow->context);
        flow->transfer(flow, node);
        if (node->kind == NODE_IF)
            backward_through_if(flow, node);
        else if (node->kind == NODE_LOOP)
            backward_through_loop(flow, node);
    }
}
