// The machines that kiln generates code for. A target is mostly numbers.
#ifndef KILN_COMPILER_TARGET_H
#define KILN_COMPILER_TARGET_H

#include "server/compiler/base/list.h"
#include "server/compiler/ir/dtype.h"

struct target {
    const char *name, *description;
    int x86_level;     // 0 for another architecture, or none in particular
    const char *march; // the C compiler's flag, if it needs one
    int lanes;         // floats in a vector; 1 for scalar C
    // The register tile of matrix products: this many rows, of this many vectors.
    int tile_rows, tile_vectors;
    int cache_bytes; // what one core can count on in its second-level cache

    enum compiler_architecture architecture;
    // Portable C holds sums in arrays of this many, in loops that the C compiler can vectorize.
    int array_lanes;
    bool is_bare_metal; // it has one core and little memory, and kiln has no C compiler for it
    bool has_helium;    // Cortex-M's vector extension, which CMSIS-NN uses

    // Set by target_parse.
    struct strings flags;    // that the C compiler needs for this target's kernels
    struct strings features; // names from proto/cpu_features.h
    // Among the targets of one artifact: the next best or null, and the best, which lays out
    // weights.
    const struct target *fallback, *best;
};

// Null past the last.
const struct target *target_at(size_t index);
// Parses names with features, as in "x86-64,x86-64-v4+vnni", and returns the best of them.
const struct target *target_parse(struct context *context, const char *text);
// The names of a target and its fallbacks, the least first.
const char *target_list_text(struct context *context, const struct target *target);

bool target_has_feature(const struct target *target, const char *name);

// The elements of this type in a vector: 1 for a type that is computed one element at a time.
int target_lanes(const struct target *target, enum dtype dtype);
// The same for the sums of a product or a window, which may be an array.
int target_sum_lanes(const struct target *target, enum dtype dtype);

#endif
