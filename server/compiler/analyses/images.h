// The analysis `images`: which of the model's values each primitive value has the elements of.
#ifndef KILN_COMPILER_IMAGES_H
#define KILN_COMPILER_IMAGES_H

#include "server/compiler/analyses/analysis.h"

// Numbers of the analysis `graph`, in ascending order.
struct value_numbers LIST_OF(size_t);

// Both are by value.
struct images {
    // The first value that has the same elements, in any order, after the passes' replacements. It
    // is null for one that the graph doesn't define, such as a kernel's own scratch.
    struct value **originals;
    struct value_numbers *held; // only originals have any
};

static inline const struct images *analysis_images(struct program *program) {
    return analysis_result(program, IMAGES_ANALYSIS);
}

#endif
