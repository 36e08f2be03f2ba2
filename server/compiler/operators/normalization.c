// Normalizations.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/formulas.h"

// X and the parameters may differ in type, so these operators widen and narrow for themselves.
static struct value *normalized_input(struct builder *b, const struct call *call, int least_rank) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    require_rank(call, input(call, 0), least_rank, MAX_RANK, "the input");
    return widened(b, input(call, 0));
}

// Input `index`, of the given shape, made to broadcast along x's axes from 1 on.
static struct value *parameter(struct builder *b, const struct call *call, size_t index,
                               const struct value *x, struct tuple shape) {
    struct value *values = expect_shape(b, cast(b, input(call, index), x->dtype), shape,
                                        format(b->context, "input %zu", index));
    while (values->shape.rank < x->shape.rank - 1)
        values = unsqueeze(b, values, values->shape.rank);
    return values;
}

static struct value *channel_parameter(struct builder *b, const struct call *call, size_t index,
                                       const struct value *x) {
    bool is_spatial = int_attribute_or(call->node, "spatial", 1);
    if (x->shape.rank == 1)
        return parameter(b, call, index, x, (struct tuple){1, {size_of(b, 1)}});
    return parameter(b, call, index, x, tuple_slice(x->shape, 1, is_spatial ? 2 : x->shape.rank));
}

// Before opset 14, asking for the statistics was what chose training.
static bool is_training(const struct call *call) {
    if (has_attribute(call, "training_mode"))
        return int_attribute(call, "training_mode");
    return !flag_attribute(call, "is_test") && call->outputs.count > 1;
}

// The batch's own value of input `index`: the mean of `terms`. Also gives the running value.
static struct value *batch_statistic(struct builder *b, struct call *call, size_t index,
                                     struct value *terms) {
    struct value *given = input(call, index), *old = channel_parameter(b, call, index, terms);
    unsigned axes = axis_range(0, terms->shape.rank) & ~axis_range(1, 1 + given->shape.rank);
    struct value *current = reshape(b, mean(b, terms, axes, true), old->shape);
    double momentum = float_attribute(call, "momentum");
    struct value *running = add(b, times(b, old, momentum), times(b, current, 1 - momentum));
    set_output(call, index - 2, cast(b, reshape(b, running, given->shape), given->dtype));
    if (call->version < 14)
        set_output(call, index, cast(b, reshape(b, current, given->shape), given->dtype));
    return current;
}

// All but the last multiplication and addition is per channel, and folds if the parameters do.
static struct value *lower_batch_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 1), *bias = channel_parameter(b, call, 2, x);
    struct value *variance;
    struct value *center = NULL;
    if (is_training(call)) {
        x = subtract(b, x, batch_statistic(b, call, 3, x));
        variance = batch_statistic(b, call, 4, power(b, x, 2));
    } else {
        center = channel_parameter(b, call, 3, x);
        variance = channel_parameter(b, call, 4, x);
    }
    struct value *deviation =
        unary(b, OP_SQRT, plus(b, variance, float_attribute(call, "epsilon")));
    struct value *scale = divide(b, channel_parameter(b, call, 1, x), deviation);
    bias = center ? subtract(b, bias, multiply(b, center, scale)) : bias;
    return cast(b, scale_and_shift(b, x, scale, bias), input(call, 0)->dtype);
}

static struct value *standardize_from(struct builder *b, const struct call *call, struct value *x,
                                      int axis) {
    return standardize(b, x, axis_range(axis, x->shape.rank), float_attribute(call, "epsilon"))
        .values;
}

static struct value *scale_channels(struct builder *b, const struct call *call, struct value *x) {
    struct value *scale = channel_parameter(b, call, 1, x);
    return scale_and_shift(b, x, scale, channel_parameter(b, call, 2, x));
}

static struct value *lower_instance_normalization(struct builder *b, struct call *call) {
    return scale_channels(b, call, standardize_from(b, call, normalized_input(b, call, 2), 2));
}

// The scale and bias were per group before opset 21, and are per channel since.
static struct value *lower_group_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 2);
    int64_t groups = int_attribute(call, "num_groups");
    const struct expr *share = equal_share(b, x->shape.at[1], groups, "channels");
    struct tuple grouped = tuple_insert(tuple_replace(x->shape, 1, share), 1, size_of(b, groups));
    struct value *y = standardize_from(b, call, reshape(b, x, grouped), 2);
    return call->version < 21 ? reshape(b, scale_channels(b, call, y), x->shape)
                              : scale_channels(b, call, reshape(b, y, x->shape));
}

static unsigned trailing_axes(const struct call *call) {
    int rank = input(call, 0)->shape.rank;
    return axis_range(checked_axis(call, int_attribute(call, "axis"), rank), rank);
}

static enum dtype stash_type(struct builder *b, const struct call *call) {
    enum dtype stash = dtype_from_onnx(int_attribute(call, "stash_type"));
    if (!dtype_is(stash, CLASS_FLOAT))
        refuse(b->context, "its stash_type isn't a type of float");
    return stash;
}

// It computes in float or double, whichever holds X, and so at least as precisely as is asked.
static struct value *lower_layer_normalization(struct builder *b, struct call *call) {
    enum dtype stash = stash_type(b, call);
    struct standardized y = standardize(b, normalized_input(b, call, 1), trailing_axes(call),
                                        float_attribute(call, "epsilon"));
    set_output(call, 1, cast(b, y.mean, stash));
    set_output(call, 2, cast(b, y.inverse_deviation, stash));
    return cast(b, scale_and_shift(b, y.values, input(call, 1), optional_input(call, 2)),
                input(call, 0)->dtype);
}

enum { ONE_OUTPUT, GIVES_INVERSE_RMS };

static struct value *lower_rms_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 1), *scale = input(call, 1);
    struct standardized y =
        divide_by_rms(b, x, trailing_axes(call), float_attribute(call, "epsilon"));
    if (call->variant == GIVES_INVERSE_RMS)
        set_output(call, 1, cast(b, y.inverse_deviation, stash_type(b, call)));
    return cast(b, scale_and_shift(b, y.values, scale, NULL), scale->dtype);
}

// A vector of zeros stays one.
static struct value *lower_lp_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 1);
    unsigned axes = 1U << checked_axis(call, int_attribute(call, "axis"), x->shape.rank);
    int64_t p = int_attribute(call, "p");
    if (p != 1 && p != 2)
        refuse(b->context, "p is %" PRId64 ", but must be 1 or 2", p);
    struct value *terms = p == 1 ? unary(b, OP_ABS, x) : power(b, x, 2);
    struct value *norm = power(b, reduce(b, OP_ADD, terms, axes, true), 1 / (double)p);
    return divide(b, x, choose(b, equal(b, norm, zero(b, x->dtype)), number(b, x->dtype, 1), norm));
}

static struct value *lower_mean_variance_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 1);
    struct integers named = ints_attribute(call, "axes");
    if (!has_attribute(call, "axes"))
        named = (struct integers){duplicate(b->context, (int64_t[]){0, 2, 3}, 3, sizeof(int64_t)),
                                  3, 3};
    unsigned axes =
        named.count ? checked_axes(call, named, x->shape.rank) : axis_range(0, x->shape.rank);
    struct value *deviations = subtract(b, x, mean(b, x, axes, true));
    struct value *spread = unary(b, OP_SQRT, mean(b, power(b, deviations, 2), axes, true));
    double epsilon = float_attribute_or(call->node, "epsilon", 1e-9);
    return divide(b, deviations, plus(b, spread, epsilon));
}

// Sums `size` neighbours along the channels, the odd one out lying after.
static struct value *sum_across_channels(struct builder *b, struct value *x, int64_t size) {
    int64_t reach = x->shape.at[1]->high;
    int64_t before = (size - 1) / 2 < reach ? (size - 1) / 2 : reach;
    int64_t after = size / 2 < reach ? size / 2 : reach;
    struct tuple shape = tuple_insert(x->shape, x->shape.rank, size_of(b, before + 1 + after));
    struct tuple index = shape_index(shape), source = tuple_slice(index, 0, x->shape.rank);
    source.at[1] = expr_plus(expr_add(source.at[1], index.at[x->shape.rank]), -before);
    struct value *neighbours = padded_view(b, x, shape, source, zero(b, x->dtype));
    return reduce(b, OP_ADD, neighbours, 1U << x->shape.rank, false);
}

static struct value *lower_local_response_normalization(struct builder *b, struct call *call) {
    struct value *x = normalized_input(b, call, 2);
    int64_t size = bounded_attribute(call, "size", 1, INT32_MAX);
    struct value *energy = times(b, sum_across_channels(b, power(b, x, 2), size),
                                 float_attribute(call, "alpha") / (double)size);
    energy = plus(b, energy, float_attribute(call, "bias"));
    return divide(b, x, power(b, energy, float_attribute(call, "beta")));
}

#define BATCH(more) \
    5, "epsilon:f=1e-5 momentum:f=0.9" more, lower_batch_normalization, 0, KEEPS_TYPES
#define GROUP "epsilon:f=1e-5 num_groups:i!"
#define LAYER "axis:i=-1 epsilon:f=1e-5 stash_type:i=1"

const struct definition normalization_operators[] = {
    {"BatchNormalization", 6, BATCH(" is_test:i=0 spatial:i=1")},
    {"BatchNormalization", 7, BATCH(" spatial:i=1")},
    {"BatchNormalization", 9, BATCH("")},
    {"BatchNormalization", 14, BATCH(" training_mode:i=0")},
    {"GroupNormalization", 18, 3, GROUP, lower_group_normalization},
    {"GroupNormalization", 21, 3, GROUP " stash_type:i=1", lower_group_normalization},
    {"InstanceNormalization", 6, 3, "epsilon:f=1e-5", lower_instance_normalization},
    {"LRN", 1, 1, "alpha:f=1e-4 beta:f=0.75 bias:f=1 size:i!", lower_local_response_normalization},
    // ONNX Runtime's optimizer writes it into models older than opset 17, which defined it.
    {"LayerNormalization", 1, 3, LAYER, lower_layer_normalization, 0, KEEPS_TYPES},
    {"LpNormalization", 1, 1, "axis:i=-1 p:i=2", lower_lp_normalization},
    {"MeanVarianceNormalization", 9, 1, "axes:I", lower_mean_variance_normalization},
    {"MeanVarianceNormalization", 29, 1, "axes:I epsilon:f=1e-9",
     lower_mean_variance_normalization},
    {"RMSNormalization", 23, 2, LAYER, lower_rms_normalization, ONE_OUTPUT, KEEPS_TYPES},
    // ONNX Runtime writes this one into the default domain.
    {"SimplifiedLayerNormalization", 1, 2, LAYER, lower_rms_normalization, GIVES_INVERSE_RMS,
     KEEPS_TYPES},
    {0},
};
