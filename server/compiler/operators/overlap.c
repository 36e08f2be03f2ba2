// ConvTranspose and Col2Im, which add up windows where they overlap.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/convolution.h"

// Tap k of window i lands at i * stride + k * dilation. So the taps that reach any one position
// are `period` apart, and the first is (position / divisor * inverse) % period.
struct phases {
    int64_t divisor, period, inverse;
};

// Euclid's extended algorithm.
static struct phases find_phases(int64_t stride, int64_t dilation) {
    int64_t divisor = stride, remainder = dilation % stride, inverse = 0, next = 1;
    while (remainder != 0) {
        int64_t quotient = divisor / remainder;
        int64_t new_remainder = divisor % remainder, new_next = inverse - quotient * next;
        divisor = remainder;
        remainder = new_remainder;
        inverse = next;
        next = new_next;
    }
    int64_t period = stride / divisor;
    return (struct phases){divisor, period, (inverse % period + period) % period};
}

// From [batch, windows, taps, channel] to [batch, space, channel]. Each output element gathers just
// the taps that reach it.
static struct value *add_overlaps(struct builder *b, struct value *x, const struct window *window,
                                  struct tuple space) {
    int rank = space.rank;
    struct tuple shape = tuple_insert(space, 0, x->shape.at[0]), source = x->shape;
    tuple_push(&shape, x->shape.at[x->shape.rank - 1]);
    source.at[0] = expr_variable(0, shape.at[0]);
    source.at[source.rank - 1] = expr_variable(rank + 1, shape.at[rank + 1]);
    for (int axis = 0; axis < rank; axis++) {
        int64_t stride = window->strides.at[axis]->constant;
        int64_t dilation = window->dilations.at[axis]->constant;
        struct phases phases = find_phases(stride, dilation);
        const struct expr *taps = window->taps.at[axis], *period = size_of(b, phases.period);
        tuple_push(&shape, expr_over_up(taps, phases.period));
        const struct expr *step = expr_variable(shape.rank - 1, shape.at[shape.rank - 1]);
        const struct expr *at =
            expr_add(expr_variable(1 + axis, space.at[axis]), window->before.at[axis]);
        const struct expr *first = expr_mod(
            expr_times(expr_mod(expr_over(at, phases.divisor), period), phases.inverse), period);
        // No tap reaches a position between multiples of the divisor: it reads past the last.
        const struct expr *miss = expr_mul(expr_mod(at, size_of(b, phases.divisor)), taps);
        const struct expr *back = expr_add(expr_over(expr_times(first, dilation), stride),
                                           expr_times(step, dilation / phases.divisor));
        source.at[1 + axis] = expr_sub(expr_over(at, stride), back);
        source.at[1 + rank + axis] = expr_add(expr_add(first, expr_mul(step, period)), miss);
    }
    struct value *reaching = padded_view(b, x, shape, source, zero(b, x->dtype));
    return reduce(b, x->dtype == DTYPE_BOOL ? OP_OR : OP_ADD, reaching,
                  axis_range(rank + 2, shape.rank), false);
}

// Some exporters write the batch and the channels in front.
static struct tuple stated_output_space(const struct call *call, int rank) {
    int extra = ints_attribute(call, "output_shape").count == (size_t)rank + 2 ? 2 : 0;
    return tuple_slice(sizes_attribute(call, "output_shape", rank + extra, 0, 0), extra,
                       rank + extra);
}

static struct geometry transposed_geometry(struct builder *b, const struct call *call,
                                           struct tuple space, struct tuple taps) {
    enum auto_pad mode = read_auto_pad(call);
    bool is_stated = has_attribute(call, "output_shape");
    bool is_fitted = is_stated || mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER;
    struct tuple stated = stated_output_space(call, space.rank);
    struct tuple extra = sizes_attribute(call, "output_padding", space.rank, 0, 0);
    struct geometry g = stated_geometry(call, taps);
    for (int axis = 0; axis < space.rank; axis++) {
        if (is_fitted || mode == PAD_VALID)
            g.window.before.at[axis] = g.after.at[axis] = size_of(b, 0);
        const struct expr *size =
            expr_add(covered_length(&g, axis, space.at[axis]), extra.at[axis]);
        if (is_fitted) {
            const struct expr *wanted =
                is_stated ? stated.at[axis] : expr_mul(space.at[axis], g.window.strides.at[axis]);
            const struct expr *total = expr_at_least(expr_sub(size, wanted), 0);
            g.window.before.at[axis] = expr_over(expr_plus(total, mode != PAD_SAME_UPPER), 2);
            size = wanted;
        }
        if (!require_at_most(b, size_of(b, 0), size))
            refuse(b->context, "the pads leave axis %d a size of %s", axis + 2, expr_text(size));
        tuple_push(&g.space, expr_at_least(size, 0));
    }
    return g;
}

// What each input position gives through each tap: [batch, space, taps, filter].
static struct value *spread(struct builder *b, struct value *x, struct value *filters,
                            int64_t group_count) {
    int last = x->shape.rank - 1;
    const struct expr *channels = equal_share(b, x->shape.at[1], group_count, "channels");
    const struct expr *groups = size_of(b, group_count), *per_group = filters->shape.at[1];
    struct tuple taps = tuple_slice(filters->shape, 2, last + 1);
    struct tuple rows = tuple_remove(x->shape, 1), split = {2, {groups, channels}};
    x = move_axis(b, reshape(b, channels_last(b, x), tuple_join(rows, split)), last, 0);
    const struct expr *columns = expr_mul(shape_count(b->context, taps), per_group);
    filters = reshape(b, channels_last(b, filters), tuple_insert(split, 2, columns));
    struct value *y = contract(b, x, filters, (struct contraction){1, 1, 0}, columns);
    struct tuple shape = tuple_join(rows, taps);
    y = reshape(b, y, tuple_insert(tuple_insert(shape, shape.rank, per_group), 0, groups));
    return reshape(b, move_axis(b, y, 0, shape.rank),
                   tuple_insert(shape, shape.rank, expr_mul(groups, per_group)));
}

// Adding up a term costs about as much as this many multiply-adds in a product.
enum { OVERLAP_COST = 128 };

// Whether to convolve by phases, which rounds the taps up to a multiple of the stride.
static bool phases_pay(const struct call *call, const struct window *window,
                       const struct value *filters) {
    double used = 1;
    for (int axis = 0; axis < window->taps.rank; axis++) {
        const struct expr *taps = window->taps.at[axis];
        int64_t stride = window->strides.at[axis]->constant;
        if (!expr_is(window->dilations.at[axis], 1) || !expr_is_constant(taps) ||
            taps->constant < stride || !expr_is_constant(window->before.at[axis]))
            return false;
        used *= (double)taps->constant / (double)(expr_over_up(taps, stride)->constant * stride);
    }
    return int_attribute(call, "group") == 1 &&
           (1 - used) * (double)filters->shape.at[0]->high <= OVERLAP_COST;
}

// From [channel, filter, taps] to [phases and filter, channel, the taps of a phase, last first].
static struct value *filters_by_phase(struct builder *b, struct value *filters, struct tuple phases,
                                      struct tuple taps) {
    int rank = phases.rank;
    struct tuple outer = tuple_insert(phases, rank, filters->shape.at[1]),
                 inner = tuple_insert(taps, 0, filters->shape.at[0]);
    struct tuple shape = tuple_join(outer, inner), index = shape_index(shape);
    struct tuple source = {2, {index.at[rank + 1], index.at[rank]}};
    for (int axis = 0; axis < rank; axis++) {
        const struct expr *step = expr_sub(expr_plus(taps.at[axis], -1), index.at[rank + 2 + axis]);
        tuple_push(&source, expr_add(index.at[axis], expr_mul(step, phases.at[axis])));
    }
    struct value *padded = padded_view(b, filters, shape, source, zero(b, filters->dtype));
    return reshape(b, padded, tuple_insert(inner, 0, shape_count(b->context, outer)));
}

// From [batch, space, phases and filter] to [batch, finer space, filter].
static struct value *interleave_phases(struct builder *b, struct value *y, struct tuple phases,
                                       const struct expr *filters) {
    int rank = phases.rank;
    struct tuple shape = tuple_replace(y->shape, rank + 1, filters);
    y = reshape(b, y,
                tuple_join(tuple_slice(shape, 0, rank + 1), tuple_insert(phases, rank, filters)));
    for (int axis = 0; axis < rank; axis++) {
        y = move_axis(b, y, 1 + rank + axis, 2 + 2 * axis);
        shape.at[1 + axis] = expr_mul(shape.at[1 + axis], phases.at[axis]);
    }
    return reshape(b, y, shape);
}

// The outputs at stride * q + r, for one phase r, meet only the taps r + stride * j, at the inputs
// q - j. That is a plain convolution, and one with filters for every phase does them all.
static struct value *convolve_by_phases(struct builder *b, struct value *x, struct value *filters,
                                        struct value *bias, const struct geometry *g) {
    struct window plain = g->window;
    struct tuple phases = g->window.strides, space = g->space, margins = g->space;
    for (int axis = 0; axis < space.rank; axis++) {
        int64_t stride = phases.at[axis]->constant;
        const struct expr *taps = expr_over_up(plain.taps.at[axis], stride),
                          *before = plain.before.at[axis];
        const struct expr *skipped = expr_min(expr_over(before, stride), expr_plus(taps, -1));
        margins.at[axis] = expr_sub(before, expr_times(skipped, stride));
        space.at[axis] = expr_over_up(expr_add(margins.at[axis], space.at[axis]), stride);
        plain.taps.at[axis] = taps;
        plain.strides.at[axis] = size_of(b, 1);
        plain.before.at[axis] = expr_sub(expr_plus(taps, -1), skipped);
    }
    struct value *y = convolve(b, channels_last(b, x),
                               filters_by_phase(b, filters, phases, plain.taps), &plain, space);
    y = add_channel_bias(
        b, channels_first(b, interleave_phases(b, y, phases, filters->shape.at[1])), bias);
    for (int axis = 0; axis < space.rank; axis++)
        y = slice(b, y, 2 + axis, margins.at[axis], g->space.at[axis]);
    return y;
}

static struct value *lower_conv_transpose(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *filters = input(call, 1);
    struct tuple space = spatial_shape(call, x);
    struct geometry g = transposed_geometry(b, call, space, filter_taps(b, call, x, filters));
    x = expect_shape(b, x, tuple_replace(x->shape, 1, filters->shape.at[0]), "the input");
    if (phases_pay(call, &g.window, filters))
        return convolve_by_phases(b, x, filters, optional_input(call, 2), &g);
    struct value *windows = spread(b, x, filters, int_attribute(call, "group"));
    struct value *y = channels_first(b, add_overlaps(b, windows, &g.window, g.space));
    return add_channel_bias(b, y, optional_input(call, 2));
}

static struct value *lower_col2im(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_rank(call, x, 3, 3, "the input");
    struct tuple image = input_extents(b, call, 1), taps = input_extents(b, call, 2);
    if (image.rank != taps.rank || image.rank == 0)
        refuse(b->context, "image_shape has %d entries, and block_shape has %d", image.rank,
               taps.rank);
    struct geometry g = read_geometry(b, call, image, taps);
    const struct expr *block = shape_count(b->context, taps);
    const struct expr *channels = expr_div(x->shape.at[1], block);
    struct tuple given = {
        3, {x->shape.at[0], expr_mul(channels, block), shape_count(b->context, g.space)}};
    x = move_axis(b, expect_shape(b, x, given, "the input"), 2, 1);
    struct tuple windows = tuple_insert(g.space, 0, given.at[0]);
    x = reshape(b, x, tuple_join(windows, tuple_insert(taps, 0, channels)));
    x = move_axis(b, x, windows.rank, x->shape.rank - 1);
    return channels_first(b, add_overlaps(b, x, &g.window, image));
}

const struct definition overlap_operators[] = {
    {"Col2Im", 18, 3, "dilations:I=1* pads:I=0* strides:I=1*", lower_col2im},
    {"ConvTranspose", 1, 3, CONV_ATTRIBUTES " output_padding:I=0* output_shape:I",
     lower_conv_transpose},
    {0},
};
