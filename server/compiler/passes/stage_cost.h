// Estimates what the pass `stage` wins and loses, in cycles, at the dimensions' bounds.
#ifndef KILN_COMPILER_STAGE_COST_H
#define KILN_COMPILER_STAGE_COST_H

#include "server/compiler/passes/spans.h"

// The tasks along each axis.
struct task_counts {
    double along[MAX_RANK], all;
};

// Whether it has no more than a few operations for each element that it reads.
bool is_light_kernel(const struct outline *kernel);
// The kernel's arithmetic, were its operands in the first-level cache.
double kernel_cycles(const struct target *target, const struct outline *kernel);
// What it costs more in these parts: repeated work, short tiles, and starting its loops.
double cycles_lost(const struct target *target, const struct outline *kernel,
                   const struct part *loops, const struct task_counts *tasks);
// To move a byte, if `footprint` bytes pass through the caches before it is used again.
double cycles_per_byte(const struct target *target, double footprint);

#endif
