// Operators that read or write at positions that a tensor holds.
#include "server/compiler/operators/indexing.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"

static struct value *as_indices(struct builder *b, struct value *indices) {
    if (!dtype_is(indices->dtype, CLASS_INTEGER))
        refuse(b->context, "indices are %s, not integers", dtype_name(indices->dtype));
    return cast(b, indices, DTYPE_INT64);
}

struct value *wrap_indices(struct builder *b, struct value *indices, const struct expr *extent) {
    indices = as_indices(b, indices);
    struct value *is_negative = less(b, indices, zero(b, DTYPE_INT64));
    return choose(b, is_negative, add(b, indices, size_scalar(b, extent)), indices);
}

// An index for each axis of some tensor.
struct coordinates {
    struct value *at[MAX_RANK];
};

// Each element's own position in `shape` along the first `rank` axes.
static struct coordinates own_coordinates(struct builder *b, struct tuple shape, int rank) {
    struct coordinates coordinates = {0};
    for (int axis = 0; axis < rank; axis++)
        coordinates.at[axis] = positions(b, shape, axis);
    return coordinates;
}

// The position that a lone index names, if it is known to be in range before any run.
static const struct expr *certain_position(struct builder *b, struct value *indices,
                                           const struct expr *extent) {
    if (!shape_is_single(indices->shape))
        return NULL;
    const struct expr *at = known_element(b, indices, 0);
    if (!at)
        return NULL;
    if (at->low >= extent->high || at->high < -extent->high)
        refuse(b->context, "the index %s is out of range for an axis of size %s", expr_text(at),
               expr_text(extent));
    at = at->high < 0 ? expr_add(at, extent) : at;
    return expr_is_nonnegative(at) && expr_is_at_most(at, expr_plus(extent, -1)) ? at : NULL;
}

struct value *take(struct builder *b, struct value *x, struct value *indices, int axis) {
    indices = as_indices(b, indices);
    struct tuple inner = tuple_slice(x->shape, axis + 1, x->shape.rank);
    struct tuple shape =
        tuple_join(tuple_join(tuple_slice(x->shape, 0, axis), indices->shape), inner);
    const struct expr *only = certain_position(b, indices, x->shape.at[axis]);
    if (only)
        return reshape(b, slice(b, x, axis, only, size_of(b, 1)), shape);
    struct coordinates source = own_coordinates(b, shape, axis);
    source.at[axis] =
        with_trailing_axes(b, wrap_indices(b, indices, x->shape.at[axis]), inner.rank);
    for (int i = 0; i < inner.rank; i++)
        source.at[axis + 1 + i] = positions(b, shape, shape.rank - inner.rank + i);
    return gather(b, x, shape, source.at);
}

static struct coordinates coordinates_along(struct builder *b, struct tuple data,
                                            struct value *indices, int axis) {
    bool fits = indices->shape.rank == data.rank;
    for (int other = 0; fits && other < data.rank; other++)
        fits = other == axis || require_at_most(b, indices->shape.at[other], data.at[other]);
    if (!fits)
        refuse(b->context, "indices of the shape %s don't fit data of the shape %s",
               tuple_text(b->context, indices->shape), tuple_text(b->context, data));
    struct coordinates coordinates = own_coordinates(b, indices->shape, data.rank);
    coordinates.at[axis] = wrap_indices(b, indices, data.at[axis]);
    return coordinates;
}

struct value *take_along(struct builder *b, struct value *x, struct value *indices, int axis) {
    struct coordinates source = coordinates_along(b, x->shape, indices, axis);
    return gather(b, x, indices->shape, source.at);
}

static int data_axis(const struct call *call) {
    return checked_axis(call, int_attribute(call, "axis"), input(call, 0)->shape.rank);
}

static struct value *lower_gather(struct builder *b, struct call *call) {
    return take(b, input(call, 0), input(call, 1), data_axis(call));
}

static struct value *lower_gather_elements(struct builder *b, struct call *call) {
    return take_along(b, input(call, 0), input(call, 1), data_axis(call));
}

// The blocks of input 0 that the rows of input 1 name.
struct blocks {
    struct tuple shape;
    struct coordinates coordinates;
};

static int row_length(struct builder *b, const struct call *call, int most) {
    struct tuple shape = input(call, 1)->shape;
    const struct expr *length = shape.at[shape.rank - 1];
    if (!expr_is_constant(length) || length->constant > most)
        refuse(b->context,
               "the last axis of indices has the size %s, but needs a constant up to %d",
               expr_text(length), most);
    return (int)length->constant;
}

static struct blocks named_blocks(struct builder *b, const struct call *call, int batch_rank) {
    struct value *indices = input(call, 1);
    require_rank(call, indices, batch_rank + 1, MAX_RANK, "indices");
    struct tuple data = input(call, 0)->shape;
    int last = indices->shape.rank - 1;
    int end = batch_rank + row_length(b, call, data.rank - batch_rank);
    struct tuple batched = tuple_join(tuple_slice(data, 0, batch_rank),
                                      tuple_slice(indices->shape, batch_rank, last + 1));
    indices = expect_shape(b, indices, batched, "indices");
    struct tuple shape = tuple_join(tuple_remove(batched, last), tuple_slice(data, end, data.rank));
    struct coordinates coordinates = own_coordinates(b, shape, batch_rank);
    for (int axis = batch_rank; axis < end; axis++) {
        struct value *column = take(b, indices, integer(b, DTYPE_INT64, axis - batch_rank), last);
        coordinates.at[axis] =
            with_trailing_axes(b, wrap_indices(b, column, data.at[axis]), data.rank - end);
    }
    for (int axis = end; axis < data.rank; axis++)
        coordinates.at[axis] = positions(b, shape, last + axis - end);
    return (struct blocks){shape, coordinates};
}

static struct value *lower_gather_nd(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    int64_t batch_rank = call->version < 12 ? 0 : int_attribute(call, "batch_dims");
    if (batch_rank < 0 || batch_rank >= x->shape.rank)
        refuse(b->context, "batch_dims is %" PRId64 " for data of %d axes", batch_rank,
               x->shape.rank);
    struct blocks blocks = named_blocks(b, call, (int)batch_rank);
    return gather(b, x, blocks.shape, blocks.coordinates.at);
}

static enum operation scatter_operation(const struct call *call) {
    static const enum operation on_numbers[] = {OP_NONE, OP_ADD, OP_MULTIPLY, OP_MAXIMUM,
                                                OP_MINIMUM};
    static const enum operation on_truths[] = {OP_NONE, OP_OR, OP_AND, OP_OR, OP_AND};
    if (!has_attribute(call, "reduction"))
        return OP_NONE;
    int choice = choice_attribute(call, "reduction", "none add mul max min");
    return input(call, 0)->dtype == DTYPE_BOOL ? on_truths[choice] : on_numbers[choice];
}

static struct value *scatter_sum(struct builder *b, struct value *x, struct value *updates,
                                 const struct blocks *blocks) {
    return scatter(b, OP_ADD, x, updates, blocks->coordinates.at);
}

// Adding 2^63 to signed integers makes them unsigned, in the same order. Adding it again undoes it.
static struct value *order_offset(struct builder *b, enum dtype dtype) {
    return integer(b, DTYPE_UINT64, dtype_is(dtype, CLASS_SIGNED) ? INT64_MIN : 0);
}

// Rounds down. The sum may need more than 64 bits, so this is long division in base 2^32.
static struct value *integer_mean(struct builder *b, struct value *x, struct value *updates,
                                  struct value *counts, const struct blocks *blocks) {
    struct value *offset = order_offset(b, x->dtype),
                 *base = integer(b, DTYPE_UINT64, INT64_C(1) << 32);
    struct value *first = add(b, cast(b, x, DTYPE_UINT64), offset);
    struct value *rest = add(b, cast(b, updates, DTYPE_UINT64), offset);
    struct value *high = scatter_sum(b, divide(b, first, base), divide(b, rest, base), blocks);
    struct value *low = scatter_sum(b, binary(b, OP_REMAINDER, first, base),
                                    binary(b, OP_REMAINDER, rest, base), blocks);
    low = add(b, low, multiply(b, binary(b, OP_REMAINDER, high, counts), base));
    struct value *mean = add(b, multiply(b, divide(b, high, counts), base), divide(b, low, counts));
    return cast(b, add(b, mean, offset), x->dtype);
}

// An element's own value counts as one of the terms.
static struct value *scatter_mean(struct builder *b, struct value *x, struct value *updates,
                                  const struct blocks *blocks) {
    if (!dtype_is(x->dtype, CLASS_NUMBER) || updates->dtype != x->dtype)
        refuse(b->context, "it can't take the mean of %s and %s", dtype_name(x->dtype),
               dtype_name(updates->dtype));
    struct value *one = integer(b, DTYPE_UINT64, 1);
    struct value *counts =
        scatter_sum(b, broadcast(b, one, x->shape), broadcast(b, one, updates->shape), blocks);
    if (dtype_is(x->dtype, CLASS_INTEGER))
        return integer_mean(b, x, updates, counts, blocks);
    struct value *sums =
        scatter_sum(b, cast(b, x, DTYPE_DOUBLE), cast(b, updates, DTYPE_DOUBLE), blocks);
    return cast(b, divide(b, sums, cast(b, counts, DTYPE_DOUBLE)), x->dtype);
}

// Puts input 2 into input 0. Narrow floats are widened only if there is arithmetic to do.
static struct value *scatter_blocks(struct builder *b, const struct call *call,
                                    const struct blocks *blocks) {
    struct value *x = input(call, 0);
    struct value *updates = expect_shape(b, input(call, 2), blocks->shape, "updates");
    if (call->version >= 29 && string_equal(string_attribute(call, "reduction"), "mean"))
        return scatter_mean(b, x, updates, blocks);
    enum operation operation = scatter_operation(call);
    if (operation == OP_NONE || dtype_is_native(x->dtype))
        return scatter(b, operation, x, updates, blocks->coordinates.at);
    struct value *wide = cast(b, x, DTYPE_FLOAT);
    wide = scatter(b, operation, wide, cast(b, updates, DTYPE_FLOAT), blocks->coordinates.at);
    return cast(b, wide, x->dtype);
}

static struct value *lower_scatter_elements(struct builder *b, struct call *call) {
    struct value *indices = input(call, 1);
    struct blocks elements = {
        indices->shape, coordinates_along(b, input(call, 0)->shape, indices, data_axis(call))};
    return scatter_blocks(b, call, &elements);
}

static struct value *lower_scatter_nd(struct builder *b, struct call *call) {
    struct blocks blocks = named_blocks(b, call, 0);
    return scatter_blocks(b, call, &blocks);
}

// One int64 for each position along `axis` of `shape`, which broadcasts along the other axes.
static struct value *one_for_each(struct builder *b, struct value *x, struct tuple shape, int axis,
                                  const char *what) {
    x = expect_shape(b, as_indices(b, x), tuple_slice(shape, axis, axis + 1), what);
    return along_axis(b, x, axis, shape.rank);
}

static struct value *lower_tensor_scatter(struct builder *b, struct call *call) {
    struct value *cache = input(call, 0), *update = input(call, 1);
    int axis = data_axis(call), rank = cache->shape.rank;
    require_rank(call, update, rank, rank, "update");
    if (axis == 0 || !require_at_most(b, update->shape.at[axis], cache->shape.at[axis]))
        refuse(b->context, "axis %d is the batch's, or is longer in the update", axis);
    struct tuple shape = tuple_replace(cache->shape, axis, update->shape.at[axis]);
    struct coordinates target = own_coordinates(b, shape, rank);
    struct value *start = optional_input(call, 2), *length = size_scalar(b, cache->shape.at[axis]);
    start = start ? one_for_each(b, start, shape, 0, "write_indices") : zero(b, DTYPE_INT64);
    if (choice_attribute(call, "mode", "linear circular")) {
        start = add(b, binary(b, OP_REMAINDER, start, length), length);
        target.at[axis] = binary(b, OP_REMAINDER, add(b, start, target.at[axis]), length);
    } else {
        target.at[axis] = add(b, start, target.at[axis]);
    }
    return scatter(b, OP_NONE, cache, expect_shape(b, update, shape, "update"), target.at);
}

static struct value *lower_reverse_sequence(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_rank(call, x, 2, MAX_RANK, "the input");
    int64_t time_axis = int_attribute(call, "time_axis");
    if ((time_axis != 0 && time_axis != 1) || int_attribute(call, "batch_axis") != 1 - time_axis)
        refuse(b->context, "one of time_axis and batch_axis must be 0, and the other 1");
    struct value *lengths =
        one_for_each(b, input(call, 1), x->shape, 1 - (int)time_axis, "sequence_lens");
    struct coordinates source = own_coordinates(b, x->shape, x->shape.rank);
    struct value *time = source.at[time_axis];
    // A negative length stands in for the index, so that the run fails as it does for a long one.
    struct value *rest = choose(b, less(b, lengths, zero(b, DTYPE_INT64)), lengths, time);
    source.at[time_axis] =
        choose(b, less(b, time, lengths), subtract(b, plus(b, lengths, -1), time), rest);
    return gather(b, x, x->shape, source.at);
}

const struct definition indexing_operators[] = {
    {"Gather", 1, 2, "axis:i=0", lower_gather, 0, KEEPS_TYPES},
    {"GatherElements", 11, 2, "axis:i=0", lower_gather_elements, 0, KEEPS_TYPES},
    {"GatherND", 11, 2, "", lower_gather_nd, 0, KEEPS_TYPES},
    {"GatherND", 12, 2, "batch_dims:i=0", lower_gather_nd, 0, KEEPS_TYPES},
    {"ReverseSequence", 10, 2, "batch_axis:i=1 time_axis:i=0", lower_reverse_sequence, 0,
     KEEPS_TYPES},
    {"Scatter", 9, 3, "axis:i=0", lower_scatter_elements, 0, KEEPS_TYPES},
    {"ScatterElements", 11, 3, "axis:i=0", lower_scatter_elements, 0, KEEPS_TYPES},
    {"ScatterElements", 16, 3, "axis:i=0 reduction:s=none", lower_scatter_elements, 0, KEEPS_TYPES},
    {"ScatterElements", 29, 3, "axis:i=0 reduction:s=none", lower_scatter_elements, 0, KEEPS_TYPES},
    {"ScatterND", 11, 3, "", lower_scatter_nd, 0, KEEPS_TYPES},
    {"ScatterND", 16, 3, "reduction:s=none", lower_scatter_nd, 0, KEEPS_TYPES},
    {"ScatterND", 29, 3, "reduction:s=none", lower_scatter_nd, 0, KEEPS_TYPES},
    {"TensorScatter", 24, 3, "axis:i=-2 mode:s=linear", lower_tensor_scatter, 0, KEEPS_TYPES},
    {0},
};
