// Puts nodes in the order in which a walk from the results finishes them.
//
// That order depends on the graph's structure alone, which makes it the canonical one.
#include "server/compiler/ir/graph.h"

enum mark { UNSEEN, OPEN, FINISHED };

// A node being visited, and the values that it waits for.
struct visit {
    struct node *node;
    struct values needs;
    size_t next;
};

struct walk {
    struct context *context;
    struct region *region;
    struct LIST_OF(struct visit) stack;
    struct values *captures; // values from enclosing regions, in the order found
};

static void order_region(struct context *context, struct region *region, struct values *captures);

static void open_node(struct walk *walk, struct node *node) {
    struct values needs = node->inputs;
    needs.capacity = needs.count; // so that adding to it makes a copy
    for_each (inner, node->regions)
        order_region(walk->context, inner, &needs);
    node->mark = OPEN;
    push(walk->context, &walk->stack, (struct visit){node, needs, 0});
}

static void reach(struct walk *walk, struct value *value) {
    struct node *node = value ? value_computer(value) : NULL;
    if (!node)
        return;
    if (node->region != walk->region) {
        push(walk->context, walk->captures, value);
    } else if (node->mark == UNSEEN) {
        open_node(walk, node);
    } else if (node->mark == OPEN) {
        struct blame blame;
        blame_node(walk->context, &blame, node);
        refuse(walk->context, "it depends on its own output: the graph has a cycle");
    }
}

static void order_region(struct context *context, struct region *region, struct values *captures) {
    for_each (node, region->nodes)
        node->mark = UNSEEN;
    region->nodes.count = 0;
    struct walk walk = {.context = context, .region = region, .captures = captures};
    push(context, &walk.stack, (struct visit){NULL, region->results, 0});
    while (walk.stack.count > 0) {
        struct visit *visit = &walk.stack.at[walk.stack.count - 1];
        if (visit->next < visit->needs.count) {
            reach(&walk, visit->needs.at[visit->next++]);
        } else if (--walk.stack.count > 0) {
            visit->node->mark = FINISHED;
            push(context, &region->nodes, visit->node);
        }
    }
}

void region_order(struct context *context, struct region *region) {
    order_region(context, region, &(struct values){0});
}
