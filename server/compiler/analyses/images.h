// The analysis `images`: which of the model's values each primitive value has the elements of.
#ifndef KILN_COMPILER_IMAGES_H
#define KILN_COMPILER_IMAGES_H

#include "server/compiler/analyses/analysis.h"

// Numbers of the analysis `graph`, in ascending order.
struct value_numbers LIST_OF(size_t);

// By value. Only originals have any.
static inline const struct value_numbers *analysis_images(struct program *program) {
    return analysis_result(program, IMAGES_ANALYSIS);
}

// The first value that has the same elements, in any order, after the passes' replacements.
struct value *original_of(struct value *value);

#endif
