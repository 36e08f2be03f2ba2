// Lists nested regions, and what they read.
#include "server/compiler/analyses/region_tree.h"

static void add_region(struct context *context, struct region_tree *tree,
                       struct nested_region place) {
    place.number = tree->count;
    struct nested_region *nested = duplicate(context, &place, 1, sizeof place);
    push(context, tree, nested);
    for_each (node, place.region->nodes) {
        for_each (inner, node->regions)
            add_region(context, tree,
                       (struct nested_region){inner, node, nested, .depth = place.depth + 1});
    }
}

struct region_tree region_tree_of(struct context *context, struct region *outermost) {
    struct region_tree tree = {0};
    add_region(context, &tree, (struct nested_region){outermost});
    return tree;
}

static void add_unfolded(struct context *context, struct values values, struct values *reads) {
    for_each (value, values) {
        if (value && !value->is_folded)
            push(context, reads, value);
    }
}

static void add_reads(struct context *context, const struct node *node, struct values *reads) {
    add_unfolded(context, node->inputs, reads);
    for_each (region, node->regions) {
        for_each (inner, region->nodes)
            add_reads(context, inner, reads);
        add_unfolded(context, region->results, reads);
    }
}

struct values values_read_by(struct context *context, const struct node *node) {
    struct values reads = {0};
    add_reads(context, node, &reads);
    return reads;
}
