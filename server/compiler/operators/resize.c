// Resize and Upsample, one axis at a time.
//
// Scales and coordinates are fractions of integers, so that a coordinate that lies exactly between
// two elements is known to, and at a simple scale the nearest element is an index that a view can
// hold.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/indexing.h"
#include "server/compiler/operators/sampling.h"

#include <math.h>

enum transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE,
};

enum rounding { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum policy { STRETCH, NOT_LARGER, NOT_SMALLER };

// A filter of up to this many taps is written out as a sum, which fuses with what follows.
enum { MAX_UNROLLED_TAPS = 4 };
// A scale that is a multiple of one over this has products that floats hold exactly.
enum { SIMPLE_DENOMINATOR = 64 };

struct fraction {
    const struct expr *above, *below;
};

struct resized_axis {
    int axis;
    const struct expr *from, *to;
    struct fraction scale;
    struct fraction length;    // `to`, before a stated scale's product was rounded down
    struct value *start, *end; // of the region to crop, as shares of the axis; or null
};

struct resize {
    enum filter filter;
    enum transform transform;
    enum rounding rounding;
    bool antialiases, excludes_outside;
    double sharpness;
    int count;
    struct resized_axis axes[MAX_RANK];
};

// The coordinate in the input of output position `at`.
static struct fraction source_of(enum transform transform, const struct resized_axis *a,
                                 const struct expr *at) {
    const struct expr *p = a->scale.above, *q = a->scale.below, *twice = expr_times(p, 2);
    const struct expr *center = expr_mul(expr_plus(expr_times(at, 2), 1), q);
    const struct expr *half_pixel = expr_sub(center, p);
    switch (transform) {
    case HALF_PIXEL_SYMMETRIC:
        return (struct fraction){
            expr_add(half_pixel, expr_sub(expr_mul(a->from, p), expr_mul(a->to, q))), twice};
    case PYTORCH_HALF_PIXEL:
        return (struct fraction){
            expr_mul(half_pixel, expr_at_most(expr_at_least(expr_plus(a->to, -1), 0), 1)), twice};
    case ALIGN_CORNERS:
        return (struct fraction){expr_mul(at, expr_mul(expr_plus(a->from, -1), a->length.below)),
                                 expr_sub(a->length.above, a->length.below)};
    case ASYMMETRIC: return (struct fraction){expr_mul(at, q), p};
    case TF_HALF_PIXEL_FOR_NN: return (struct fraction){center, twice};
    default: return (struct fraction){half_pixel, twice};
    }
}

static struct fraction exact_source(struct builder *b, const struct resize *r,
                                    const struct resized_axis *a, int variable) {
    struct fraction source = source_of(r->transform, a, expr_variable(variable, a->to));
    bool is_bounded = a->from->high <= INT32_MAX && a->to->high <= INT32_MAX;
    if (is_bounded && source.above->high > INT64_MAX / 4)
        refuse(b->context, "axis %d is too long to resize exactly", a->axis);
    return (struct fraction){source.above, expr_at_least(source.below, 1)};
}

// A single output element lies in the middle of the region.
static struct value *cropped_coordinates(struct builder *b, const struct resized_axis *a) {
    const struct expr *steps = expr_times(expr_at_least(expr_plus(a->to, -1), 1), 2);
    const struct expr *step = expr_add(expr_times(expr_variable(0, a->to), 2),
                                       expr_at_least(expr_sub(size_of(b, 2), a->to), 0));
    struct value *last = size_as(b, expr_plus(a->from, -1), DTYPE_DOUBLE);
    struct value *covered =
        multiply(b, cast(b, iota(b, (struct tuple){1, {a->to}}, step), DTYPE_DOUBLE),
                 multiply(b, subtract(b, a->end, a->start), last));
    return add(b, multiply(b, a->start, last), divide(b, covered, size_as(b, steps, DTYPE_DOUBLE)));
}

// A vector of doubles, with the coordinate of each output position.
static struct value *coordinates(struct builder *b, const struct resize *r,
                                 const struct resized_axis *a) {
    if (a->start)
        return cropped_coordinates(b, a);
    struct fraction source = exact_source(b, r, a, 0);
    return divide(b, cast(b, iota(b, (struct tuple){1, {a->to}}, source.above), DTYPE_DOUBLE),
                  size_as(b, source.below, DTYPE_DOUBLE));
}

static struct value *take_clamped(struct builder *b, struct value *x, int axis,
                                  struct value *index) {
    return take(b, x, nearest_within(b, cast(b, index, DTYPE_INT64), x->shape.at[axis]), axis);
}

static const struct expr *round_fraction(struct fraction x, enum rounding rounding) {
    if (rounding == FLOOR || rounding == CEIL)
        return expr_div(rounding == FLOOR ? x.above : expr_add(x.above, expr_plus(x.below, -1)),
                        x.below);
    const struct expr *raised = expr_add(expr_times(x.above, 2), x.below);
    return expr_div(expr_plus(raised, -(rounding == PREFER_FLOOR)), expr_times(x.below, 2));
}

static struct value *round_coordinates(struct builder *b, struct value *x, enum rounding rounding) {
    x = plus(b, x, rounding == PREFER_FLOOR ? -0.5 : rounding == PREFER_CEIL ? 0.5 : 0);
    return unary(b, rounding == PREFER_FLOOR || rounding == CEIL ? OP_CEIL : OP_FLOOR, x);
}

// ONNX Runtime divides by the scale in float. Unless that is exact, its rounding decides which
// element is nearest at a border, and models are validated against what it picks.
static bool rounds_in_float(const struct resize *r, const struct resized_axis *a) {
    bool is_simple =
        expr_is(expr_mod(expr_times(a->scale.above, SIMPLE_DENOMINATOR), a->scale.below), 0);
    return !is_simple && r->transform != ALIGN_CORNERS && r->transform != HALF_PIXEL_SYMMETRIC;
}

static struct value *float_coordinates(struct builder *b, const struct resize *r,
                                       const struct resized_axis *a) {
    struct value *above = size_as(b, a->scale.above, DTYPE_DOUBLE);
    struct value *scale =
        cast(b, divide(b, above, size_as(b, a->scale.below, DTYPE_DOUBLE)), DTYPE_FLOAT);
    struct value *at = cast(b, positions(b, (struct tuple){1, {a->to}}, 0), DTYPE_FLOAT);
    at = divide(b, plus(b, at, r->transform == ASYMMETRIC ? 0 : 0.5), scale);
    if (r->transform == HALF_PIXEL || r->transform == PYTORCH_HALF_PIXEL)
        at = plus(b, at, -0.5);
    if (r->transform == PYTORCH_HALF_PIXEL)
        at = multiply(
            b, at,
            size_as(b, expr_at_most(expr_at_least(expr_plus(a->to, -1), 0), 1), DTYPE_FLOAT));
    return cast(b, at, DTYPE_DOUBLE);
}

static struct value *pick_nearest(struct builder *b, struct value *x, const struct resize *r,
                                  const struct resized_axis *a, enum rounding rounding) {
    if (a->start || rounds_in_float(r, a)) {
        struct value *source = a->start ? cropped_coordinates(b, a) : float_coordinates(b, r, a);
        return take_clamped(b, x, a->axis, round_coordinates(b, source, rounding));
    }
    const struct expr *at = round_fraction(exact_source(b, r, a, a->axis), rounding);
    at = expr_at_least(expr_min(at, expr_plus(a->from, -1)), 0);
    struct tuple shape = tuple_replace(x->shape, a->axis, a->to);
    return view(b, x, shape, tuple_replace(shape_index(shape), a->axis, at));
}

// The tables are [position, tap].
static struct value *weigh_taps(struct builder *b, struct value *x, int axis, struct value *index,
                                struct value *weights) {
    int rank = x->shape.rank;
    const struct expr *taps = index->shape.at[1], *one = size_of(b, 1);
    if (!expr_is_constant(taps) || taps->constant > MAX_UNROLLED_TAPS) {
        for (int later = axis + 1; later < rank; later++)
            weights = unsqueeze(b, weights, 2);
        x = multiply(b, take_clamped(b, x, axis, index), weights);
        return reduce(b, OP_ADD, x, axis_range(axis + 1, axis + 2), false);
    }
    struct value *sum = NULL;
    for (int64_t i = 0; i < taps->constant; i++) {
        struct value *term =
            take_clamped(b, x, axis, squeeze(b, slice(b, index, 1, size_of(b, i), one), 1));
        term =
            multiply(b, term, along_axis(b, slice(b, weights, 1, size_of(b, i), one), axis, rank));
        sum = sum ? add(b, sum, term) : term;
    }
    return sum;
}

// Antialiasing widens the filter by as much as the axis shrinks.
static struct value *interpolate(struct builder *b, struct value *x, const struct resize *r,
                                 const struct resized_axis *a) {
    const struct expr *narrow = r->antialiases ? expr_at_least(a->scale.above, 1) : size_of(b, 1);
    const struct expr *wide = r->antialiases ? expr_max(a->scale.below, narrow) : narrow;
    const struct expr *reach =
        expr_plus(expr_div(expr_plus(expr_times(wide, r->filter), -1), narrow), 1);
    struct tuple taps = {1, {expr_times(reach, 2)}};
    struct value *steps =
        iota(b, taps, expr_sub(expr_plus(expr_variable(0, taps.at[0]), 1), reach));
    struct value *at = unsqueeze(b, coordinates(b, r, a), 1);
    struct value *index = add(b, unary(b, OP_FLOOR, at), cast(b, steps, DTYPE_DOUBLE));
    struct value *shrink =
        divide(b, size_as(b, narrow, DTYPE_DOUBLE), size_as(b, wide, DTYPE_DOUBLE));
    struct value *weights =
        filter_weights(b, r->filter, multiply(b, subtract(b, index, at), shrink), r->sharpness);
    if (r->excludes_outside)
        weights = choose(b, is_within(b, index, a->from), weights, zero(b, DTYPE_DOUBLE));
    if (r->excludes_outside || r->antialiases) {
        struct value *total = reduce(b, OP_ADD, weights, axis_range(1, 2), true);
        weights = divide(b, weights, total);
    }
    return weigh_taps(b, x, a->axis, index, cast(b, weights, x->dtype));
}

static struct value *extrapolate(struct builder *b, const struct call *call, struct value *y,
                                 const struct resized_axis *a) {
    struct value *fill = number(b, y->dtype, float_attribute(call, "extrapolation_value"));
    struct value *is_inside = is_within(b, cropped_coordinates(b, a), a->from);
    return choose(b, along_axis(b, is_inside, a->axis, y->shape.rank), y, fill);
}

static bool is_unchanged(const struct resized_axis *a) {
    return a->from == a->to && (a->start ? expr_is(a->from, 1) : a->scale.above == a->scale.below);
}

static struct value *resize_axes(struct builder *b, const struct call *call, struct value *x,
                                 const struct resize *r) {
    enum dtype dtype = x->dtype;
    x = r->filter == FILTER_NEAREST ? x : cast(b, x, interpolation_type(dtype));
    // The last axis needs a gather for each element, so it goes first, while there are fewest.
    for (int i = r->count - 1; i >= 0; i--) {
        const struct resized_axis *a = &r->axes[i];
        if (is_unchanged(a))
            continue;
        if (!require_at_most(b, expr_at_most(a->to, 1), a->from))
            refuse(b->context, "axis %d is empty, and can't grow to %s", a->axis, expr_text(a->to));
        // Opset 10 names no rounding. ONNX Runtime rounds up where an axis shrinks.
        bool is_rounded_up = call->version < 11 && a->scale.above->high < a->scale.below->low;
        x = r->filter == FILTER_NEAREST
                ? pick_nearest(b, x, r, a, is_rounded_up ? CEIL : r->rounding)
                : interpolate(b, x, r, a);
    }
    for (int i = 0; i < r->count; i++)
        if (r->axes[i].start && !is_unchanged(&r->axes[i]))
            x = extrapolate(b, call, x, &r->axes[i]);
    return r->filter == FILTER_NEAREST ? x : round_interpolated(b, x, dtype);
}

static void check_entries(struct builder *b, const char *what, size_t given, int needed) {
    if (given != (size_t)needed)
        refuse(b->context, "%s has %zu entries, but needs %d", what, given, needed);
}

// The product is rounded to float, as exporters expect: 10 elements scaled by 0.7f become 7.
static const struct expr *scaled_size(struct builder *b, const struct resized_axis *a,
                                      double scale) {
    if (a->scale.below->constant <= SIMPLE_DENOMINATOR)
        return expr_div(a->length.above, a->length.below);
    const struct expr *bound = expr_over_up(
        expr_times(a->from, (int64_t)ceil(scale * SIMPLE_DENOMINATOR)), SIMPLE_DENOMINATOR);
    return measure(b, times(b, size_as(b, a->from, DTYPE_FLOAT), scale), bound);
}

static void apply_scales(struct builder *b, struct resize *r, struct reals scales) {
    check_entries(b, "scales", scales.count, r->count);
    for (int i = 0; i < r->count; i++) {
        struct resized_axis *a = &r->axes[i];
        double scale = (float)scales.at[i];
        if (!(scale >= 0x1p-24 && scale <= 0x1p24))
            refuse(b->context, "scales has an entry of %g", scale);
        int shift = 0;
        while (ldexp(scale, shift) != floor(ldexp(scale, shift)))
            shift++;
        a->scale = (struct fraction){size_of(b, (int64_t)ldexp(scale, shift)),
                                     size_of(b, INT64_C(1) << shift)};
        a->length = (struct fraction){expr_mul(a->from, a->scale.above), a->scale.below};
        a->to = scaled_size(b, a, scale);
        if (r->transform == ALIGN_CORNERS && expr_mul(a->to, a->length.below) != a->length.above)
            warn(b->context,
                 "where a scale gives axis %d a fractional length, kiln aligns corners to that "
                 "length, as ONNX's tests do, and ONNX Runtime to the whole one\n  export the "
                 "model with sizes instead of scales",
                 a->axis);
    }
}

// The lesser or the greater, chosen by arithmetic so that sizes may be symbols.
static struct fraction prefer(struct fraction x, struct fraction y, enum policy policy) {
    const struct expr *excess = expr_sub(expr_mul(y.above, x.below), expr_mul(x.above, y.below));
    const struct expr *takes_y =
        expr_at_most(expr_at_least(expr_times(excess, policy == NOT_LARGER ? -1 : 1), 0), 1);
    return (struct fraction){expr_add(x.above, expr_mul(takes_y, expr_sub(y.above, x.above))),
                             expr_add(x.below, expr_mul(takes_y, expr_sub(y.below, x.below)))};
}

static void apply_sizes(struct builder *b, struct resize *r, struct tuple sizes,
                        enum policy policy) {
    check_entries(b, "sizes", (size_t)sizes.rank, r->count);
    struct fraction common = {0};
    for (int i = 0; i < r->count; i++) {
        struct fraction scale = r->axes[i].scale = (struct fraction){sizes.at[i], r->axes[i].from};
        common = i == 0 || policy == STRETCH ? scale : prefer(common, scale, policy);
    }
    for (int i = 0; i < r->count; i++) {
        struct resized_axis *a = &r->axes[i];
        a->to = sizes.at[i];
        if (policy != STRETCH) {
            a->scale =
                (struct fraction){expr_at_least(common.above, 0), expr_at_least(common.below, 1)};
            struct fraction length = {expr_mul(a->from, a->scale.above), a->scale.below};
            a->to = round_fraction(length, PREFER_CEIL);
            a->to = policy == NOT_LARGER ? expr_min(a->to, sizes.at[i]) : a->to;
        }
        a->length = (struct fraction){a->to, size_of(b, 1)};
    }
}

static void list_axes(const struct call *call, struct resize *r) {
    struct tuple shape = input(call, 0)->shape;
    struct integers given = ints_attribute(call, "axes");
    struct integers axes = listed_axes(call, given.count > 0 ? &given : NULL, shape.rank);
    for_each (axis, axes)
        r->axes[r->count++] = (struct resized_axis){(int)axis, shape.at[axis]};
}

static void read_region(struct builder *b, const struct call *call, struct resize *r) {
    struct tuple shape = {1, {size_of(b, 2 * (int64_t)r->count)}};
    struct value *roi = cast(b, expect_shape(b, input(call, 1), shape, "roi"), DTYPE_DOUBLE);
    struct reals known = roi->is_constant ? input_reals(call, 1) : (struct reals){0};
    for (int i = 0; i < r->count; i++) {
        struct resized_axis *a = &r->axes[i];
        if (known.count > 0 && known.at[i] == 0 && known.at[r->count + i] == 1 && is_unchanged(a))
            continue;
        a->start = slice(b, roi, 0, size_of(b, i), size_of(b, 1));
        a->end = slice(b, roi, 0, size_of(b, r->count + i), size_of(b, 1));
    }
}

// Opset 11 has no way to omit an input but an empty tensor.
static bool is_given(const struct call *call, size_t index) {
    return optional_input(call, index) && shape_max_count(input(call, index)->shape) > 0;
}

static struct value *lower_resize(struct builder *b, struct call *call) {
    struct resize r = {
        .filter = choice_attribute(call, "mode", "nearest linear cubic"),
        .transform = choice_attribute(call, "coordinate_transformation_mode",
                                      "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                      "align_corners asymmetric tf_half_pixel_for_nn "
                                      "tf_crop_and_resize"),
        .rounding = choice_attribute(call, "nearest_mode",
                                     "round_prefer_floor round_prefer_ceil floor ceil"),
        .antialiases = call->version >= 18 && int_attribute(call, "antialias"),
        .excludes_outside = int_attribute(call, "exclude_outside"),
        .sharpness = float_attribute(call, "cubic_coeff_a"),
    };
    list_axes(call, &r);
    if (is_given(call, 2) == is_given(call, 3))
        refuse(b->context, "it needs either scales or sizes, and not both");
    enum policy policy = call->version < 18 ? STRETCH
                                            : choice_attribute(call, "keep_aspect_ratio_policy",
                                                               "stretch not_larger not_smaller");
    if (is_given(call, 2))
        apply_scales(b, &r, input_reals(call, 2));
    else
        apply_sizes(b, &r, input_extents(b, call, 3), policy);
    if (r.transform == TF_CROP_AND_RESIZE)
        read_region(b, call, &r);
    struct value *x = input(call, 0);
    return cast(b, resize_axes(b, call, widened(b, x), &r), x->dtype);
}

static struct reals upsample_scales(struct builder *b, const struct call *call) {
    if (call->version >= 9)
        return input_reals(call, 1);
    struct reals scales = {0};
    if (call->version < 7) {
        const double all[] = {1, 1, float_attribute(call, "height_scale"),
                              float_attribute(call, "width_scale")};
        for (size_t i = 0; i < COUNT_OF(all); i++)
            push(b->context, &scales, all[i]);
    }
    struct floats listed = floats_attribute(call, "scales");
    for (size_t i = 0; i < listed.count; i++)
        push(b->context, &scales, listed.at[i]);
    return scales;
}

static struct value *lower_upsample(struct builder *b, struct call *call) {
    bool is_nearest = choice_attribute(call, "mode", "nearest linear bilinear") == 0;
    struct resize r = {is_nearest ? FILTER_NEAREST : FILTER_LINEAR, ASYMMETRIC, FLOOR};
    list_axes(call, &r);
    apply_scales(b, &r, upsample_scales(b, call));
    return resize_axes(b, call, input(call, 0), &r);
}

#define RESIZE                                                                               \
    "coordinate_transformation_mode:s=half_pixel cubic_coeff_a:f=-0.75 exclude_outside:i=0 " \
    "extrapolation_value:f=0 mode:s=nearest nearest_mode:s=round_prefer_floor"

const struct definition resize_operators[] = {
    {"Resize", 10, 2, "mode:s=nearest", lower_upsample},
    {"Resize", 11, 4, RESIZE, lower_resize, 0, KEEPS_TYPES},
    {"Resize", 18, 4, RESIZE " antialias:i=0 axes:I keep_aspect_ratio_policy:s=stretch",
     lower_resize, 0, KEEPS_TYPES},
    {"Upsample", 1, 1, "height_scale:f! mode:s=nearest width_scale:f!", lower_upsample},
    {"Upsample", 7, 1, "mode:s=nearest scales:F!", lower_upsample},
    {"Upsample", 9, 2, "mode:s=nearest", lower_upsample},
    {0},
};
