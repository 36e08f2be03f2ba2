// Follows sizes through floating point, as in `int(width * 1.5)` or `ceil(length / 7)`.
//
// A float is followed as a fraction of two expressions, and only where rounding provably can't
// change the integer that comes out in the end.
#include "server/compiler/primitives/evaluate.h"
#include "server/compiler/primitives/sizes.h"

#include <math.h>

// A float holds every integer below LIMIT. A search goes back through at most MAX_STEPS nodes.
enum { LIMIT = 1 << 24, MAX_STEPS = 64 };

// The float is this quotient, rounded at most once. That never carries it to or past an integer:
// those are 1 / bottom away or more, and the error is below top / (bottom * LIMIT).
struct fraction {
    const struct expr *top, *bottom; // both null if it is unknown; `bottom` is positive
};

struct search {
    struct builder *builder;
    int steps_left;
};

static const struct fraction unknown = {0};

static bool is_small(const struct expr *x) {
    return x->low > -LIMIT && x->high < LIMIT;
}

static struct fraction fraction_of(const struct expr *top, const struct expr *bottom) {
    if (bottom->high < 0)
        return fraction_of(expr_times(top, -1), expr_times(bottom, -1));
    if (bottom->low <= 0 || !is_small(top) || !is_small(bottom))
        return unknown;
    const struct expr *quotient = expr_div(top, bottom);
    if (is_small(quotient) && expr_mul(quotient, bottom) == top)
        return (struct fraction){quotient, expr_constant(top->context, 1)};
    return (struct fraction){top, bottom};
}

static struct fraction whole(const struct expr *x) {
    return x ? fraction_of(x, expr_constant(x->context, 1)) : unknown;
}

static bool is_unrounded(struct fraction x) {
    return x.top && expr_is_constant(x.bottom) &&
           (x.bottom->constant & (x.bottom->constant - 1)) == 0;
}

static struct fraction from_number(struct builder *b, double number) {
    for (int64_t bottom = 1; bottom < LIMIT; bottom *= 2) {
        double top = number * (double)bottom;
        if (fabs(top) < LIMIT && top == floor(top))
            return fraction_of(size_of(b, (int64_t)top), size_of(b, bottom));
    }
    return unknown;
}

// For an operation of one operand, x and y are the same.
static struct fraction apply(enum operation operation, struct fraction x, struct fraction y) {
    if (x.top && operation == OP_FLOOR)
        return whole(expr_div(x.top, x.bottom));
    if (x.top && operation == OP_CEIL)
        return whole(expr_plus(expr_div(expr_plus(x.top, -1), x.bottom), 1));
    if (!is_unrounded(x) || !is_unrounded(y))
        return unknown;
    const struct expr *bottom = expr_max(x.bottom, y.bottom);
    const struct expr *left = expr_mul(x.top, expr_div(bottom, x.bottom));
    const struct expr *right = expr_mul(y.top, expr_div(bottom, y.bottom));
    switch (operation) {
    case OP_CAST: return x;
    case OP_NEGATE: return fraction_of(expr_times(x.top, -1), x.bottom);
    case OP_ADD: return fraction_of(expr_add(left, right), bottom);
    case OP_SUBTRACT: return fraction_of(expr_sub(left, right), bottom);
    case OP_MULTIPLY: return fraction_of(expr_mul(x.top, y.top), expr_mul(x.bottom, y.bottom));
    case OP_DIVIDE: return fraction_of(left, right);
    case OP_MINIMUM: return fraction_of(expr_min(left, right), bottom);
    case OP_MAXIMUM: return fraction_of(expr_max(left, right), bottom);
    default: return unknown;
    }
}

static struct fraction follow_fraction(struct search *search, struct element element) {
    struct builder *b = search->builder;
    struct value *x = element.tensor;
    int64_t position = element_position(b, element);
    if (position < 0 || search->steps_left-- <= 0 || !dtype_is_native(x->dtype))
        return unknown;
    if (!dtype_is(x->dtype, CLASS_FLOAT))
        return whole(known_element(b, x, position));
    if (x->is_constant)
        return from_number(
            b, scalar_load(x->dtype, constant_data(b->context, x), (size_t)position).real);
    const struct node *node = x->producer;
    if (!node || node->kind != NODE_MAP)
        return node ? follow_fraction(search, moved_from(b, node, element.index)) : unknown;
    struct fraction first =
        follow_fraction(search, (struct element){node->inputs.at[0], element.index});
    if (!first.top || node->inputs.count == 1)
        return apply(node->operation, first, first);
    return apply(node->operation, first,
                 follow_fraction(search, (struct element){node->inputs.at[1], element.index}));
}

const struct expr *follow_truncation(struct builder *b, struct element element) {
    struct fraction x = follow_fraction(&(struct search){b, MAX_STEPS}, element);
    return x.top ? truncated_quotient(x.top, x.bottom) : NULL;
}
