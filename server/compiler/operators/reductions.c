// Reductions, and the running sums and products.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/formulas.h"

#include <float.h>

extern const struct routine log_sums_routine;

// Those that are more than one operation, numbered after the operations.
enum {
    REDUCE_L1 = OP_COUNT,
    REDUCE_L2,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
    REDUCE_MEAN,
    REDUCE_SUM_SQUARE,
};

static struct value *sum(struct builder *b, struct value *x, unsigned axes) {
    return reduce(b, OP_ADD, x, axes, true);
}

// The shift is kept finite, since an infinite one would turn an infinite answer into NaN.
static struct value *log_sum_exp(struct builder *b, struct value *x, unsigned axes) {
    double limit = x->dtype == DTYPE_DOUBLE ? DBL_MAX : FLT_MAX;
    struct value *shift = clamp(b, reduce(b, OP_MAXIMUM, x, axes, true), -limit, limit);
    return add(b, shift, unary(b, OP_LOG, sum(b, unary(b, OP_EXP, subtract(b, x, shift)), axes)));
}

// The mean of integers fits their type even where their sum doesn't.
static struct value *with_room_to_sum(struct builder *b, struct value *x) {
    bool is_short = dtype_is(x->dtype, CLASS_INTEGER) && dtype_size(x->dtype) < 8;
    return is_short ? cast(b, x, DTYPE_INT64) : x;
}

static struct value *reduction(struct builder *b, int kind, struct value *x, unsigned axes) {
    switch (kind) {
    case REDUCE_L1: return sum(b, unary(b, OP_ABS, x), axes);
    case REDUCE_L2: return unary(b, OP_SQRT, sum(b, power(b, as_real(b, x), 2), axes));
    case REDUCE_LOG_SUM: return unary(b, OP_LOG, sum(b, as_real(b, x), axes));
    case REDUCE_LOG_SUM_EXP: return log_sum_exp(b, as_real(b, x), axes);
    case REDUCE_MEAN: return mean(b, with_room_to_sum(b, x), axes, true);
    case REDUCE_SUM_SQUARE: return sum(b, power(b, x, 2), axes);
    default: return reduce(b, (enum operation)kind, x, axes, true);
    }
}

unsigned reduced_axes(const struct call *call) {
    int rank = input(call, 0)->shape.rank;
    const struct integers *axes = integers_from(call, "axes", 1);
    if (axes && axes->count > 0)
        return checked_axes(call, *axes, rank);
    return flag_attribute(call, "noop_with_empty_axes") ? 0 : axis_range(0, rank);
}

static struct value *apply_keepdims(struct builder *b, const struct call *call, struct value *y,
                                    unsigned axes) {
    struct tuple shape = {0};
    for (int axis = 0; axis < y->shape.rank; axis++)
        if (!(axes >> axis & 1) || int_attribute(call, "keepdims"))
            tuple_push(&shape, y->shape.at[axis]);
    return reshape(b, y, shape);
}

static struct value *lower_reduce(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    unsigned axes = reduced_axes(call);
    return apply_keepdims(b, call, cast(b, reduction(b, call->variant, x, axes), x->dtype), axes);
}

static struct value *lower_extreme_position(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank);
    if (!require_at_most(b, size_of(b, 1), x->shape.at[axis]))
        refuse(b->context, "axis %d is empty, so no element can be chosen", axis);
    struct value *y = extreme_position(b, (enum operation)call->variant, x, 1U << axis,
                                       int_attribute(call, "select_last_index"));
    return apply_keepdims(b, call, y, 1U << axis);
}

static struct value *accumulate(struct builder *b, const struct call *call, int axis) {
    enum operation operation = (enum operation)call->variant;
    bool is_reversed = int_attribute(call, "reverse");
    struct value *x = is_reversed ? flip(b, input(call, 0), axis) : input(call, 0);
    if (int_attribute(call, "exclusive"))
        x = shift_along(b, x, axis, -1, number(b, x->dtype, operation == OP_MULTIPLY));
    x = scan(b, operation, x, axis);
    return is_reversed ? flip(b, x, axis) : x;
}

// For an axis that only a run knows: goes along each, and picks. A bad axis is then a bad index.
static struct value *accumulate_along_any(struct builder *b, const struct call *call,
                                          struct value *axis) {
    struct tuple shape = input(call, 0)->shape;
    struct value *results[MAX_RANK], *indices[MAX_RANK + 1];
    for (int i = 0; i < shape.rank; i++) {
        results[i] = unsqueeze(b, accumulate(b, call, i), 0);
        indices[1 + i] = positions(b, shape, i);
    }
    indices[0] = choose(b, less(b, axis, zero(b, DTYPE_INT64)), plus(b, axis, shape.rank), axis);
    return gather(b, concat(b, results, (size_t)shape.rank, 0), shape, indices);
}

static struct value *lower_cumulative(struct builder *b, struct call *call) {
    require_rank(call, input(call, 0), 1, MAX_RANK, "the input");
    require_class(call, input(call, 1), CLASS_SIGNED);
    struct value *axis = as_scalar(b, cast(b, input(call, 1), DTYPE_INT64));
    const struct expr *known = known_element(b, axis, 0);
    if (!known || !expr_is_constant(known))
        return accumulate_along_any(b, call, axis);
    return accumulate(b, call, checked_axis(call, known->constant, input(call, 0)->shape.rank));
}

// No one shift suits every prefix, so this isn't a scan of exponentials.
static struct value *lower_log_cumulative_sum(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank),
        last = x->shape.rank - 1;
    struct value *terms = move_axis(b, cast(b, x, DTYPE_DOUBLE), axis, last);
    const struct expr *count = shape_count(b->context, tuple_remove(x->shape, axis));
    const struct tensor_type type = {DTYPE_DOUBLE, {2, {count, x->shape.at[axis]}}};
    struct value *rows = reshape(b, terms, type.shape);
    struct value *sums = call_routine(b, &log_sums_routine, &rows, 1, &type, 1).at[0];
    return cast(b, move_axis(b, reshape(b, sums, terms->shape), last, axis), x->dtype);
}

#define AXES_AS_ATTRIBUTE 1, "axes:I keepdims:i=1", lower_reduce
#define AXES_AS_INPUT 2, "keepdims:i=1 noop_with_empty_axes:i=0", lower_reduce
#define POSITION 1, "axis:i=0 keepdims:i=1 select_last_index:i=0", lower_extreme_position

const struct definition reduction_operators[] = {
    {"ArgMax", 1, POSITION, OP_MAXIMUM},
    {"ArgMin", 1, POSITION, OP_MINIMUM},
    {"CumProd", 26, 2, "exclusive:i=0 reverse:i=0", lower_cumulative, OP_MULTIPLY},
    {"CumSum", 11, 2, "exclusive:i=0 reverse:i=0", lower_cumulative, OP_ADD},
    {"LogCumSumExp", 29, 1, "axis:i=0", lower_log_cumulative_sum},
    {"ReduceL1", 1, AXES_AS_ATTRIBUTE, REDUCE_L1},
    {"ReduceL1", 18, AXES_AS_INPUT, REDUCE_L1},
    {"ReduceL2", 1, AXES_AS_ATTRIBUTE, REDUCE_L2},
    {"ReduceL2", 18, AXES_AS_INPUT, REDUCE_L2},
    {"ReduceLogSum", 1, AXES_AS_ATTRIBUTE, REDUCE_LOG_SUM},
    {"ReduceLogSum", 18, AXES_AS_INPUT, REDUCE_LOG_SUM},
    {"ReduceLogSumExp", 1, AXES_AS_ATTRIBUTE, REDUCE_LOG_SUM_EXP},
    {"ReduceLogSumExp", 18, AXES_AS_INPUT, REDUCE_LOG_SUM_EXP},
    {"ReduceMax", 1, AXES_AS_ATTRIBUTE, OP_MAXIMUM},
    {"ReduceMax", 18, AXES_AS_INPUT, OP_MAXIMUM},
    {"ReduceMean", 1, AXES_AS_ATTRIBUTE, REDUCE_MEAN},
    {"ReduceMean", 18, AXES_AS_INPUT, REDUCE_MEAN},
    {"ReduceMin", 1, AXES_AS_ATTRIBUTE, OP_MINIMUM},
    {"ReduceMin", 18, AXES_AS_INPUT, OP_MINIMUM},
    {"ReduceProd", 1, AXES_AS_ATTRIBUTE, OP_MULTIPLY},
    {"ReduceProd", 18, AXES_AS_INPUT, OP_MULTIPLY},
    {"ReduceSum", 1, AXES_AS_ATTRIBUTE, OP_ADD},
    {"ReduceSum", 13, AXES_AS_INPUT, OP_ADD},
    {"ReduceSumSquare", 1, AXES_AS_ATTRIBUTE, REDUCE_SUM_SQUARE},
    {"ReduceSumSquare", 18, AXES_AS_INPUT, REDUCE_SUM_SQUARE},
    {0},
};
