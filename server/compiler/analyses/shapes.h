// The analysis `shapes`. Passes find the same in each value's own fields.
#ifndef KILN_COMPILER_SHAPES_H
#define KILN_COMPILER_SHAPES_H

#include "server/compiler/analyses/report.h"

// Fills the row's columns of `shapes`, if that was asked for.
void put_type(struct row row, struct context *context, const struct value *value);

#endif
