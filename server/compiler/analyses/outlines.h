// The analysis `outlines`: what `fuse` has put into each kernel.
#ifndef KILN_COMPILER_OUTLINES_H
#define KILN_COMPILER_OUTLINES_H

#include "server/compiler/analyses/analysis.h"

struct outline {
    struct value *root;
    struct nodes nodes;        // producers first
    struct node *anchor;       // the node whose loops drive the kernel, or null
    struct nodes anchor_views; // those between the anchor and the root, in that order
    struct values inputs;      // the buffers that it reads, constants included
};

struct outlines {
    const struct outline **of; // by value: for the first output of each node that stores any
    size_t *readers;           // by value: the outlines and the regions' results that read it
    size_t value_count;
};

static inline const struct outlines *analysis_outlines(struct program *program) {
    return analysis_result(program, OUTLINES_ANALYSIS);
}

// That of its anchor. A kernel without one is a map.
static inline enum node_kind outline_kind(const struct outline *outline) {
    return outline->anchor ? outline->anchor->kind : NODE_MAP;
}

// The value whose shape the kernel's loops run over.
static inline const struct value *outline_domain(const struct outline *outline) {
    return outline->anchor ? outline->anchor->outputs.at[0] : outline->root;
}

#endif
