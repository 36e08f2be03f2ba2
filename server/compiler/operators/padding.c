// Operators that add or remove a border.
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/indexing.h"

static const struct expr *magnitude(const struct expr *x) {
    return expr_max(x, expr_times(x, -1));
}

// A position that is at most one reflection away needs no division.
static const struct expr *reflect(const struct expr *at, const struct expr *size) {
    const struct expr *last = expr_plus(size, -1), *period = expr_times(last, 2);
    bool is_near = expr_is_nonnegative(expr_add(at, last)) && expr_is_at_most(at, period);
    at = is_near ? magnitude(at) : expr_mod(at, expr_at_least(period, 1));
    return expr_min(at, expr_sub(period, at));
}

static const struct expr *bring_inside(enum pad_mode mode, const struct expr *at,
                                       const struct expr *size) {
    switch (mode) {
    case PAD_REFLECT: return reflect(at, size);
    case PAD_EDGE: return expr_min(expr_at_least(at, 0), expr_plus(size, -1));
    default: return expr_mod(at, size);
    }
}

// The border repeats only what is left after cropping.
static const struct expr *repeated_position(struct builder *b, enum pad_mode mode,
                                            const struct expr *at, const struct expr *size,
                                            const struct expr *before, const struct expr *after) {
    const struct expr *start = expr_at_least(expr_times(before, -1), 0);
    const struct expr *kept = expr_add(expr_sub(size, start), expr_at_most(after, 0));
    const struct expr *padded = expr_add(size, expr_add(before, after));
    if (!require_at_most(b, expr_at_most(padded, 1), kept))
        refuse(b->context, "an axis has no elements to repeat in its border");
    at = expr_sub(at, expr_at_least(before, 0));
    return expr_add(start, kept == padded ? at : bring_inside(mode, at, kept));
}

struct value *pad(struct builder *b, struct value *x, struct tuple before, struct tuple after,
                  enum pad_mode mode, struct value *fill) {
    struct tuple shape = x->shape, source = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct expr *size = x->shape.at[axis];
        shape.at[axis] = expr_add(size, expr_add(before.at[axis], after.at[axis]));
        if (!require_at_most(b, size_of(b, 0), shape.at[axis]))
            refuse(b->context, "it crops more than the %s elements of axis %d", expr_text(size),
                   axis);
        const struct expr *at = expr_variable(axis, shape.at[axis]);
        source.at[axis] = mode == PAD_CONSTANT ? expr_sub(at, before.at[axis])
                                               : repeated_position(b, mode, at, size,
                                                                   before.at[axis], after.at[axis]);
    }
    if (mode != PAD_CONSTANT)
        return view(b, x, shape, source);
    return padded_view(b, x, shape, source, fill ? fill : zero(b, x->dtype));
}

static struct tuple no_border(struct builder *b, int rank) {
    return tuple_of_numbers(b->context, (const int64_t[MAX_RANK]){0}, (size_t)rank);
}

static struct value *pad_value(struct builder *b, const struct call *call) {
    if (!has_attribute(call, "value"))
        return optional_input(call, 2);
    return cast(b, number(b, DTYPE_FLOAT, float_attribute(call, "value")), input(call, 0)->dtype);
}

static struct value *lower_pad(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    struct sizes pads = sizes_from(call, "pads", 1);
    struct integers axes = listed_axes(call, integers_from(call, "axes", 3), x->shape.rank);
    if (pads.count != 2 * axes.count)
        refuse(b->context, "it has %zu pads for %zu axes", pads.count, axes.count);
    struct tuple before = no_border(b, x->shape.rank), after = before;
    for (size_t i = 0; i < axes.count; i++) {
        before.at[axes.at[i]] = pads.at[i];
        after.at[axes.at[i]] = pads.at[axes.count + i];
    }
    int mode = choice_attribute(call, "mode", "constant reflect edge wrap");
    return pad(b, x, before, after, (enum pad_mode)mode, pad_value(b, call));
}

// An odd element is added or removed at the end.
static struct value *lower_center_crop_pad(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    struct sizes sizes = input_sizes(call, 1);
    struct integers axes = listed_axes(call, integers_from(call, "axes", 2), x->shape.rank);
    if (sizes.count != axes.count)
        refuse(b->context, "it has %zu sizes for %zu axes", sizes.count, axes.count);
    struct tuple before = no_border(b, x->shape.rank), after = before;
    for (size_t i = 0; i < axes.count; i++) {
        const struct expr *growth = expr_sub(sizes.at[i], x->shape.at[axes.at[i]]);
        const struct expr *added = expr_over(expr_at_least(growth, 0), 2);
        const struct expr *removed = expr_over(expr_at_least(expr_times(growth, -1), 0), 2);
        before.at[axes.at[i]] = expr_sub(added, removed);
        after.at[axes.at[i]] = expr_sub(growth, before.at[axes.at[i]]);
    }
    return pad(b, x, before, after, PAD_CONSTANT, NULL);
}

const struct definition padding_operators[] = {
    {"CenterCropPad", 18, 2, "axes:I", lower_center_crop_pad, 0, KEEPS_TYPES},
    {"Pad", 2, 1, "mode:s=constant pads:I! value:f", lower_pad, 0, KEEPS_TYPES},
    {"Pad", 11, 3, "mode:s=constant", lower_pad, 0, KEEPS_TYPES},
    {"Pad", 18, 4, "mode:s=constant", lower_pad, 0, KEEPS_TYPES},
    {0},
};
