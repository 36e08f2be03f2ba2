// Bounds the elements that known_element can't follow, so that they can still be sizes.
#ifndef KILN_COMPILER_BOUNDS_H
#define KILN_COMPILER_BOUNDS_H

#include "server/compiler/analyses/interval.h"
#include "server/compiler/primitives/builder.h"

// The greatest bound that is worth reserving room for.
enum { MAX_USEFUL_BOUND = 1 << 24 };

// Where the element at a row-major position lies. This holds in every run, unless an integer of 32
// or 64 bits wraps around from below its lowest value. `measure` catches that.
struct interval element_bounds(struct builder *b, struct value *x, int64_t position);
// As known_element, but an element that is never negative and has a useful bound is measured, once
// in each region. Null for any other.
const struct expr *bounded_element(struct builder *b, struct value *x, int64_t position);

#endif
