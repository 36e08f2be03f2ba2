// What can be proved about an expression's value: its interval, its sign, minima and maxima.
#include "server/compiler/ir/expr_internal.h"

// How many atoms one proof may replace by their bounds.
enum { PROOF_DEPTH = 4 };

// Bounds are computed exactly and then clamped. A bound at an end of int64_t means "none".
__extension__ typedef __int128 wide;

struct interval {
    wide low, high;
};

static const wide unbounded = (wide)1 << 100;

static wide clamp(wide value, wide low, wide high) {
    return value < low ? low : value > high ? high : value;
}

static struct interval interval_of(const struct expr *expr) {
    if (expr_is_constant(expr))
        return (struct interval){expr->constant, expr->constant};
    return (struct interval){expr->low == INT64_MIN ? -unbounded : expr->low,
                             expr->high == INT64_MAX ? unbounded : expr->high};
}

static wide multiply_bounds(wide a, wide b) {
    wide product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? unbounded : -unbounded;
    return clamp(product, -unbounded, unbounded);
}

static wide divide_bounds(wide a, wide b) {
    if (a == unbounded || a == -unbounded)
        return a;
    return a / b - (a % b < 0);
}

// For an operation that is monotonic in each operand, the extremes lie at the corners.
static struct interval corners(struct interval a, struct interval b, wide (*apply)(wide, wide)) {
    const wide values[] = {apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low),
                           apply(a.high, b.high)};
    struct interval result = {values[0], values[0]};
    for (size_t i = 1; i < COUNT_OF(values); i++) {
        result.low = values[i] < result.low ? values[i] : result.low;
        result.high = values[i] > result.high ? values[i] : result.high;
    }
    return result;
}

static wide lesser(wide a, wide b) {
    return a < b ? a : b;
}

static wide greater(wide a, wide b) {
    return a > b ? a : b;
}

static struct interval bound_sum(const struct expr *sum) {
    struct interval total = {sum->constant, sum->constant};
    bool has_low = true, has_high = true;
    for (size_t i = 0; i < sum->term_count; i++) {
        struct interval scale = {sum->terms[i].coefficient, sum->terms[i].coefficient};
        struct interval term = corners(interval_of(sum->terms[i].factor), scale, multiply_bounds);
        has_low &= term.low > -unbounded;
        has_high &= term.high < unbounded;
        total = (struct interval){total.low + term.low, total.high + term.high};
    }
    return (struct interval){has_low ? total.low : -unbounded, has_high ? total.high : unbounded};
}

static struct interval bound_pair(enum expr_kind kind, struct interval a, struct interval b) {
    struct interval divisor = {greater(b.low, 1), greater(b.high, 1)};
    switch (kind) {
    case EXPR_PRODUCT: return corners(a, b, multiply_bounds);
    case EXPR_DIV: return corners(a, divisor, divide_bounds);
    case EXPR_MOD:
        return (struct interval){0, lesser(divisor.high - 1, a.low < 0 ? unbounded : a.high)};
    case EXPR_MIN: return corners(a, b, lesser);
    default: return corners(a, b, greater);
    }
}

void expr_bound(struct expr *expr) {
    struct interval interval = {expr->low, expr->high};
    if (expr->kind == EXPR_SUM)
        interval = bound_sum(expr);
    else if (expr->kind == EXPR_VARIABLE)
        interval = (struct interval){0, greater(interval_of(expr->left).high - 1, 0)};
    else if (expr->kind != EXPR_SYMBOL)
        interval = bound_pair(expr->kind, interval_of(expr->left), interval_of(expr->right));
    expr->low = (int64_t)clamp(interval.low, INT64_MIN, INT64_MAX);
    expr->high = (int64_t)clamp(interval.high, INT64_MIN, INT64_MAX);
}

static bool prove(const struct expr *expr, int depth);

// Tries to prove `scale * atom + rest >= 0` from what the atom's operands say about it.
static bool prove_by_atom(const struct expr *expr, const struct expr *atom, int depth) {
    const struct expr *scale = expr_cofactor(expr, atom);
    if (scale->low < 0 && scale->high > 0)
        return false;
    bool falls = scale->high <= 0;
    const struct expr *rest = expr_sub(expr, expr_mul(scale, atom));
    if (atom->kind == EXPR_VARIABLE || atom->kind == EXPR_MOD) {
        const struct expr *extent = atom->kind == EXPR_MOD ? atom->right : atom->left;
        return prove(falls ? expr_add(rest, expr_mul(scale, expr_plus(extent, -1))) : rest, depth);
    }
    if (atom->kind == EXPR_DIV) {
        // With x / d > (x - d) / d and x / d <= x / d exactly, multiplied through by d.
        const struct expr *slack = expr_plus(atom->right, -1);
        const struct expr *dividend = falls ? atom->left : expr_sub(atom->left, slack);
        const struct expr *scaled =
            expr_add(expr_mul(rest, atom->right), expr_mul(scale, dividend));
        return atom->right->low > 0 && prove(expr_add(scaled, slack), depth);
    }
    bool by_left = prove(expr_add(rest, expr_mul(scale, atom->left)), depth);
    bool either_will_do = falls == (atom->kind == EXPR_MIN);
    if (by_left == either_will_do)
        return by_left;
    return prove(expr_add(rest, expr_mul(scale, atom->right)), depth);
}

// The atom to reason about next. An extremum that splits the proof into two cases loses nothing,
// and goes first; then the largest atom, since it may contain the others.
static const struct expr *choose_atom(const struct expr *expr) {
    const struct expr *best = NULL;
    for (size_t i = 0; i < term_count(expr); i++) {
        struct term term = term_at(expr, i);
        if (term.factor->kind == (term.coefficient > 0 ? EXPR_MIN : EXPR_MAX))
            return term.factor;
        for (const struct expr *rest = term.factor; rest; rest = other_atoms(rest)) {
            const struct expr *atom = first_atom(rest);
            bool is_plain = atom->kind == EXPR_SYMBOL ||
                            (atom->kind == EXPR_VARIABLE && expr_is_constant(atom->left));
            if (!is_plain && (!best || atom->size >= best->size))
                best = atom;
        }
    }
    return best;
}

// Proofs multiply expressions, which must not overflow on their account.
static bool is_modest(const struct expr *expr) {
    const int64_t limit = INT64_C(1) << 40;
    return expr->low > -limit && expr->high < limit && expr->size < 64;
}

static bool prove(const struct expr *expr, int depth) {
    if (expr->low >= 0 || expr->high < 0 || depth == 0 || !is_modest(expr))
        return expr->low >= 0;
    const struct expr *atom = choose_atom(expr);
    if (!atom || !is_modest(atom->left) || (atom->right && !is_modest(atom->right)))
        return false;
    return (atom->kind != EXPR_DIV || atom->right->high < 1 << 20) &&
           prove_by_atom(expr, atom, depth - 1);
}

bool expr_is_nonnegative(const struct expr *expr) {
    return prove(expr, PROOF_DEPTH);
}

bool expr_is_at_most(const struct expr *a, const struct expr *b) {
    if (a == b || a->high <= b->low || a->low > b->high)
        return a == b || a->high <= b->low;
    return expr_is_nonnegative(expr_sub(b, a));
}

// If `a` is an extremum of the same kind plus something, and `b` already beats one of its operands,
// returns `a` with the other operand alone.
static const struct expr *without_beaten_operand(enum expr_kind kind, const struct expr *a,
                                                 const struct expr *b) {
    for (size_t i = 0; i < term_count(a); i++) {
        struct term term = term_at(a, i);
        bool is_extremum = term.factor->kind == EXPR_MIN || term.factor->kind == EXPR_MAX;
        if (!is_extremum || (term.factor->kind == kind) != (term.coefficient > 0) ||
            !is_modest(term.factor->left) || !is_modest(term.factor->right))
            continue;
        const struct expr *rest = expr_sub(a, term_expr(term));
        const struct expr *ways[] = {
            expr_add(rest, expr_times(term.factor->left, term.coefficient)),
            expr_add(rest, expr_times(term.factor->right, term.coefficient))};
        for (int way = 0; way < 2; way++)
            if (kind == EXPR_MIN ? expr_is_at_most(b, ways[way]) : expr_is_at_most(ways[way], b))
                return ways[!way];
    }
    return a;
}

static const struct expr *extremum(enum expr_kind kind, const struct expr *a,
                                   const struct expr *b) {
    if (expr_is_at_most(a, b))
        return kind == EXPR_MIN ? a : b;
    if (expr_is_at_most(b, a))
        return kind == EXPR_MIN ? b : a;
    const struct expr *plain_a = without_beaten_operand(kind, a, b);
    const struct expr *plain_b = without_beaten_operand(kind, b, plain_a);
    if (plain_a != a || plain_b != b)
        return extremum(kind, plain_a, plain_b);
    return expr_compare(a, b) > 0 ? expr_atom(kind, a, b) : expr_atom(kind, b, a);
}

const struct expr *expr_min(const struct expr *a, const struct expr *b) {
    return extremum(EXPR_MIN, a, b);
}

const struct expr *expr_max(const struct expr *a, const struct expr *b) {
    return extremum(EXPR_MAX, a, b);
}

const struct expr *expr_at_most(const struct expr *a, int64_t b) {
    return expr_min(a, expr_constant(a->context, b));
}

const struct expr *expr_at_least(const struct expr *a, int64_t b) {
    return expr_max(a, expr_constant(a->context, b));
}
