// Works out a window's padding and the output's size.
#include "server/compiler/operators/geometry.h"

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

enum auto_pad read_auto_pad(const struct call *call) {
    return choice_attribute(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

struct geometry stated_geometry(const struct call *call, struct tuple taps) {
    int rank = taps.rank;
    struct tuple pads = sizes_attribute(call, "pads", 2 * rank, 0, 0);
    struct window window = {taps, sizes_attribute(call, "strides", rank, 1, 1),
                            sizes_attribute(call, "dilations", rank, 1, 1),
                            tuple_slice(pads, 0, rank)};
    for (int axis = 0; axis < rank; axis++)
        if (!require_at_most(call->builder, size_of(call->builder, 1), taps.at[axis]))
            refuse(call->builder->context, "the window is empty");
    return (struct geometry){window, tuple_slice(pads, rank, 2 * rank)};
}

// How many input positions lie from a window's first tap to its last.
static const struct expr *window_span(const struct window *window, int axis) {
    return expr_plus(expr_mul(expr_plus(window->taps.at[axis], -1), window->dilations.at[axis]), 1);
}

const struct expr *covered_length(const struct geometry *geometry, int axis,
                                  const struct expr *count) {
    const struct window *window = &geometry->window;
    const struct expr *last = expr_mul(expr_plus(count, -1), window->strides.at[axis]);
    return expr_sub(expr_add(last, window_span(window, axis)),
                    expr_add(window->before.at[axis], geometry->after.at[axis]));
}

static void pad_automatically(struct geometry *g, int axis, const struct expr *size,
                              enum auto_pad mode) {
    g->window.before.at[axis] = g->after.at[axis] = expr_constant(size->context, 0);
    if (mode == PAD_VALID)
        return;
    const struct expr *count = expr_over_up(size, g->window.strides.at[axis]->constant);
    const struct expr *total = expr_at_least(expr_sub(covered_length(g, axis, count), size), 0);
    g->window.before.at[axis] = expr_over(expr_plus(total, mode == PAD_SAME_LOWER), 2);
    g->after.at[axis] = expr_sub(total, g->window.before.at[axis]);
}

struct geometry read_geometry(struct builder *b, const struct call *call, struct tuple space,
                              struct tuple taps) {
    enum auto_pad mode = has_attribute(call, "auto_pad") ? read_auto_pad(call) : PAD_NOTSET;
    // With auto_pad, the standard's formulas give the same sizes whatever ceil_mode is.
    bool rounds_up = mode == PAD_NOTSET && flag_attribute(call, "ceil_mode");
    struct geometry g = stated_geometry(call, taps);
    for (int axis = 0; axis < taps.rank; axis++) {
        const struct expr *size = space.at[axis], *span = window_span(&g.window, axis);
        int64_t stride = g.window.strides.at[axis]->constant;
        if (mode != PAD_NOTSET)
            pad_automatically(&g, axis, size, mode);
        const struct expr *before = g.window.before.at[axis];
        const struct expr *padded = expr_add(size, expr_add(before, g.after.at[axis]));
        const struct expr *count =
            mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER
                ? expr_over_up(size, stride)
                : count_windows(size, before, expr_sub(padded, span), stride, rounds_up);
        if (!require_at_most(b, expr_at_most(size, 1), count))
            refuse(b->context, "a window of %s doesn't fit in axis %d, of size %s with its padding",
                   expr_text(span), axis + 2, expr_text(padded));
        tuple_push(&g.space, expr_at_least(count, 0));
    }
    return g;
}

struct value *window_view(struct builder *b, struct value *x, const struct geometry *geometry,
                          struct value *fill) {
    const struct window *window = &geometry->window;
    struct tuple shape =
        tuple_join(tuple_join(tuple_slice(x->shape, 0, 2), geometry->space), window->taps);
    struct tuple index = shape_index(shape), source = tuple_slice(index, 0, 2);
    for (int axis = 0, rank = window->taps.rank; axis < rank; axis++) {
        const struct expr *start = expr_mul(index.at[2 + axis], window->strides.at[axis]);
        const struct expr *tap = expr_mul(index.at[2 + rank + axis], window->dilations.at[axis]);
        tuple_push(&source, expr_sub(expr_add(start, tap), window->before.at[axis]));
    }
    return padded_view(b, x, shape, source, fill);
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
