// Sizes that only a run knows: their symbols and checks, and the dimensions that those decide.
#include "server/compiler/primitives/builder_internal.h"

#include "server/compiler/base/table.h"

// A size of more nodes gets a symbol. That hides what it is equal to, so the limit is high.
enum { MAX_SPELLED_SIZE = 64 };

static void require_nonnegative(struct builder *b, const struct expr *expr) {
    void **seen = table_slot(b->required, &expr, sizeof expr);
    if (*seen || expr_is_nonnegative(expr))
        return;
    struct node *node = *seen = start_node(b, NODE_REQUIRE, NULL, 0);
    node->expr = expr;
    place_node(b, node);
}

static const struct expr *new_symbol(struct builder *b, struct value *count, int64_t low,
                                     int64_t high) {
    int id = b->program->symbol_count++;
    struct value *stored = demand(b, count, DEMAND_STORED);
    struct node *node = start_node(b, NODE_MEASURE, &stored, 1);
    node->expr = expr_symbol(b->context, id, format(b->context, "count%d", id), low > 0 ? low : 0,
                             high > 0 ? high : 0);
    place_node(b, node);
    return node->expr;
}

const struct expr *measure(struct builder *b, struct value *count, const struct expr *bound) {
    count = reshape(b, cast(b, count, DTYPE_INT64), (struct tuple){0});
    const struct expr *known = known_element(b, count, 0);
    if (known && known->low >= 0 && expr_is_at_most(known, bound))
        return known;
    const struct expr *symbol = new_symbol(b, count, 0, bound->high);
    if (!require_at_most(b, symbol, bound))
        require_nonnegative(b, size_of(b, -1)); // fails every run that gets here
    return symbol;
}

struct value *abbreviate_sizes(struct builder *b, struct value *x) {
    struct tuple shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct expr *size = shape.at[axis];
        if (size->size <= MAX_SPELLED_SIZE)
            continue;
        void **symbol = table_slot(b->abbreviations, &size, sizeof size);
        if (!*symbol)
            *symbol = (void *)new_symbol(b, size_scalar(b, size), size->low, size->high);
        shape.at[axis] = *symbol;
    }
    return tuple_equal(shape, x->shape) ? x : view(b, x, shape, shape_index(shape));
}

bool require_at_most(struct builder *b, const struct expr *x, const struct expr *y) {
    if (expr_is_at_most(x, y))
        return true;
    if (x->low > y->high || expr_sub(y, x)->high < 0)
        return false;
    require_nonnegative(b, expr_sub(y, x));
    return true;
}

bool is_checked_at_most(struct builder *b, const struct expr *x, const struct expr *y) {
    struct LIST_OF(const struct expr *) checks = {0};
    for_each (node, b->region->nodes) {
        if (node->kind == NODE_REQUIRE)
            push(b->context, &checks, node->expr);
    }
    return expr_is_at_most(x, y) || expr_follows(expr_sub(y, x), checks.at, checks.count);
}

// Records that an unbounded dimension is `size`, if that is a number or an earlier dimension.
static bool try_solution(struct program *program, const struct expr *symbol,
                         const struct expr *size) {
    size_t count = program->dimensions.count;
    if (symbol->kind != EXPR_SYMBOL || (size_t)symbol->id >= count)
        return false;
    struct dimension *dimension = &program->dimensions.at[symbol->id];
    bool is_dimension = size->kind == EXPR_SYMBOL && (size_t)size->id < count;
    bool is_simpler =
        expr_is_constant(size) ||
        (is_dimension && (size->id < symbol->id || program->dimensions.at[size->id].is_bounded));
    if (dimension->is_bounded || dimension->size != symbol || !is_simpler)
        return false;
    dimension->size = size;
    return true;
}

// Whether the region checks that a quotient leaves no remainder.
static bool is_exact_quotient(const struct region *region, const struct expr *factor) {
    if (factor->kind != EXPR_DIV || !expr_is_constant(factor->right))
        return false;
    const struct expr *check = expr_sub(expr_mul(factor, factor->right), factor->left);
    for_each (node, region->nodes) {
        if (node->kind == NODE_REQUIRE && node->expr == check)
            return true;
    }
    return false;
}

void solve_dimension(struct program *program, const struct region *region,
                     const struct expr *difference) {
    for (size_t i = 0; i < difference->term_count; i++) {
        struct term term = difference->terms[i];
        const struct expr *rest = expr_sub(expr_times(term.factor, term.coefficient), difference);
        int64_t sign = term.coefficient < 0 ? -1 : 1;
        const struct expr *size = expr_over(expr_times(rest, sign), term.coefficient * sign);
        if (expr_times(size, term.coefficient) != rest)
            continue;
        if (try_solution(program, term.factor, size))
            return;
        if (expr_is_constant(size) && is_exact_quotient(region, term.factor))
            solve_dimension(program, region,
                            expr_sub(term.factor->left, expr_mul(size, term.factor->right)));
    }
}

bool require_equal(struct builder *b, const struct expr *x, const struct expr *y) {
    if (x == y)
        return true;
    if (!require_at_most(b, x, y) || !require_at_most(b, y, x))
        return false;
    solve_dimension(b->program, b->region, expr_sub(x, y));
    return true;
}
