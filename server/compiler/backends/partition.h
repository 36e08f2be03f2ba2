// The partitioner's result, and what its files share.
#ifndef KILN_COMPILER_PARTITION_H
#define KILN_COMPILER_PARTITION_H

#include "server/compiler/analyses/region_tree.h"
#include "server/compiler/backends/backend.h"

// Why a pattern, or the offload that it would have been part of, left an operator with kiln.
struct near_miss {
    const struct pattern *pattern;
    const char *reason;
};

// Where an operator went.
struct placement {
    struct node *node;
    struct composite *composite; // these two are null if it stays with kiln
    struct offload *offload;
    struct LIST_OF(struct near_miss) near_misses; // one at most for each pattern
};

struct partition {
    struct LIST_OF(struct placement) placements; // of the main graph's operators, in their order
    struct LIST_OF(struct offload *) offloads;
};

// While the pass runs, a node's mark is its position among the placements.
struct placement *placement_of(const struct partition *partition, const struct node *node);
// Replaces what was noted before for that pattern.
void note_near_miss(struct context *context, struct placement *placement,
                    const struct pattern *pattern, const char *reason);

// Gives the placements their composites.
void match_patterns(struct program *program, struct partition *partition);
// Puts each composite into an offload.
void merge_composites(struct program *program, struct partition *partition);
// An operator that stands for the offload, takes over its outputs, and is lowered by the back end.
struct node *offload_operator(struct context *context, struct offload *offload);

#endif
