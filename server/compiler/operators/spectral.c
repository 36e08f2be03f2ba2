// Fourier transforms, and the windows and mel filters that go with them. All compute in doubles.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"

extern const struct routine fourier_routine;

static const double full_turn = 6.283185307179586476925;

static struct value *ramp(struct builder *b, const struct expr *count) {
    return cast(b, positions(b, (struct tuple){1, {count}}, 0), DTYPE_DOUBLE);
}

// The first `count` multiples of a full turn over `period`.
static struct value *angles(struct builder *b, const struct expr *count,
                            const struct expr *period) {
    return divide(b, times(b, ramp(b, count), full_turn), size_as(b, period, DTYPE_DOUBLE));
}

static struct value *roots_of_unity(struct builder *b, const struct expr *length, bool is_inverse) {
    struct value *angle = unsqueeze(b, angles(b, length, length), 1);
    struct value *parts[] = {unary(b, OP_COS, angle),
                             times(b, unary(b, OP_SIN, angle), is_inverse ? 1 : -1)};
    return concat(b, parts, COUNT_OF(parts), 1);
}

// x is [rows, point, component]. Zeros make up missing points and imaginary parts.
static struct value *as_complex(struct builder *b, struct value *x, const struct expr *length) {
    struct tuple shape = tuple_join(tuple_slice(x->shape, 0, x->shape.rank - 2),
                                    (struct tuple){2, {length, size_of(b, 2)}});
    return padded_view(b, cast(b, x, DTYPE_DOUBLE), shape, shape_index(shape),
                       zero(b, DTYPE_DOUBLE));
}

// Transforms the last axis but one of complex numbers.
static struct value *transform(struct builder *b, struct value *x, bool is_inverse) {
    int axis = x->shape.rank - 2;
    const struct expr *length = x->shape.at[axis], *two = size_of(b, 2);
    struct tuple rows = {3, {shape_count(b->context, tuple_slice(x->shape, 0, axis)), length, two}};
    // A prime length costs its square, so the compiler must not be the one to do the work.
    struct value *inputs[] = {demand(b, reshape(b, x, rows), DEMAND_STORED),
                              roots_of_unity(b, length, is_inverse)};
    struct tensor_type outputs[] = {{DTYPE_DOUBLE, rows}, {DTYPE_DOUBLE, {3, {two, length, two}}}};
    struct values results =
        call_routine(b, &fourier_routine, inputs, COUNT_OF(inputs), outputs, COUNT_OF(outputs));
    struct value *y = reshape(b, results.at[0], x->shape);
    return is_inverse ? divide(b, y, size_as(b, length, DTYPE_DOUBLE)) : y;
}

static struct value *spectrum(struct builder *b, struct value *x, const struct expr *length,
                              bool is_onesided) {
    struct value *y = transform(b, as_complex(b, x, length), false);
    const struct expr *bins = is_onesided ? expr_plus(expr_over(length, 2), 1) : length;
    return slice(b, y, y->shape.rank - 2, size_of(b, 0), bins);
}

// Each bin also stands for its mirror image, but for the first and the one at half the length.
static struct value *real_signal(struct builder *b, struct value *x, const struct expr *length) {
    x = as_complex(b, as_complex(b, x, expr_plus(expr_over(length, 2), 1)), length);
    const struct expr *bin = expr_variable(0, length);
    const struct expr *room = expr_at_least(expr_sub(length, expr_times(bin, 2)), 0);
    const struct expr *copies = expr_plus(expr_at_most(expr_min(bin, room), 1), 1);
    struct value *weights = iota(b, (struct tuple){2, {length, size_of(b, 1)}}, copies);
    x = transform(b, multiply(b, x, cast(b, weights, DTYPE_DOUBLE)), true);
    return slice(b, x, x->shape.rank - 1, size_of(b, 0), size_of(b, 1));
}

static struct value *read_signal(struct builder *b, const struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 2, MAX_RANK, "the signal");
    const struct expr *parts = x->shape.at[x->shape.rank - 1];
    if (!require_at_most(b, size_of(b, 1), parts) || !require_at_most(b, parts, size_of(b, 2)))
        refuse(b->context,
               "the signal's last axis has the size %s, but needs 1 if real or 2 if complex",
               expr_text(parts));
    return x;
}

static int transformed_axis(struct builder *b, const struct call *call, int rank) {
    int64_t given = call->version < 20 ? int_attribute(call, "axis") : -2;
    if (optional_input(call, 2)) {
        struct integers axes = input_integers(call, 2);
        if (axes.count != 1)
            refuse(b->context, "axis has %zu entries, but needs 1", axes.count);
        given = axes.at[0];
    }
    int axis = checked_axis(call, given, rank);
    if (axis == rank - 1)
        refuse(b->context, "axis %" PRId64 " holds the parts of complex numbers", given);
    return axis;
}

static struct value *lower_dft(struct builder *b, struct call *call) {
    struct value *x = read_signal(b, call);
    int axis = transformed_axis(b, call, x->shape.rank), inner = x->shape.rank - 2;
    bool is_inverse = int_attribute(call, "inverse"), is_onesided = int_attribute(call, "onesided");
    const struct expr *length = x->shape.at[axis];
    length = is_inverse && is_onesided ? expr_times(expr_plus(length, -1), 2) : length;
    length = optional_input(call, 1) ? size_input(b, call, 1, 1) : length;
    if (!require_at_most(b, size_of(b, 1), length))
        refuse(b->context, "the transform would have %s points", expr_text(length));
    length = expr_at_least(length, 1);
    struct value *y = move_axis(b, x, axis, inner);
    y = !is_inverse   ? spectrum(b, y, length, is_onesided)
        : is_onesided ? real_signal(b, y, length)
                      : transform(b, as_complex(b, y, length), true);
    return cast(b, move_axis(b, y, inner, axis), x->dtype);
}

static struct value *lower_stft(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *window = optional_input(call, 2);
    require_rank(call, x, 2, 3, "the signal");
    // PyTorch's exporter leaves out the last axis of a real signal.
    x = x->shape.rank == 2 ? unsqueeze(b, x, 2) : read_signal(b, call);
    require_class(call, x, CLASS_FLOAT);
    const struct expr *step = size_input(b, call, 1, 1), *samples = x->shape.at[1];
    const struct expr *length = optional_input(call, 3) ? size_input(b, call, 3, 1)
                                : window                ? shape_count(b->context, window->shape)
                                                        : samples;
    if (!require_at_most(b, size_of(b, 1), length) || !require_at_most(b, length, samples))
        refuse(b->context, "a signal of %s samples has no frame of %s", expr_text(samples),
               expr_text(length));
    const struct expr *count = expr_plus(expr_div(expr_sub(samples, length), step), 1);
    struct tuple shape = {4, {x->shape.at[0], expr_at_least(count, 0), length, x->shape.at[2]}};
    struct tuple source = shape_index(shape);
    source.at[2] = expr_add(expr_mul(source.at[1], step), source.at[2]);
    struct value *frames = cast(b, view(b, x, shape, tuple_remove(source, 1)), DTYPE_DOUBLE);
    if (window) {
        window = expect_shape(b, window, (struct tuple){1, {length}}, "the window");
        frames = multiply(b, frames, unsqueeze(b, cast(b, window, DTYPE_DOUBLE), 1));
    }
    return cast(b, spectrum(b, frames, length, int_attribute(call, "onesided")), x->dtype);
}

static struct value *as_output_type(struct builder *b, const struct call *call, struct value *x) {
    int64_t given = int_attribute(call, "output_datatype");
    if (!dtype_is(dtype_from_onnx(given), CLASS_NUMBER))
        refuse(b->context, "output_datatype is %" PRId64 ", which is no type of numbers", given);
    return cast(b, x, dtype_from_onnx(given));
}

enum { BLACKMAN, HAMMING, HANN };

static struct value *lower_cosine_window(struct builder *b, struct call *call) {
    static const double harmonics[][3] = {
        [BLACKMAN] = {0.42, -0.5, 0.08}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [HANN] = {0.5, -0.5}};
    const double *weights = harmonics[call->variant];
    double stated[3] = {0};
    if (has_attribute(call, "alpha")) {
        stated[0] = float_attribute(call, "alpha");
        stated[1] = -float_attribute(call, "beta");
        weights = stated;
    }
    const struct expr *size = size_input(b, call, 0, 0);
    struct value *angle =
        angles(b, size, expr_plus(size, int_attribute(call, "periodic") ? 0 : -1));
    struct value *sum = number(b, DTYPE_DOUBLE, weights[0]);
    for (int i = 1; i < 3 && weights[i] != 0; i++)
        sum = add(b, sum, times(b, unary(b, OP_COS, times(b, angle, i)), weights[i]));
    return as_output_type(b, call, sum);
}

static struct value *real_input(struct builder *b, const struct call *call, size_t index) {
    return as_scalar(b, cast(b, input(call, index), DTYPE_DOUBLE));
}

// The mel scale is a multiple of log(1 + hertz / 700), and the multiple cancels out.
static const double mel_corner = 700;

// The bins where the filters start, peak and end: `count` of them, evenly spaced in mels.
static struct value *mel_points(struct builder *b, const struct call *call,
                                const struct expr *count) {
    struct value *corner = number(b, DTYPE_DOUBLE, mel_corner);
    struct value *lowest = real_input(b, call, 3);
    struct value *base = add(b, lowest, corner);
    struct value *range = unary(b, OP_LOG, divide(b, add(b, real_input(b, call, 4), corner), base));
    struct value *rise =
        multiply(b, ramp(b, count), divide(b, range, size_as(b, count, DTYPE_DOUBLE)));
    struct value *hertz = add(b, lowest, multiply(b, base, unary(b, OP_EXPM1, rise)));
    struct value *scaled = multiply(b, hertz, plus(b, real_input(b, call, 1), 1));
    return unary(b, OP_FLOOR, divide(b, scaled, real_input(b, call, 2)));
}

static struct value *lower_mel_weight_matrix(struct builder *b, struct call *call) {
    const struct expr *filters = size_input(b, call, 0, 0), *length = size_input(b, call, 1, 1);
    struct value *points = mel_points(b, call, expr_plus(filters, 2));
    struct value *peak = slice(b, points, 0, size_of(b, 1), filters);
    struct value *bin = unsqueeze(b, ramp(b, expr_plus(expr_over(length, 2), 1)), 1);
    struct value *foot = choose(b, less(b, bin, peak), slice(b, points, 0, size_of(b, 0), filters),
                                slice(b, points, 0, size_of(b, 2), filters));
    struct value *width =
        maximum(b, number(b, DTYPE_DOUBLE, 1), unary(b, OP_ABS, subtract(b, foot, peak)));
    struct value *height = subtract(b, width, unary(b, OP_ABS, subtract(b, bin, peak)));
    return as_output_type(b, call, divide(b, maximum(b, zero(b, DTYPE_DOUBLE), height), width));
}

#define COSINE_WINDOW "output_datatype:i=1 periodic:i=1"

const struct definition spectral_operators[] = {
    {"BlackmanWindow", 17, 1, COSINE_WINDOW, lower_cosine_window, BLACKMAN},
    {"DFT", 17, 2, "axis:i=1 inverse:i=0 onesided:i=0", lower_dft},
    {"DFT", 20, 3, "inverse:i=0 onesided:i=0", lower_dft},
    {"HammingWindow", 17, 1, COSINE_WINDOW, lower_cosine_window, HAMMING},
    {"HammingWindow", 29, 1, "alpha:f=0.54 beta:f=0.46 " COSINE_WINDOW, lower_cosine_window,
     HAMMING},
    {"HannWindow", 17, 1, COSINE_WINDOW, lower_cosine_window, HANN},
    {"MelWeightMatrix", 17, 5, "output_datatype:i=1", lower_mel_weight_matrix, 0, KEEPS_TYPES},
    {"STFT", 17, 4, "onesided:i=1", lower_stft},
    {0},
};
