// Proves one inequality from others, by showing that its opposite contradicts them.
//
// Each row says that an expression is at least 0. Every factor in it counts as an unknown, tied to
// the others by further rows, and Fourier-Motzkin elimination removes them one by one. A minimum
// or a maximum makes two rows of one, or two cases.
#include "server/compiler/base/list.h"
#include "server/compiler/ir/expr_internal.h"

// A proof gives up past this many rows. Those of real accesses take some hundreds.
enum { MAX_STEPS = 20000 };

struct rows LIST_OF(const struct expr *);

struct system {
    struct context *context;
    int *steps;
    struct rows linear, cases, factors;
};

static bool contains(struct rows rows, const struct expr *row) {
    for_each (other, rows) {
        if (other == row)
            return true;
    }
    return false;
}

// Adding to the result leaves `rows` as it is.
static struct rows shared(struct rows rows) {
    rows.capacity = rows.count;
    return rows;
}

// Finds a term that is a minimum or a maximum, and gives the row with each operand in its place.
// With `is_both`, one for which the row needs both of those, and otherwise either.
static bool split(const struct expr *row, bool is_both, const struct expr *ways[2]) {
    for (size_t i = 0; i < term_count(row); i++) {
        struct term term = term_at(row, i);
        if (term.factor->kind != ((term.coefficient > 0) == is_both ? EXPR_MIN : EXPR_MAX))
            continue;
        const struct expr *rest = expr_sub(row, term_expr(term));
        ways[0] = expr_add(rest, expr_times(term.factor->left, term.coefficient));
        ways[1] = expr_add(rest, expr_times(term.factor->right, term.coefficient));
        return true;
    }
    return false;
}

static void assume(struct system *system, const struct expr *row);

static void assume_at_most(struct system *system, const struct expr *a, const struct expr *b) {
    assume(system, expr_sub(b, a));
}

static void describe_factor(struct system *system, const struct expr *factor) {
    struct context *context = system->context;
    if (factor->low > INT64_MIN)
        assume_at_most(system, expr_constant(context, factor->low), factor);
    if (factor->high < INT64_MAX)
        assume_at_most(system, factor, expr_constant(context, factor->high));
    const struct expr *atom = first_atom(factor), *scale = other_atoms(factor);
    if (atom->kind == EXPR_VARIABLE && (!scale || scale->low >= 0)) {
        const struct expr *last = expr_plus(atom->left, -1);
        assume_at_most(system, factor, scale ? expr_mul(last, scale) : last);
    }
    if ((factor->kind != EXPR_DIV && factor->kind != EXPR_MOD) || factor->right->low <= 0)
        return;
    const struct expr *rest =
        expr_sub(factor->left, expr_mul(expr_div(factor->left, factor->right), factor->right));
    if (factor->left->low >= 0) // what a divisor that isn't constant leaves of linearity
        assume_at_most(system, factor, factor->left);
    assume(system, rest);
    assume_at_most(system, rest, expr_plus(factor->right, -1));
    if (factor->kind == EXPR_MOD) {
        assume_at_most(system, factor, rest);
        assume_at_most(system, rest, factor);
    }
}

static void assume(struct system *system, const struct expr *row) {
    const struct expr *ways[2];
    if (++*system->steps > MAX_STEPS || contains(system->linear, row))
        return;
    if (split(row, true, ways)) {
        assume(system, ways[0]);
        assume(system, ways[1]);
        return;
    }
    if (split(row, false, ways)) {
        push(system->context, &system->cases, row);
        return;
    }
    push(system->context, &system->linear, row);
    for (size_t i = 0; i < term_count(row); i++) {
        const struct expr *factor = term_at(row, i).factor;
        if (!contains(system->factors, factor)) {
            push(system->context, &system->factors, factor);
            describe_factor(system, factor);
        }
    }
}

static int64_t coefficient_of(const struct expr *row, const struct expr *factor) {
    for (size_t i = 0; i < term_count(row); i++)
        if (term_at(row, i).factor == factor)
            return term_at(row, i).coefficient;
    return 0;
}

// The unknowns are integers, so dividing a row by their common factor may round its constant down.
static const struct expr *reduced(const struct expr *row) {
    int64_t common = 0;
    for (size_t i = 0; i < term_count(row); i++)
        common = common_divisor(common, term_at(row, i).coefficient);
    return common > 1 ? expr_over(row, common) : row;
}

// The one whose elimination makes the fewest rows, or null if none is left.
static const struct expr *cheapest_factor(struct rows rows, struct rows factors) {
    const struct expr *best = NULL;
    size_t least = SIZE_MAX;
    for_each (factor, factors) {
        size_t above = 0, below = 0;
        for_each (row, rows) {
            above += coefficient_of(row, factor) > 0;
            below += coefficient_of(row, factor) < 0;
        }
        if (above + below > 0 && above * below < least) {
            best = factor;
            least = above * below;
        }
    }
    return best;
}

static struct rows eliminate(const struct system *system, struct rows rows,
                             const struct expr *factor) {
    struct rows rest = {0};
    for_each (lower, rows) {
        int64_t above = coefficient_of(lower, factor);
        if (above == 0)
            push(system->context, &rest, lower);
        for (size_t i = 0; above > 0 && i < rows.count; i++) {
            int64_t below = coefficient_of(rows.at[i], factor);
            if (below >= 0 || ++*system->steps > MAX_STEPS)
                continue;
            const struct expr *row =
                reduced(expr_sub(expr_times(rows.at[i], above), expr_times(lower, below)));
            if (row->low < 0 && !contains(rest, row))
                push(system->context, &rest, row);
        }
    }
    return rest;
}

static bool is_inconsistent(const struct system *system) {
    for (struct rows rows = system->linear; *system->steps <= MAX_STEPS;) {
        for_each (row, rows) {
            if (row->high < 0)
                return true;
        }
        const struct expr *factor = cheapest_factor(rows, system->factors);
        if (!factor)
            break;
        rows = eliminate(system, rows, factor);
    }
    return false;
}

// The cases before `next` have been taken apart already.
static bool refute(const struct system *system, size_t next) {
    if (is_inconsistent(system))
        return true;
    const struct expr *ways[2];
    if (next == system->cases.count || *system->steps > MAX_STEPS ||
        !split(system->cases.at[next], false, ways))
        return false;
    for (int way = 0; way < 2; way++) {
        struct system branch = {system->context, system->steps, shared(system->linear),
                                shared(system->cases), shared(system->factors)};
        assume(&branch, ways[way]);
        if (!refute(&branch, next + 1))
            return false;
    }
    return true;
}

struct proof {
    const struct expr *goal;
    const struct expr *const *facts;
    size_t count;
    bool holds;
};

static void attempt(void *argument) {
    struct proof *proof = argument;
    struct system system = {proof->goal->context, &(int){0}};
    assume(&system, expr_plus(expr_times(proof->goal, -1), -1));
    for (size_t i = proof->count; i-- > 0;)
        assume(&system, proof->facts[i]);
    proof->holds = refute(&system, 0);
}

bool expr_follows(const struct expr *goal, const struct expr *const *facts, size_t count) {
    struct proof proof = {goal, facts, count, expr_is_nonnegative(goal)};
    // A number that overflows is refused, which here only ends the attempt.
    if (!proof.holds)
        context_catch_refusal(goal->context, attempt, &proof);
    return proof.holds;
}
