// The simplification of quotients and remainders, which is what makes reshapes free.
#include "server/compiler/ir/expr_internal.h"

// dividend = quotient * divisor + rest, for whatever divisor it was split by.
struct split {
    const struct expr *quotient, *rest;
};

int64_t floor_divide(int64_t a, int64_t b) {
    return b > 0 ? a / b - (a % b < 0) : 0;
}

int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = b == -1 ? 0 : a % b;
        a = b;
        b = rest;
    }
    return a == INT64_MIN ? INT64_C(1) << 62 : a < 0 ? -a : a;
}

static struct split split_by_number(const struct expr *dividend, int64_t divisor) {
    const struct expr *quotient =
        expr_constant(dividend->context, floor_divide(dividend->constant, divisor));
    const struct expr *rest =
        expr_constant(dividend->context, dividend->constant % divisor +
                                             (dividend->constant % divisor < 0 ? divisor : 0));
    for (size_t i = 0; i < term_count(dividend); i++) {
        struct term term = term_at(dividend, i);
        if (term.coefficient % divisor == 0)
            quotient = expr_add(quotient, expr_times(term.factor, term.coefficient / divisor));
        else
            rest = expr_add(rest, term_expr(term));
    }
    return (struct split){quotient, rest};
}

// One round of long division by the divisor's largest term, kept only if it shortens the dividend.
static struct split split_by_polynomial(const struct expr *dividend, const struct expr *divisor) {
    struct term lead = term_at(divisor, 0);
    for (size_t i = 1; i < term_count(divisor); i++)
        if (term_at(divisor, i).factor->size >= lead.factor->size)
            lead = term_at(divisor, i);
    const struct expr *zero = expr_constant(dividend->context, 0), *quotient = zero;
    if (lead.coefficient > 0)
        quotient = split_by_number(expr_cofactor(dividend, lead.factor), lead.coefficient).quotient;
    const struct expr *rest = expr_sub(dividend, expr_mul(quotient, divisor));
    bool is_shorter = rest->size < dividend->size || expr_is(rest, 0);
    return is_shorter ? (struct split){quotient, rest} : (struct split){zero, dividend};
}

static bool is_below(const struct expr *expr, const struct expr *limit) {
    return expr_is(expr, 0) ||
           (expr_is_nonnegative(expr) && expr_is_at_most(expr, expr_plus(limit, -1)));
}

// Looks for the largest unit u that divides `divisor`, with dividend = u * quotient + rest and the
// rest below u. Then the rest has no say in the division. Returns 1 if there is none.
static int64_t find_unit(const struct expr *dividend, int64_t divisor, struct split *split) {
    int64_t best = 1;
    for (size_t i = 0; i < term_count(dividend); i++) {
        int64_t unit = common_divisor(divisor, term_at(dividend, i).coefficient);
        if (unit <= best)
            continue;
        struct split candidate = split_by_number(dividend, unit);
        if (candidate.rest->low >= 0 && candidate.rest->high < unit) {
            best = unit;
            *split = candidate;
        }
    }
    return best;
}

// Finds a term that is just a quotient, with coefficient 1.
static const struct expr *find_inner_quotient(const struct expr *sum) {
    for (size_t i = 0; i < term_count(sum); i++)
        if (term_at(sum, i).coefficient == 1 && term_at(sum, i).factor->kind == EXPR_DIV &&
            term_at(sum, i).factor->right->low > 0)
            return term_at(sum, i).factor;
    return NULL;
}

// Divides what is left once the whole multiples are out.
static const struct expr *divide_rest(const struct expr *rest, const struct expr *divisor) {
    if (is_below(rest, divisor))
        return expr_constant(rest->context, 0);
    if (expr_is_constant(divisor)) {
        struct split split;
        int64_t unit = find_unit(rest, divisor->constant, &split);
        if (unit > 1)
            return expr_over(split.quotient, divisor->constant / unit);
    }
    // (x / a + y) / b is (x + a * y) / (a * b).
    const struct expr *inner = find_inner_quotient(rest);
    if (inner && inner->right->high < INT32_MAX && divisor->high < INT32_MAX)
        return expr_div(expr_add(inner->left, expr_mul(inner->right, expr_sub(rest, inner))),
                        expr_mul(inner->right, divisor));
    // (x % (a * b)) / a is (x / a) % b.
    if (rest->kind == EXPR_MOD && expr_is_constant(rest->right) && expr_is_constant(divisor) &&
        rest->right->constant % divisor->constant == 0)
        return expr_mod(expr_div(rest->left, divisor), expr_div(rest->right, divisor));
    return expr_atom(EXPR_DIV, rest, divisor);
}

static struct split split_by(const struct expr *dividend, const struct expr *divisor) {
    return expr_is_constant(divisor) ? split_by_number(dividend, divisor->constant)
                                     : split_by_polynomial(dividend, divisor);
}

const struct expr *expr_div(const struct expr *a, const struct expr *b) {
    if (b->high <= 0)
        return expr_constant(a->context, 0);
    struct split split = split_by(a, b);
    return expr_add(split.quotient, divide_rest(split.rest, b));
}

const struct expr *expr_mod(const struct expr *a, const struct expr *b) {
    if (b->high <= 0)
        return expr_constant(a->context, 0);
    const struct expr *rest = split_by(a, b).rest, *quotient = divide_rest(rest, b);
    if (expr_is_constant(quotient))
        return expr_sub(rest, expr_mul(quotient, b));
    if (!expr_is_constant(b))
        return expr_atom(EXPR_MOD, rest, b);
    struct split split;
    int64_t unit = find_unit(rest, b->constant, &split);
    if (unit > 1)
        return expr_add(expr_times(expr_mod(split.quotient, expr_over(b, unit)), unit), split.rest);
    if (rest->kind == EXPR_MOD && expr_is_constant(rest->right) &&
        rest->right->constant % b->constant == 0)
        return expr_mod(rest->left, b);
    return expr_atom(EXPR_MOD, rest, b);
}

const struct expr *expr_over(const struct expr *a, int64_t b) {
    return expr_div(a, expr_constant(a->context, b));
}

const struct expr *expr_over_up(const struct expr *a, int64_t b) {
    return expr_over(expr_plus(a, b - 1), b);
}

// Writes one remainder x % n as x - n * (x / n), if the quotient then cancels.
static const struct expr *expand_remainder(const struct expr *expr, const struct expr *remainder) {
    const struct expr *quotient = expr_div(remainder->left, remainder->right);
    const struct expr *expanded = expr_sub(remainder->left, expr_mul(remainder->right, quotient));
    return expr_add(expr, expr_mul(expr_cofactor(expr, remainder), expr_sub(expanded, remainder)));
}

static size_t count_divisions(const struct expr *expr) {
    size_t count = expr->kind == EXPR_DIV || expr->kind == EXPR_MOD;
    if (!expr->has_variables)
        return 0;
    if (expr->right)
        count += count_divisions(expr->left) + count_divisions(expr->right);
    for (size_t i = 0; i < expr->term_count; i++)
        count += count_divisions(expr->terms[i].factor);
    return count;
}

static const struct expr *recombine_once(const struct expr *expr) {
    size_t divisions = count_divisions(expr);
    for (size_t i = 0; divisions > 1 && i < term_count(expr); i++) {
        for (const struct expr *rest = term_at(expr, i).factor; rest; rest = other_atoms(rest)) {
            if (first_atom(rest)->kind != EXPR_MOD)
                continue;
            const struct expr *candidate = expand_remainder(expr, first_atom(rest));
            if (count_divisions(candidate) < divisions)
                return candidate;
        }
    }
    return expr;
}

const struct expr *expr_recombine(const struct expr *expr) {
    for (const struct expr *before = NULL; before != expr;) {
        before = expr;
        expr = recombine_once(expr);
    }
    return expr;
}
