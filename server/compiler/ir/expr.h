// Integer expressions, for both the sizes of tensors and the indices into them.
//
// An expression is a polynomial over atoms: symbols, variables, quotients, remainders, minima and
// maxima. The constructors simplify, and intern what they build, so equal pointers mean equal
// values. Unequal pointers prove nothing. Expressions are immutable and know their context.
#ifndef KILN_COMPILER_EXPR_H
#define KILN_COMPILER_EXPR_H

#include "server/compiler/base/context.h"

enum expr_kind {
    EXPR_SUM,      // `constant` plus the terms; with no terms, a constant
    EXPR_VARIABLE, // an index, from 0 to below `left`
    EXPR_SYMBOL,   // a size that is known only at run time
    EXPR_PRODUCT,  // an atom `left`, times an atom or product `right`
    EXPR_DIV,      // rounded down
    EXPR_MOD,      // never negative
    EXPR_MIN,
    EXPR_MAX,
};

struct term {
    int64_t coefficient;
    const struct expr *factor; // never a sum
};

struct expr {
    struct context *context;
    enum expr_kind kind;
    int id;           // of a variable or symbol
    const char *name; // of a symbol, for messages
    const struct expr *left, *right;
    int64_t constant;
    const struct term *terms;
    size_t term_count;

    int64_t low, high; // inclusive bounds on its value
    size_t size;       // the number of nodes in it, written out as a tree
    bool has_variables;
};

const struct expr *expr_constant(struct context *context, int64_t value);
const struct expr *expr_symbol(struct context *context, int id, const char *name, int64_t low,
                               int64_t high);
// The index numbered `id` over an axis of `extent` elements. Over one element it is just 0.
const struct expr *expr_variable(int id, const struct expr *extent);

const struct expr *expr_add(const struct expr *a, const struct expr *b);
const struct expr *expr_sub(const struct expr *a, const struct expr *b);
const struct expr *expr_mul(const struct expr *a, const struct expr *b);
// A divisor is never negative. Should it be 0 at run time, the result is unspecified but harmless.
const struct expr *expr_div(const struct expr *a, const struct expr *b);
const struct expr *expr_mod(const struct expr *a, const struct expr *b);
const struct expr *expr_min(const struct expr *a, const struct expr *b);
const struct expr *expr_max(const struct expr *a, const struct expr *b);

// The same with a number on the right.
const struct expr *expr_plus(const struct expr *a, int64_t b);
const struct expr *expr_times(const struct expr *a, int64_t b);
const struct expr *expr_over(const struct expr *a, int64_t b);
const struct expr *expr_over_up(const struct expr *a, int64_t b);
const struct expr *expr_at_most(const struct expr *a, int64_t b);
const struct expr *expr_at_least(const struct expr *a, int64_t b);

bool expr_is_constant(const struct expr *expr);
bool expr_is(const struct expr *expr, int64_t value);
// These are true only where it can be proved, for every value of the symbols and variables.
bool expr_is_nonnegative(const struct expr *expr);
bool expr_is_at_most(const struct expr *a, const struct expr *b);

// Whether `goal` is at least 0 wherever all the facts are. It tries much harder, and is slower.
bool expr_follows(const struct expr *goal, const struct expr *const *facts, size_t count);

// An equal expression whose `high` may be far lower. It costs some hundred times the building.
const struct expr *expr_tighten(const struct expr *expr);

// Whether `expr` depends on a variable whose id is from `first` to `last`.
bool expr_mentions(const struct expr *expr, int first, int last);
// If expr is `stride * variable + rest`, with that variable in neither, the stride; else NULL.
const struct expr *expr_stride(const struct expr *expr, int id);
// The sum of the terms that depend on a variable whose id is from `first` to `last`.
const struct expr *expr_terms_with(const struct expr *expr, int first, int last);

// Rebuilds `expr` with each variable and symbol replaced by what `replace` returns for it.
typedef const struct expr *expr_replacer(const struct expr *leaf, const void *argument);
const struct expr *expr_rewrite(const struct expr *expr, expr_replacer *replace,
                                const void *argument);
// Replaces the variables numbered from `first` on by `values`, all at once.
const struct expr *expr_substitute(const struct expr *expr, int first,
                                   const struct expr *const *values, int count);
// Undoes the splitting of an index: turns `n * (x / n) + x % n` back into `x`.
const struct expr *expr_recombine(const struct expr *expr);

// The quotient of two numbers as expr_div has it: rounded down, and 0 for a divisor of 0.
int64_t floor_divide(int64_t a, int64_t b);
// The value with variable i at variables[i], and each symbol at its upper bound.
int64_t expr_evaluate(const struct expr *expr, const int64_t *variables);

// How expr_spell writes what differs between messages and C.
struct expr_style {
    const char *(*leaf)(const struct expr *leaf, void *argument);
    // A quotient, remainder, minimum or maximum as a call, given its spelled operands.
    const char *(*call)(enum expr_kind kind, const char *left, const char *right, void *argument);
    void *argument;
};

// Uses `/` and `%` only where C's mean the same, and style->call elsewhere.
const char *expr_spell(const struct expr *expr, const struct expr_style *style);
// For messages and dumps. A long size shows as its range.
const char *expr_text(const struct expr *expr);
// The same at any length.
const char *expr_full_text(const struct expr *expr);

#endif
