// Operators that cut tensors apart, and join them.
#include "server/compiler/operators/definition.h"

static struct value *lower_concat(struct builder *b, struct call *call) {
    int axis = checked_axis(call, int_attribute(call, "axis"), input(call, 0)->shape.rank);
    struct values parts = {0};
    for (size_t i = 0; i < call->inputs.count; i++)
        push(b->context, &parts, input(call, i));
    return concat(b, parts.at, parts.count, axis);
}

// From opset 18 on, the last part may be smaller.
static struct sizes even_parts(struct builder *b, const struct call *call,
                               const struct expr *size) {
    int64_t count = (int64_t)call->outputs.count;
    if (has_attribute(call, "num_outputs") && int_attribute(call, "num_outputs") != count)
        refuse(b->context, "num_outputs is %" PRId64 ", but it has %" PRId64 " outputs",
               int_attribute(call, "num_outputs"), count);
    const struct expr *part =
        call->version < 18 ? expr_over(size, count) : expr_over_up(size, count);
    struct sizes parts = {0};
    for (int64_t i = 1; i < count; i++)
        push(b->context, &parts, part);
    push(b->context, &parts,
         call->version < 18 ? part : expr_sub(size, expr_times(part, count - 1)));
    return parts;
}

static struct value *lower_split(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank);
    struct sizes parts = sizes_from(call, "split", 1);
    parts = parts.count > 0 ? parts : even_parts(b, call, x->shape.at[axis]);
    if (parts.count != call->outputs.count)
        refuse(b->context, "it has %zu sizes for %zu outputs", parts.count, call->outputs.count);
    const struct expr *start = size_of(b, 0);
    for (size_t i = 0; i < parts.count; i++) {
        if (!require_at_most(b, size_of(b, 0), parts.at[i]))
            refuse(b->context, "part %zu would have the size %s", i, expr_text(parts.at[i]));
        set_output(call, i, slice(b, x, axis, start, parts.at[i]));
        start = expr_add(start, parts.at[i]);
    }
    if (!require_equal(b, start, x->shape.at[axis]))
        refuse(b->context, "its parts have %s elements along axis %d, but the input has %s",
               expr_text(start), axis, expr_text(x->shape.at[axis]));
    return call->outputs.at[0];
}

// Counts a negative position from the back, and brings it within `low` to `high`. Exporters write
// the ends of int64 for "all the way", so those are settled before any arithmetic.
static const struct expr *clamp_position(const struct expr *at, const struct expr *size,
                                         int64_t low, const struct expr *high) {
    if (at->low >= size->high)
        return high;
    if (at->high < -size->high)
        return expr_at_most(high, low);
    const struct expr *is_negative = expr_at_most(expr_at_least(expr_times(at, -1), 0), 1);
    return expr_min(expr_at_least(expr_add(at, expr_mul(is_negative, size)), low), high);
}

static struct value *slice_by_steps(struct builder *b, struct value *x, int axis,
                                    const struct expr *start, const struct expr *end,
                                    int64_t step) {
    const struct expr *size = x->shape.at[axis], *high = step > 0 ? size : expr_plus(size, -1);
    int64_t longest = size->high > 1 ? size->high : 1;
    step = step > longest ? longest : step < -longest ? -longest : step;
    start = clamp_position(start, size, 0, high);
    end = clamp_position(end, size, step > 0 ? 0 : -1, high);
    const struct expr *span = step > 0 ? expr_sub(end, start) : expr_sub(start, end);
    const struct expr *count = expr_over_up(expr_at_least(span, 0), step > 0 ? step : -step);
    struct tuple shape = tuple_replace(x->shape, axis, count), source = shape_index(shape);
    source.at[axis] = expr_add(start, expr_times(source.at[axis], step));
    return view(b, x, shape, source);
}

// Entry i of the starts or the ends. All values beyond the axis mean the same, so one that depends
// on data can become a bounded symbol.
static const struct expr *slice_limit(struct builder *b, struct value *limits, size_t i,
                                      const struct expr *size) {
    const struct expr *known = known_element(b, limits, (int64_t)i);
    if (known)
        return known;
    int64_t reach = size->high < INT64_MAX / 4 ? size->high + 1 : INT64_MAX / 4;
    struct value *at = slice(b, limits, 0, size_of(b, (int64_t)i), size_of(b, 1));
    at = maximum(b, cast(b, at, DTYPE_INT64), integer(b, DTYPE_INT64, -reach));
    at = minimum(b, at, integer(b, DTYPE_INT64, reach));
    at = add(b, at, integer(b, DTYPE_INT64, reach));
    return expr_plus(measure(b, at, size_of(b, 2 * reach)), -reach);
}

static struct value *slice_limits(struct builder *b, const struct call *call, const char *name,
                                  size_t index) {
    if (call->version < 10) {
        struct integers list = ints_attribute(call, name);
        struct tuple shape = {1, {size_of(b, (int64_t)list.count)}};
        return constant_tensor(b, DTYPE_INT64, shape, list.at);
    }
    struct value *limits = input(call, index);
    require_class(call, limits, CLASS_SIGNED);
    require_rank(call, limits, 1, 1, name);
    if (!shape_is_static(limits->shape))
        refuse(b->context, "the number of %s must be constant", name);
    return limits;
}

static struct value *lower_slice(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    struct value *starts = slice_limits(b, call, "starts", 1);
    struct value *ends = slice_limits(b, call, "ends", 2);
    int64_t count = shape_max_count(starts->shape);
    const struct integers *given = integers_from(call, "axes", 3);
    const struct integers *steps = integers_from(call, "steps", 4);
    struct integers axes = listed_axes(call, given, x->shape.rank);
    if (count != shape_max_count(ends->shape) || (size_t)count > axes.count ||
        (given && given->count != (size_t)count) || (steps && steps->count != (size_t)count))
        refuse(b->context, "it needs as many starts, ends, axes and steps, and at most %d",
               x->shape.rank);
    for (size_t i = 0; i < (size_t)count; i++) {
        int axis = (int)axes.at[i];
        if (steps && steps->at[i] == 0)
            refuse(b->context, "its step along axis %d is 0", axis);
        const struct expr *start = slice_limit(b, starts, i, x->shape.at[axis]);
        const struct expr *end = slice_limit(b, ends, i, x->shape.at[axis]);
        x = slice_by_steps(b, x, axis, start, end, steps ? steps->at[i] : 1);
    }
    return x;
}

const struct definition slicing_operators[] = {
    {"Concat", 4, VARIADIC, "axis:i!", lower_concat, 0, KEEPS_TYPES},
    {"Slice", 1, 1, "axes:I ends:I! starts:I!", lower_slice, 0, KEEPS_TYPES},
    {"Slice", 10, 5, "", lower_slice, 0, KEEPS_TYPES},
    {"Split", 2, 1, "axis:i=0 split:I", lower_split, 0, KEEPS_TYPES | COUNTS_OUTPUTS},
    {"Split", 13, 2, "axis:i=0", lower_split, 0, KEEPS_TYPES | COUNTS_OUTPUTS},
    {"Split", 18, 2, "axis:i=0 num_outputs:i", lower_split, 0, KEEPS_TYPES | COUNTS_OUTPUTS},
    {0},
};
