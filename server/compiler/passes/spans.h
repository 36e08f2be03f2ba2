// Follows the part of a kernel that one task computes back to the parts of its inputs that it
// reads. Every result may be larger than needed, and none is smaller.
#ifndef KILN_COMPILER_SPANS_H
#define KILN_COMPILER_SPANS_H

#include "server/compiler/analyses/outlines.h"
#include "server/compiler/ir/staging.h"

// A span for each axis of a value.
struct part {
    struct span along[MAX_RANK];
};

// What the stages traced so far read of each value.
struct needs {
    struct context *context;
    struct need *of; // by value
    unsigned round, trace;
};

struct needs needs_new(struct program *program);
void needs_forget(struct needs *needs);
// Adds what a kernel reads, given the part of its loops that runs and the part of its root that
// those compute.
void needs_trace(struct needs *needs, const struct outline *kernel, const struct part *loops,
                 const struct part *held);
// How many of the traced kernels read the value. If any do, `part` is what they read together.
size_t needs_of(const struct needs *needs, const struct value *value, struct part *part);

struct part whole_part(void);
// The most elements that the part has.
double part_count(const struct part *part, struct tuple shape);

// Whether the generator of this kernel can loop over a part of it, and can cut this axis.
bool can_run_in_parts(const struct outline *kernel);
bool can_cut_axis(const struct outline *kernel, int axis);
// Between the part of the root and the part of the loops that computes it.
struct part loops_for_root(const struct outline *kernel, struct part root);
struct part root_for_loops(const struct outline *kernel, struct part loops);

#endif
