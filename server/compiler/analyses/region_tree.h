// How the regions of a graph nest. It serves operators and primitives alike.
#ifndef KILN_COMPILER_REGION_TREE_H
#define KILN_COMPILER_REGION_TREE_H

#include "server/compiler/ir/graph.h"

struct nested_region {
    struct region *region;
    const struct node *owner;           // null for the outermost
    const struct nested_region *parent; // likewise
    size_t number;                      // its place in the tree's list
    int depth;
};

// Each region comes before those inside it.
struct region_tree LIST_OF(struct nested_region *);

struct region_tree region_tree_of(struct context *context, struct region *outermost);

// What a node depends on: its inputs, and all that its regions read or return, but for constants.
struct values values_read_by(struct context *context, const struct node *node);

#endif
