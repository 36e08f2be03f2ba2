// Interval arithmetic on the elements of tensors.
//
// It allows for all that generated code may do: fused multiply-adds, sums in any order, flushed
// subnormals, and polynomials in place of library functions.
#ifndef KILN_COMPILER_INTERVAL_H
#define KILN_COMPILER_INTERVAL_H

#include "server/compiler/ir/expr.h"
#include "server/compiler/ir/operation.h"

// Every element lies between the bounds, inclusive, or else is NaN.
struct interval {
    double low, high;
    bool may_be_nan;
};

struct interval interval_of_type(enum dtype dtype);
struct interval interval_of_element(enum dtype dtype, const void *elements, size_t index);
struct interval interval_of_size(const struct expr *size);
struct interval interval_join(struct interval x, struct interval y);
bool interval_covers(struct interval outer, struct interval inner);
// Moves each bound outwards by this share of its magnitude.
struct interval interval_loosen(struct interval x, double share);

// These give results as real numbers, as if `dtype` had no limits.

// `dtype` is the result's. A second operand that is the first itself has the same address.
struct interval interval_apply(enum operation operation, enum dtype dtype,
                               const struct interval *const operands[MAX_OPERANDS]);
// Of a reduction of `count` elements, and of each step on the way.
struct interval interval_reduce(enum operation operation, enum dtype dtype, struct interval x,
                                const struct expr *count);

// What real numbers become as elements of a type, which may round, truncate or wrap them.
struct interval interval_stored_as(enum dtype dtype, struct interval x);

#endif
