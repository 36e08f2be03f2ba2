// Interpolation at coordinates that are data: GridSample, and the grids of AffineGrid.
#include "server/compiler/operators/sampling.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/geometry.h"

#include <math.h>

static const double grid_sharpness = -0.75;
// Beyond any axis, yet a whole number that an index can hold.
static const double farthest = 0x1p40;

struct value *filter_weights(struct builder *b, enum filter filter, struct value *distance,
                             double sharpness) {
    struct value *d = minimum(b, number(b, distance->dtype, filter), unary(b, OP_ABS, distance));
    struct value *one = number(b, d->dtype, 1);
    if (filter == FILTER_LINEAR)
        return subtract(b, one, d);
    struct value *slope = plus(b, times(b, d, sharpness + 2), -(sharpness + 3));
    struct value *inner = plus(b, multiply(b, slope, multiply(b, d, d)), 1), *rest = plus(b, d, -2);
    struct value *outer = multiply(b, times(b, plus(b, d, -1), sharpness), multiply(b, rest, rest));
    return choose(b, less(b, d, one), inner, outer);
}

struct value *nearest_within(struct builder *b, struct value *at, const struct expr *size) {
    return maximum(b, zero(b, at->dtype),
                   minimum(b, size_as(b, expr_plus(size, -1), at->dtype), at));
}

struct value *is_within(struct builder *b, struct value *at, const struct expr *size) {
    return equal(b, at, nearest_within(b, at, size));
}

enum dtype interpolation_type(enum dtype dtype) {
    return dtype == DTYPE_FLOAT || dtype_size(dtype) <= 2 ? DTYPE_FLOAT : DTYPE_DOUBLE;
}

struct value *round_interpolated(struct builder *b, struct value *x, enum dtype dtype) {
    if (!dtype_is(dtype, CLASS_INTEGER))
        return cast(b, x, dtype);
    bool is_signed = dtype_is(dtype, CLASS_SIGNED);
    double range = ldexp(1, dtype_info(dtype)->bits - is_signed);
    return cast(b, clamp(b, unary(b, OP_ROUND, x), is_signed ? -range : 0, range - 1), dtype);
}

static struct value *mirrored(struct builder *b, struct value *index, const struct expr *size,
                              enum edge edge) {
    int gap = edge == EDGE_MIRRORED; // between the first element and its image
    struct value *period = size_scalar(b, expr_times(expr_plus(size, gap - 1), 2));
    struct value *image = subtract(b, integer(b, DTYPE_INT64, -gap), index);
    struct value *phase = binary(b, OP_REMAINDER, maximum(b, index, image), period);
    return minimum(b, phase, subtract(b, plus(b, period, -gap), phase));
}

// The elements that a coordinate reads along one axis.
struct taps {
    struct value *index, *weight;
};

// The taps lie along `axis` of a tensor of this rank.
static struct taps find_taps(struct builder *b, struct value *coordinate, enum filter filter,
                             int axis, int rank) {
    coordinate = clamp(b, coordinate, -farthest, farthest);
    if (filter == FILTER_NEAREST)
        return (struct taps){cast(b, unary(b, OP_ROUND, coordinate), DTYPE_INT64)};
    struct tuple shape = {1, {size_of(b, 2 * (int64_t)filter)}};
    struct value *steps = along_axis(b, plus(b, positions(b, shape, 0), 1.0 - filter), axis, rank);
    struct value *base = unary(b, OP_FLOOR, coordinate);
    struct value *distance =
        subtract(b, cast(b, steps, base->dtype), subtract(b, coordinate, base));
    return (struct taps){add(b, cast(b, base, DTYPE_INT64), steps),
                         filter_weights(b, filter, distance, grid_sharpness)};
}

struct value *sample(struct builder *b, struct value *x, struct tuple shape,
                     struct value *const *coordinates, int count, enum filter filter,
                     enum edge edge) {
    int kept = x->shape.rank - count, rank = shape.rank;
    for (int i = 0; i < count && filter != FILTER_NEAREST; i++)
        tuple_push(&shape, size_of(b, 2 * (int64_t)filter));
    struct value *indices[MAX_RANK], *weight = NULL, *is_inside = NULL;
    for (int axis = 0; axis < kept; axis++)
        indices[axis] = positions(b, shape, axis);
    for (int i = 0; i < count; i++) {
        const struct expr *size = x->shape.at[kept + i];
        struct value *coordinate = with_trailing_axes(b, coordinates[i], shape.rank - rank);
        struct taps taps = find_taps(b, coordinate, filter, rank + i, shape.rank);
        indices[kept + i] = edge >= EDGE_MIRRORED ? mirrored(b, taps.index, size, edge)
                                                  : nearest_within(b, taps.index, size);
        struct value *is_unmoved = equal(b, indices[kept + i], taps.index);
        is_inside = is_inside ? binary(b, OP_AND, is_inside, is_unmoved) : is_unmoved;
        weight = weight ? multiply(b, weight, taps.weight) : taps.weight;
    }
    struct value *y = gather(b, x, shape, indices);
    y = edge == EDGE_ZEROS ? choose(b, is_inside, y, zero(b, y->dtype)) : y;
    if (!weight)
        return y;
    enum dtype dtype = interpolation_type(x->dtype);
    y = multiply(b, cast(b, y, dtype), cast(b, weight, dtype));
    return round_interpolated(b, reduce(b, OP_ADD, y, axis_range(rank, shape.rank), false),
                              x->dtype);
}

// Grids run from -1 to 1: between the outer elements' centers if aligned, or else their sides.
static struct value *from_grid(struct builder *b, struct value *x, const struct expr *size,
                               bool is_aligned) {
    x = multiply(b, plus(b, x, 1), size_as(b, expr_plus(size, -is_aligned), x->dtype));
    return times(b, plus(b, x, is_aligned - 1), 0.5);
}

static struct value *lower_grid_sample(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *grid = widened(b, input(call, 1));
    struct tuple space = spatial_shape(call, x);
    require_class(call, grid, CLASS_FLOAT);
    require_rank(call, grid, x->shape.rank, x->shape.rank, "the grid");
    int last = grid->shape.rank - 1;
    struct tuple shape = tuple_replace(grid->shape, 0, x->shape.at[0]);
    grid = expect_shape(b, grid, tuple_replace(shape, last, size_of(b, space.rank)), "the grid");
    enum filter filter = choice_attribute(
        call, "mode", call->version < 20 ? "nearest bilinear bicubic" : "nearest linear cubic");
    enum edge edge = choice_attribute(call, "padding_mode", "zeros border reflection");
    bool is_aligned = int_attribute(call, "align_corners");
    edge = edge == EDGE_MIRRORED && is_aligned ? EDGE_MIRRORED_AT_CENTER : edge;
    struct value *coordinates[MAX_RANK];
    for (int axis = 0; axis < space.rank; axis++) {
        struct value *part = slice(b, grid, last, size_of(b, space.rank - 1 - axis), size_of(b, 1));
        coordinates[axis] = from_grid(b, move_axis(b, part, last, 1), space.at[axis], is_aligned);
    }
    shape = tuple_insert(tuple_remove(shape, last), 1, x->shape.at[1]);
    return cast(b, sample(b, widened(b, x), shape, coordinates, space.rank, filter, edge),
                x->dtype);
}

// The centers of an axis's elements, on a grid. A single one that is aligned lies at -1.
static struct value *grid_line(struct builder *b, const struct expr *size, bool is_aligned) {
    const struct expr *steps = expr_at_least(expr_plus(size, -is_aligned), 1);
    const struct expr *twice = expr_plus(expr_times(expr_variable(0, size), 2), !is_aligned);
    struct value *line = iota(b, (struct tuple){1, {size}}, expr_sub(twice, steps));
    return divide(b, cast(b, line, DTYPE_DOUBLE), size_as(b, steps, DTYPE_DOUBLE));
}

static struct value *lower_affine_grid(struct builder *b, struct call *call) {
    struct value *theta = input(call, 0);
    require_class(call, theta, CLASS_FLOAT);
    struct tuple size = input_extents(b, call, 1);
    if (size.rank != 4 && size.rank != 5)
        refuse(b->context, "size has %d entries, but needs 4 or 5", size.rank);
    int rank = size.rank - 2;
    struct tuple shape = {3, {size.at[0], size_of(b, rank), size_of(b, rank + 1)}};
    struct value *matrix = cast(b, expect_shape(b, theta, shape, "theta"), DTYPE_DOUBLE);
    for (int axis = 0; axis < rank; axis++)
        matrix = unsqueeze(b, matrix, 1);
    struct value *grid = slice(b, matrix, rank + 2, size_of(b, rank), size_of(b, 1));
    for (int axis = 0; axis < rank; axis++) {
        struct value *line = grid_line(b, size.at[2 + axis], int_attribute(call, "align_corners"));
        struct value *column =
            slice(b, matrix, rank + 2, size_of(b, rank - 1 - axis), size_of(b, 1));
        grid = add(b, grid, multiply(b, column, along_axis(b, line, 1 + axis, rank + 3)));
    }
    return cast(b, squeeze(b, grid, rank + 2), theta->dtype);
}

#define GRID_SAMPLE "align_corners:i=0 padding_mode:s=zeros"

const struct definition sampling_operators[] = {
    {"AffineGrid", 20, 2, "align_corners:i=0", lower_affine_grid},
    {"GridSample", 16, 2, GRID_SAMPLE " mode:s=bilinear", lower_grid_sample, 0, KEEPS_TYPES},
    {"GridSample", 20, 2, GRID_SAMPLE " mode:s=linear", lower_grid_sample, 0, KEEPS_TYPES},
    {0},
};
