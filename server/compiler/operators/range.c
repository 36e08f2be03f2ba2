// Range, whose length comes from constants, from sizes, or from data that has a bound.
#include "server/compiler/operators/advice.h"
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/primitives/bounds.h"

#include <math.h>

static struct value *under_reshapes(struct value *x) {
    while (x->producer && x->producer->kind == NODE_VIEW && x->producer->view->has_inverse)
        x = x->producer->inputs.at[0];
    return x;
}

// The known n of `limit = start + n`, as in the positions that follow a cache.
static const struct expr *added_to(struct builder *b, struct value *start, struct value *limit) {
    const struct node *sum = under_reshapes(limit)->producer;
    for (size_t i = 0; node_is_map(sum, OP_ADD) && i < 2; i++)
        if (under_reshapes(sum->inputs.at[i]) == under_reshapes(start))
            return known_element(b, sum->inputs.at[1 - i], 0);
    return NULL;
}

static const struct expr *bounded_limit(struct builder *b, const struct expr *first,
                                        struct value *limit) {
    const struct expr *size = bounded_element(b, limit, 0);
    if (size)
        return size;
    double bound = element_bounds(b, limit, 0).high;
    if (first->low < 0 || bound > MAX_USEFUL_BOUND)
        return NULL;
    limit = maximum(b, limit, zero(b, limit->dtype));
    return measure(b, limit, size_of(b, (int64_t)fmax(bound, 0)));
}

// Null if the length is unknown.
static const struct expr *integer_length(struct builder *b, struct value *start,
                                         struct value *limit, const struct expr *delta) {
    bool falls = delta->high < 0;
    const struct expr *first = known_element(b, start, 0), *end = known_element(b, limit, 0);
    end = first && !end && !falls ? bounded_limit(b, first, limit) : end;
    const struct expr *span = first && end ? expr_sub(end, first) : added_to(b, start, limit);
    const struct expr *stride = expr_times(delta, falls ? -1 : 1);
    if (!require_at_most(b, size_of(b, 1), stride))
        refuse(b->context, "its delta is 0");
    return span ? expr_plus(expr_div(expr_plus(expr_times(span, falls ? -1 : 1), -1), stride), 1)
                : NULL;
}

static const struct expr *real_length(struct builder *b, struct value *start, struct value *limit,
                                      struct value *delta) {
    const struct expr *moves = known_element(b, cast(b, delta, DTYPE_BOOL), 0);
    if (moves && expr_is(moves, 0))
        refuse(b->context, "its delta is 0");
    struct value *span = cast(b, subtract(b, limit, start), DTYPE_DOUBLE);
    struct value *steps = unary(b, OP_CEIL, divide(b, span, cast(b, delta, DTYPE_DOUBLE)));
    struct value *length = cast(b, steps, DTYPE_INT64);
    const struct expr *known = known_element(b, length, 0);
    return known ? known : bounded_element(b, maximum(b, length, zero(b, DTYPE_INT64)), 0);
}

static struct value *number_input(struct builder *b, const struct call *call, size_t index) {
    require_class(call, input(call, index), CLASS_NUMBER);
    return as_scalar(b, input(call, index));
}

static struct value *lower_range(struct builder *b, struct call *call) {
    struct value *start = number_input(b, call, 0), *limit = number_input(b, call, 1);
    struct value *delta = number_input(b, call, 2);
    const struct expr *step =
        dtype_is(start->dtype, CLASS_FLOAT) ? NULL : input_sizes(call, 2).at[0];
    const struct expr *length =
        step ? integer_length(b, start, limit, step) : real_length(b, start, limit, delta);
    if (!length)
        refuse(b->context, "its length is known only at run time, and has no bound\n  %s",
               binding_advice(b, add(b, add(b, start, limit), delta)));
    struct tuple shape = {1, {expr_at_least(length, 0)}};
    const struct expr *first = step ? known_element(b, start, 0) : NULL;
    if (!first)
        return add(b, start, multiply(b, cast(b, positions(b, shape, 0), start->dtype), delta));
    const struct expr *element = expr_add(first, expr_mul(step, shape_index(shape).at[0]));
    return cast(b, iota(b, shape, element), start->dtype);
}

static struct value *lower_stashed_range(struct builder *b, struct call *call) {
    enum dtype dtype = input(call, 0)->dtype;
    if (!dtype_is(dtype, CLASS_FLOAT) || dtype_is_native(dtype))
        return lower_range(b, call);
    enum dtype stash = dtype_from_onnx(int_attribute(call, "stash_type"));
    if (stash != DTYPE_FLOAT && stash != DTYPE_DOUBLE)
        refuse(b->context, "stash_type must be 1, for float, or 11, for double");
    for (size_t i = 0; i < call->inputs.count; i++)
        call->inputs.at[i] = cast(b, input(call, i), stash);
    return cast(b, lower_range(b, call), dtype);
}

const struct definition range_operators[] = {
    {"Range", 11, 3, "", lower_range},
    {"Range", 27, 3, "stash_type:i=1", lower_stashed_range, 0, KEEPS_TYPES},
    {0},
};
