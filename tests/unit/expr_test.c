// The index simplifier, against plain arithmetic on random expressions at every point.
#include "server/compiler/ir/tuple.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { VARIABLES = 3, MAX_SYMBOL = 5, MAX_POINTS = MAX_SYMBOL * 16 * 16 * 16, TREES = 40 };

static struct context context;
static uint64_t random_state;

// The symbol's value, and then each variable's.
static int64_t points[MAX_POINTS][1 + VARIABLES];
static size_t point_count;
static const struct expr *leaves[1 + VARIABLES];

// An expression, and what its unsimplified form gives at each point.
struct sample {
    const struct expr *expr;
    int64_t *values;
};

static int64_t pick(int64_t count) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(random_state >> 33) % count;
}

static int64_t floor_quotient(int64_t a, int64_t b) {
    return (a - ((a % b) + b) % b) / b;
}

// Each extent is a number, or grows with the symbol.
static void choose_space(void) {
    int64_t scale[VARIABLES], offset[VARIABLES];
    leaves[0] = expr_symbol(&context, 0, "n", 1, MAX_SYMBOL);
    for (int i = 0; i < VARIABLES; i++) {
        scale[i] = pick(3) == 0 ? 1 + pick(2) : 0;
        offset[i] = scale[i] ? pick(2) : 1 + pick(8);
        leaves[1 + i] = expr_variable(i, expr_plus(expr_times(leaves[0], scale[i]), offset[i]));
    }
    point_count = 0;
    for (int64_t n = 1; n <= MAX_SYMBOL; n++)
        for (int64_t i = 0; i < scale[0] * n + offset[0]; i++)
            for (int64_t j = 0; j < scale[1] * n + offset[1]; j++)
                for (int64_t k = 0; k < scale[2] * n + offset[2]; k++)
                    memcpy(points[point_count++], (int64_t[]){n, i, j, k}, sizeof *points);
}

static struct sample linear(size_t leaf, int64_t scale, int64_t offset) {
    struct sample sample = {expr_plus(expr_times(leaves[leaf], scale), offset),
                            NEW_ARRAY(&context, int64_t, point_count)};
    for (size_t p = 0; p < point_count; p++)
        sample.values[p] = points[p][leaf] * scale + offset;
    return sample;
}

static struct sample positive(void) {
    static const int64_t numbers[] = {1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
    return pick(4) == 0 ? linear(0, 1 + pick(2), pick(2)) : linear(0, 0, numbers[pick(10)]);
}

enum combination { ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, LESSER, GREATER };

static struct sample combine(enum combination how, struct sample a, struct sample b) {
    static const struct expr *(*const build[])(const struct expr *, const struct expr *) = {
        expr_add, expr_sub, expr_mul, expr_div, expr_mod, expr_min, expr_max};
    struct sample result = {build[how](a.expr, b.expr), NEW_ARRAY(&context, int64_t, point_count)};
    for (size_t p = 0; p < point_count; p++) {
        int64_t x = a.values[p], y = b.values[p], q = y > 0 ? floor_quotient(x, y) : 0;
        result.values[p] =
            (int64_t[]){x + y, x - y, x * y, q, x - q * y, x < y ? x : y, x > y ? x : y}[how];
    }
    return result;
}

static struct sample random_tree(int depth) {
    if (depth == 0 || pick(8) == 0)
        return linear((size_t)pick(1 + VARIABLES), pick(5) == 0 ? -1 : 1,
                      pick(3) == 0 ? pick(9) - 4 : 0);
    static const enum combination ways[] = {ADD,    ADD,    ADD,    SUBTRACT, MULTIPLY, MULTIPLY,
                                            DIVIDE, DIVIDE, MODULO, MODULO,   LESSER,   GREATER};
    enum combination how = ways[pick(COUNT_OF(ways))];
    struct sample left = random_tree(depth - 1);
    return combine(how, left,
                   how >= MULTIPLY && how <= MODULO ? positive() : random_tree(depth - 1));
}

static const struct expr *at_symbol(const struct expr *leaf, const void *value) {
    return leaf->kind == EXPR_SYMBOL ? expr_constant(&context, *(const int64_t *)value) : leaf;
}

static int64_t value_at(const struct expr *expr, const int64_t *point) {
    if (expr->kind == EXPR_SYMBOL || expr->kind == EXPR_VARIABLE)
        return point[expr->kind == EXPR_SYMBOL ? 0 : 1 + expr->id];
    int64_t sum = expr->constant;
    for (size_t i = 0; i < expr->term_count; i++)
        sum += expr->terms[i].coefficient * value_at(expr->terms[i].factor, point);
    if (expr->kind == EXPR_SUM)
        return sum;
    int64_t a = value_at(expr->left, point), b = value_at(expr->right, point);
    switch (expr->kind) {
    case EXPR_PRODUCT: return a * b;
    case EXPR_DIV: return floor_quotient(a, b);
    case EXPR_MOD: return a - floor_quotient(a, b) * b;
    default: return (a < b) == (expr->kind == EXPR_MIN) ? a : b;
    }
}

static void check_sample(struct sample sample) {
    const struct expr *recombined = expr_recombine(sample.expr);
    const struct expr *fixed = expr_rewrite(sample.expr, at_symbol, &(int64_t){2});
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (size_t p = 0; p < point_count; p++) {
        int64_t expected = sample.values[p];
        least = expected < least ? expected : least;
        most = expected > most ? expected : most;
        if (value_at(sample.expr, points[p]) != expected ||
            value_at(recombined, points[p]) != expected ||
            (points[p][0] == 2 && expr_evaluate(fixed, points[p] + 1) != expected) ||
            expected < sample.expr->low || expected > sample.expr->high)
            ck_abort_msg("%s is wrong at point %zu", expr_text(sample.expr), p);
    }
    ck_assert_int_ge(expr_tighten(sample.expr)->high, most);
    // The nearest false claim is the likeliest to be made.
    ck_assert_msg(!expr_is_nonnegative(expr_plus(sample.expr, -least - 1)), "%s",
                  expr_text(sample.expr));
}

START_TEST(simplification_keeps_values_and_proves_nothing_false) {
    random_state = (uint64_t)_i;
    choose_space();
    for (int i = 0; i < TREES; i++)
        check_sample(random_tree(2 + i % 4));
}
END_TEST

START_TEST(a_reshape_and_its_inverse_cancel) {
    const struct expr *n = expr_symbol(&context, 0, "n", 1, 512);
    struct tuple shape = tuple_of_numbers(&context, (int64_t[]){3, 7, 12, 32}, 4);
    shape.at[_i % 4] = _i < 4 ? n : shape.at[_i % 4];
    const struct expr *position = expr_variable(0, shape_count(&context, shape));
    ck_assert_str_eq(expr_text(index_flatten(&context, index_unflatten(position, shape), shape)),
                     "i0");
    struct tuple index = shape_index(shape);
    ck_assert_str_eq(
        tuple_text(&context, index_unflatten(index_flatten(&context, index, shape), shape)),
        "[i0,i1,i2,i3]");
}
END_TEST

START_TEST(lanes_stay_contiguous_through_a_split_axis) {
    const struct expr *vector = expr_variable(0, expr_constant(&context, 48));
    const struct expr *position =
        expr_add(expr_times(vector, 8), expr_variable(1, expr_constant(&context, 8)));
    ck_assert_str_eq(expr_text(expr_over(position, 32)), "i0 / 4");
    ck_assert(expr_is(expr_stride(expr_mod(position, expr_constant(&context, 32)), 1), 1));
}
END_TEST

static const struct expr *replace_by(const struct expr *leaf, const void *replacement) {
    (void)leaf;
    return replacement;
}

START_TEST(unbounded_sums_that_differ_by_a_constant_do_not_cancel) {
    const struct expr *x = expr_symbol(&context, 0, "x", INT64_MIN, INT64_MAX);
    const struct expr *gap = expr_sub(expr_over(expr_plus(x, 2), 3), expr_over(expr_plus(x, 1), 3));
    const struct expr *one = expr_constant(&context, 1);
    ck_assert(expr_is(expr_rewrite(gap, replace_by, one), 1));
}
END_TEST

static void release(void) {
    context_release(&context);
}

Suite *unit_suite(void) {
    Suite *suite = suite_create("expr");
    TCase *tests = tcase_create("expr");
    tcase_add_checked_fixture(tests, NULL, release);
    tcase_add_loop_test(tests, simplification_keeps_values_and_proves_nothing_false, 0, 400);
    tcase_add_loop_test(tests, a_reshape_and_its_inverse_cancel, 0, 5);
    tcase_add_test(tests, lanes_stay_contiguous_through_a_split_axis);
    tcase_add_test(tests, unbounded_sums_that_differ_by_a_constant_do_not_cancel);
    suite_add_tcase(suite, tests);
    return suite;
}
