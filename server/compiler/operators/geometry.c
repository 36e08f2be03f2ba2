// Works out a window's padding and the output's size.
#include "server/compiler/operators/geometry.h"

enum auto_pad { NOTSET, SAME_UPPER, SAME_LOWER, VALID };

struct tuple sizes_attribute(const struct call *call, const char *name, int count, int64_t least,
                             int64_t fallback) {
    struct context *context = call->builder->context;
    struct integers given = ints_attribute(call, name);
    if (has_attribute(call, name) && given.count != (size_t)count)
        refuse(context, "%s has %zu entries, but needs %d", name, given.count, count);
    struct tuple sizes = {0};
    for (int i = 0; i < count; i++) {
        int64_t size = given.count > 0 ? given.at[i] : fallback;
        if (size < least || size > INT32_MAX)
            refuse(context, "%s has an entry of %" PRId64, name, size);
        tuple_push(&sizes, expr_constant(context, size));
    }
    return sizes;
}

// With ceil_mode, a last window that would start in the padding behind the input is dropped.
static const struct expr *count_windows(const struct expr *size, const struct expr *before,
                                        const struct expr *slack, int64_t stride, bool rounds_up) {
    if (!rounds_up)
        return expr_plus(expr_over(slack, stride), 1);
    const struct expr *count = expr_plus(expr_over_up(slack, stride), 1);
    const struct expr *overshoot =
        expr_sub(expr_times(expr_plus(count, -1), stride), expr_add(size, before));
    return expr_sub(count, expr_at_most(expr_at_least(expr_plus(overshoot, 1), 0), 1));
}

struct geometry read_geometry(struct builder *b, const struct call *call, struct tuple space,
                              struct tuple taps) {
    int rank = space.rank;
    enum auto_pad mode = choice_attribute(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    bool rounds_up = has_attribute(call, "ceil_mode") && int_attribute(call, "ceil_mode");
    struct tuple pads = sizes_attribute(call, "pads", 2 * rank, 0, 0);
    struct geometry g = {{taps, sizes_attribute(call, "strides", rank, 1, 1),
                          sizes_attribute(call, "dilations", rank, 1, 1),
                          tuple_slice(pads, 0, rank)},
                         tuple_slice(pads, rank, 2 * rank),
                         space};
    for (int axis = 0; axis < rank; axis++) {
        const struct expr *size = space.at[axis];
        const struct expr *span =
            expr_plus(expr_mul(expr_plus(taps.at[axis], -1), g.window.dilations.at[axis]), 1);
        int64_t stride = g.window.strides.at[axis]->constant;
        if (!require_at_most(b, size_of(b, 1), taps.at[axis]))
            refuse(b->context, "the window is empty");
        if (mode != NOTSET) {
            const struct expr *covered =
                expr_add(expr_times(expr_plus(expr_over_up(size, stride), -1), stride), span);
            const struct expr *total =
                mode == VALID ? size_of(b, 0) : expr_at_least(expr_sub(covered, size), 0);
            g.window.before.at[axis] =
                mode == SAME_LOWER ? expr_over_up(total, 2) : expr_over(total, 2);
            g.after.at[axis] = expr_sub(total, g.window.before.at[axis]);
        }
        const struct expr *padded =
            expr_add(size, expr_add(g.window.before.at[axis], g.after.at[axis]));
        g.space.at[axis] = mode == SAME_UPPER || mode == SAME_LOWER
                               ? expr_over_up(size, stride)
                               : count_windows(size, g.window.before.at[axis],
                                               expr_sub(padded, span), stride, rounds_up);
        if (!require_at_most(b, expr_at_most(size, 1), g.space.at[axis]))
            refuse(b->context, "a window of %s doesn't fit in axis %d, of size %s with its padding",
                   expr_text(span), axis + 2, expr_text(padded));
        g.space.at[axis] = expr_at_least(g.space.at[axis], 0);
    }
    return g;
}

struct value *channels_last(struct builder *b, struct value *x) {
    return move_axis(b, x, 1, x->shape.rank - 1);
}

struct value *channels_first(struct builder *b, struct value *x) {
    return move_axis(b, x, x->shape.rank - 1, 1);
}

struct tuple spatial_shape(const struct call *call, const struct value *x) {
    require_rank(call, x, 3, MAX_RANK, "the input");
    return tuple_slice(x->shape, 2, x->shape.rank);
}
