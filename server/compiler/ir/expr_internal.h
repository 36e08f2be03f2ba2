// What the files that implement expr.h share.
#ifndef KILN_COMPILER_EXPR_INTERNAL_H
#define KILN_COMPILER_EXPR_INTERNAL_H

#include "server/compiler/ir/expr.h"

// Any expression can be read as a sum: of its `constant` and these terms.
static inline size_t term_count(const struct expr *expr) {
    return expr->kind == EXPR_SUM ? expr->term_count : 1;
}

static inline struct term term_at(const struct expr *expr, size_t index) {
    return expr->kind == EXPR_SUM ? expr->terms[index] : (struct term){1, expr};
}

static inline const struct expr *term_expr(struct term term) {
    return expr_times(term.factor, term.coefficient);
}

// A factor is a chain of atoms. These give its first atom, and the rest or NULL.
static inline const struct expr *first_atom(const struct expr *factor) {
    return factor->kind == EXPR_PRODUCT ? factor->left : factor;
}

static inline const struct expr *other_atoms(const struct expr *factor) {
    return factor->kind == EXPR_PRODUCT ? factor->right : NULL;
}

// Interns a quotient, remainder, minimum or maximum as it stands.
const struct expr *expr_atom(enum expr_kind kind, const struct expr *left,
                             const struct expr *right);
// A total order that depends on structure alone, so that equal kernels print alike.
int expr_compare(const struct expr *a, const struct expr *b);
// factor / divisor if the divisor's atoms are all among the factor's; else NULL.
const struct expr *factor_divide(const struct expr *factor, const struct expr *divisor);
// The polynomial that `atom` is multiplied by in `expr`.
const struct expr *expr_cofactor(const struct expr *expr, const struct expr *atom);

// The greatest that an int64_t holds; 0 if both numbers are.
int64_t common_divisor(int64_t a, int64_t b);
// Sets `low` and `high` from the operands'.
void expr_bound(struct expr *expr);

#endif
