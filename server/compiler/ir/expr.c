// Interning of expressions, and their normal form as polynomials.
#include "server/compiler/ir/expr_internal.h"

#include "server/compiler/base/table.h"

#include <string.h>

// Past these an expression would take too long to simplify or print. Real models stay far below.
enum { MAX_TERMS = 256, MAX_EXPR_SIZE = 20000 };

static _Noreturn void refuse_complexity(struct context *context) {
    refuse(context, "a size or an index is too complicated to follow\n"
                    "  if input dimensions are free, fix some of them or raise their lower bounds");
}

static void measure(struct expr *expr) {
    expr->size = 1;
    expr->has_variables = expr->kind == EXPR_VARIABLE;
    if (expr->right) {
        expr->size += expr->left->size + expr->right->size;
        expr->has_variables = expr->left->has_variables || expr->right->has_variables;
    }
    for (size_t i = 0; i < expr->term_count; i++) {
        expr->size += expr->terms[i].factor->size;
        expr->has_variables |= expr->terms[i].factor->has_variables;
    }
    if (expr->size > MAX_EXPR_SIZE)
        refuse_complexity(expr->context);
}

static const struct expr *intern(struct expr draft) {
    struct context *context = draft.context;
    if (!context->expressions)
        context->expressions = table_new(context);
    enum { FIXED_WORDS = 7 };
    int64_t key[FIXED_WORDS + 2 * MAX_TERMS];
    const int64_t fixed[FIXED_WORDS] = {
        draft.kind, draft.id,   (intptr_t)draft.left, (intptr_t)draft.right,
        draft.low,  draft.high, draft.constant};
    memcpy(key, fixed, sizeof fixed);
    size_t words = FIXED_WORDS;
    for (size_t i = 0; i < draft.term_count; i++) {
        key[words++] = draft.terms[i].coefficient;
        key[words++] = (intptr_t)draft.terms[i].factor;
    }
    void **slot = table_slot(context->expressions, key, words * sizeof *key);
    if (!*slot) {
        draft.terms = duplicate(context, draft.terms, draft.term_count, sizeof *draft.terms);
        measure(&draft);
        expr_bound(&draft);
        *slot = duplicate(context, &draft, 1, sizeof draft);
    }
    const struct expr *expr = *slot;
    bool is_saturated = expr->low == INT64_MIN || expr->low == INT64_MAX;
    if (expr->low == expr->high && !is_saturated && !expr_is_constant(expr))
        return expr_constant(context, expr->low);
    return expr;
}

const struct expr *expr_constant(struct context *context, int64_t value) {
    return intern((struct expr){.context = context, .kind = EXPR_SUM, .constant = value});
}

const struct expr *expr_symbol(struct context *context, int id, const char *name, int64_t low,
                               int64_t high) {
    return intern((struct expr){
        .context = context, .kind = EXPR_SYMBOL, .id = id, .name = name, .low = low, .high = high});
}

const struct expr *expr_variable(int id, const struct expr *extent) {
    return intern(
        (struct expr){.context = extent->context, .kind = EXPR_VARIABLE, .id = id, .left = extent});
}

const struct expr *expr_atom(enum expr_kind kind, const struct expr *left,
                             const struct expr *right) {
    return intern(
        (struct expr){.context = left->context, .kind = kind, .left = left, .right = right});
}

bool expr_is_constant(const struct expr *expr) {
    return expr->kind == EXPR_SUM && expr->term_count == 0;
}

bool expr_is(const struct expr *expr, int64_t value) {
    return expr_is_constant(expr) && expr->constant == value;
}

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

int expr_compare(const struct expr *a, const struct expr *b) {
    if (a == b)
        return 0;
    int order = compare_numbers(a->kind, b->kind);
    order = order ? order : compare_numbers(a->id, b->id);
    order = order ? order : compare_numbers((int64_t)a->term_count, (int64_t)b->term_count);
    order = order || !a->left ? order : expr_compare(a->left, b->left);
    order = order || !a->right ? order : expr_compare(a->right, b->right);
    for (size_t i = 0; !order && i < a->term_count; i++) {
        order = expr_compare(a->terms[i].factor, b->terms[i].factor);
        order = order ? order : compare_numbers(a->terms[i].coefficient, b->terms[i].coefficient);
    }
    order = order ? order : compare_numbers(a->low, b->low);
    order = order ? order : compare_numbers(a->high, b->high);
    return order ? order : compare_numbers(a->constant, b->constant);
}

// Returns a + b * scale.
static int64_t add_scaled_number(struct context *context, int64_t a, int64_t b, int64_t scale) {
    int64_t result;
    if (__builtin_mul_overflow(b, scale, &result) || __builtin_add_overflow(a, result, &result))
        refuse(context, "a size or an index doesn't fit in 64 bits");
    return result;
}

// Returns a + b * scale, by merging the two ordered lists of terms.
static const struct expr *add_scaled(const struct expr *a, const struct expr *b, int64_t scale) {
    struct context *context = a->context;
    struct term terms[MAX_TERMS];
    size_t count = 0;
    for (size_t i = 0, j = 0; i < term_count(a) || j < term_count(b);) {
        int order = i == term_count(a)   ? 1
                    : j == term_count(b) ? -1
                                         : expr_compare(term_at(a, i).factor, term_at(b, j).factor);
        struct term term = order <= 0 ? term_at(a, i++) : (struct term){0, term_at(b, j).factor};
        if (order >= 0)
            term.coefficient =
                add_scaled_number(context, term.coefficient, term_at(b, j++).coefficient, scale);
        if (term.coefficient != 0 && count == MAX_TERMS)
            refuse_complexity(context);
        if (term.coefficient != 0)
            terms[count++] = term;
    }
    int64_t constant = add_scaled_number(context, a->constant, b->constant, scale);
    if (count == 1 && constant == 0 && terms[0].coefficient == 1)
        return terms[0].factor;
    return intern((struct expr){.context = context,
                                .kind = EXPR_SUM,
                                .constant = constant,
                                .terms = terms,
                                .term_count = count});
}

const struct expr *expr_add(const struct expr *a, const struct expr *b) {
    return expr_is(a, 0) ? b : expr_is(b, 0) ? a : add_scaled(a, b, 1);
}

const struct expr *expr_sub(const struct expr *a, const struct expr *b) {
    return add_scaled(a, b, -1);
}

const struct expr *expr_plus(const struct expr *a, int64_t b) {
    return b == 0 ? a : add_scaled(a, expr_constant(a->context, b), 1);
}

const struct expr *expr_times(const struct expr *a, int64_t b) {
    return b == 1 ? a : add_scaled(expr_constant(a->context, 0), a, b);
}

// Merges two ordered chains of atoms.
static const struct expr *multiply_factors(const struct expr *a, const struct expr *b) {
    if (!a || !b)
        return a ? a : b;
    if (expr_compare(first_atom(a), first_atom(b)) > 0)
        return multiply_factors(b, a);
    return expr_atom(EXPR_PRODUCT, first_atom(a), multiply_factors(other_atoms(a), b));
}

const struct expr *expr_mul(const struct expr *a, const struct expr *b) {
    const struct expr *product = expr_times(a, b->constant);
    for (size_t j = 0; j < term_count(b); j++) {
        struct term right = term_at(b, j);
        const struct expr *row = expr_times(right.factor, a->constant);
        for (size_t i = 0; i < term_count(a); i++) {
            struct term left = term_at(a, i);
            row = add_scaled(row, multiply_factors(left.factor, right.factor), left.coefficient);
        }
        product = add_scaled(product, row, right.coefficient);
    }
    return product;
}

const struct expr *factor_divide(const struct expr *factor, const struct expr *divisor) {
    const struct expr *quotient = NULL;
    for (const struct expr *rest = factor; rest; rest = other_atoms(rest)) {
        if (divisor && first_atom(rest) == first_atom(divisor))
            divisor = other_atoms(divisor);
        else
            quotient = multiply_factors(quotient, first_atom(rest));
    }
    return divisor ? NULL : quotient ? quotient : expr_constant(factor->context, 1);
}

const struct expr *expr_cofactor(const struct expr *expr, const struct expr *atom) {
    const struct expr *cofactor = expr_constant(expr->context, 0);
    for (size_t i = 0; i < term_count(expr); i++) {
        const struct expr *quotient = factor_divide(term_at(expr, i).factor, atom);
        if (quotient)
            cofactor = add_scaled(cofactor, quotient, term_at(expr, i).coefficient);
    }
    return cofactor;
}
