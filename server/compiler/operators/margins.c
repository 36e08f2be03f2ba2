// The linear models and support vector machines of ai.onnx.ml.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/scoring.h"

extern const struct routine contest_routine, coupling_routine;

enum kernel_type { KERNEL_LINEAR, KERNEL_POLYNOMIAL, KERNEL_RADIAL, KERNEL_SIGMOID };
enum { GAMMA, COEF0, DEGREE, KERNEL_PARAMETER_COUNT };

// An attribute as a matrix of `rows` rows, each as long as x's.
static struct value *rows_like(struct builder *b, const struct call *call, const char *name,
                               int64_t rows, const struct value *x) {
    int64_t count = (int64_t)floats_attribute(call, name).count;
    if (rows < 1 || count % rows != 0 ||
        !require_equal(b, x->shape.at[1], size_of(b, count / rows)))
        refuse(b->context,
               "its attribute '%s' has %" PRId64 " entries, but needs %" PRId64 " rows of %s", name,
               count, rows, expr_text(x->shape.at[1]));
    return shaped_table(call, name,
                        (struct tuple){2, {size_of(b, rows), size_of(b, count / rows)}});
}

static struct value *dot_rows(struct builder *b, struct value *x, struct value *rows) {
    return matmul(b, x, move_axis(b, rows, 0, 1));
}

static struct value *linear_scores(struct builder *b, const struct call *call, int64_t count) {
    struct value *x = feature_rows(call, DTYPE_FLOAT);
    struct value *scores = dot_rows(b, x, rows_like(b, call, "coefficients", count, x));
    if (floats_attribute(call, "intercepts").count == 0)
        return scores;
    return add(b, scores, shaped_table(call, "intercepts", (struct tuple){1, {size_of(b, count)}}));
}

static struct value *is_positive(struct builder *b, struct value *x) {
    return less(b, zero(b, x->dtype), x);
}

static struct value *lower_linear_regressor(struct builder *b, struct call *call) {
    return transform_scores(b, linear_scores(b, call, int_attribute(call, "targets")),
                            transform_attribute(call));
}

static struct value *lower_linear_classifier(struct builder *b, struct call *call) {
    struct value *labels = class_labels(call, "classlabels_ints");
    int64_t classes = shape_max_count(labels->shape),
            count = (int64_t)floats_attribute(call, "intercepts").count;
    struct value *scores = linear_scores(b, call, count == 1 && classes == 2 ? 1 : classes);
    if (count == 1 && classes == 2) {
        set_output(call, 1, both_scores(b, scores, true, transform_attribute(call)));
        return label_at(b, labels, is_positive(b, scores));
    }
    set_output(call, 1, transform_scores(b, scores, transform_attribute(call)));
    if (classes == 1)
        return cast(b, squeeze(b, is_positive(b, scores), 1), DTYPE_INT64);
    return best_label(b, labels, scores);
}

// The kernel of each row and each of `count` support vectors.
static struct value *kernel_values(struct builder *b, const struct call *call, int64_t count) {
    struct value *x = feature_rows(call, DTYPE_FLOAT),
                 *vectors = rows_like(b, call, "support_vectors", count, x);
    struct floats given = floats_attribute(call, "kernel_params");
    if (given.count != 0 && given.count != KERNEL_PARAMETER_COUNT)
        refuse(b->context, "kernel_params must hold gamma, coef0 and degree");
    const float *parameters = given.count > 0 ? given.at : (const float[KERNEL_PARAMETER_COUNT]){0};
    int type = choice_attribute(call, "kernel_type", "LINEAR POLY RBF SIGMOID");
    if (type == KERNEL_RADIAL) {
        struct value *gaps = subtract(b, unsqueeze(b, x, 1), vectors);
        struct value *distances = reduce(b, OP_ADD, multiply(b, gaps, gaps), 1U << 2, false);
        return unary(b, OP_EXP, times(b, distances, -parameters[GAMMA]));
    }
    struct value *dots = dot_rows(b, x, vectors);
    if (type == KERNEL_LINEAR)
        return dots;
    dots = plus(b, times(b, dots, parameters[GAMMA]), parameters[COEF0]);
    return type == KERNEL_SIGMOID ? unary(b, OP_TANH, dots) : power(b, dots, parameters[DEGREE]);
}

// x times `count` rows of coefficients, plus the first rho.
static struct value *margins(struct builder *b, const struct call *call, struct value *x,
                             int64_t count) {
    struct value *rho = float_table(call, "rho");
    if (shape_max_count(rho->shape) == 0)
        refuse(b->context, "it lacks the attribute 'rho'");
    return add(b, dot_rows(b, x, rows_like(b, call, "coefficients", count, x)),
               slice(b, rho, 0, size_of(b, 0), size_of(b, 1)));
}

static struct value *lower_svm_regressor(struct builder *b, struct call *call) {
    int64_t count = int_attribute(call, "n_supports");
    struct value *x = count != 0 ? kernel_values(b, call, count) : feature_rows(call, DTYPE_FLOAT);
    struct value *scores = margins(b, call, x, 1);
    transform_attribute(call); // checked, but without effect on this one score
    if (!int_attribute(call, "one_class"))
        return scores;
    return choose(b, is_positive(b, scores), number(b, DTYPE_FLOAT, 1), number(b, DTYPE_FLOAT, -1));
}

// The first support vector of each class, and then their total.
static struct integers class_starts(const struct call *call) {
    struct context *context = call->builder->context;
    struct integers counts = ints_attribute(call, "vectors_per_class"), starts = {0};
    push(context, &starts, 0);
    for_each (count, counts) {
        if (count < 0 || count > INT32_MAX)
            refuse(context, "vectors_per_class holds %" PRId64, count);
        push(context, &starts, starts.at[starts.count - 1] + count);
    }
    return starts;
}

// Gives the score of each pair of classes, and the contests that each class has won.
static struct values contest_pairs(struct builder *b, const struct call *call,
                                   struct integers starts, int64_t classes) {
    if (classes < 2 || classes > UINT16_MAX || (int64_t)starts.count != classes + 1)
        refuse(b->context, "vectors_per_class has %zu entries for %" PRId64 " classes",
               starts.count - 1, classes);
    struct value *kernels = kernel_values(b, call, starts.at[classes]);
    const struct expr *rows = kernels->shape.at[0],
                      *pairs = size_of(b, classes * (classes - 1) / 2);
    struct value *inputs[] = {
        kernels,
        rows_like(b, call, "coefficients", classes - 1, kernels),
        constant_vector(b, DTYPE_INT64, starts.at, starts.count),
        shaped_table(call, "rho", (struct tuple){1, {pairs}}),
    };
    const struct tensor_type types[] = {{DTYPE_FLOAT, {2, {rows, pairs}}},
                                        {DTYPE_INT32, {2, {rows, size_of(b, classes)}}}};
    return call_routine(b, &contest_routine, inputs, COUNT_OF(inputs), types, COUNT_OF(types));
}

// Platt's scaling of each pair's score, coupled into one probability for each class.
static struct value *class_chances(struct builder *b, const struct call *call, struct value *scores,
                                   int64_t classes) {
    struct tuple pairs = tuple_slice(scores->shape, 1, 2);
    struct value *odds = add(b, multiply(b, scores, shaped_table(call, "prob_a", pairs)),
                             shaped_table(call, "prob_b", pairs));
    struct value *chances = clamp(b, sigmoid(b, unary(b, OP_NEGATE, odds)), 1e-7, 1 - 1e-7);
    const struct tensor_type types[] = {
        {DTYPE_FLOAT, {2, {scores->shape.at[0], size_of(b, classes)}}},
        {DTYPE_FLOAT, {2, {size_of(b, classes + 1), size_of(b, classes)}}}};
    return call_routine(b, &coupling_routine, &chances, 1, types, COUNT_OF(types)).at[0];
}

static struct value *lower_svm_classifier(struct builder *b, struct call *call) {
    struct value *labels = class_labels(call, "classlabels_ints");
    int64_t classes = shape_max_count(labels->shape);
    enum transform transform = transform_attribute(call);
    struct integers starts = class_starts(call);
    if (starts.at[starts.count - 1] == 0) {
        struct value *scores = margins(b, call, feature_rows(call, DTYPE_FLOAT), classes);
        set_output(call, 1, transform_scores(b, scores, transform));
        return best_label(b, labels, scores);
    }
    struct values contests = contest_pairs(b, call, starts, classes);
    struct value *scores = contests.at[0];
    if (floats_attribute(call, "prob_a").count > 0)
        scores = class_chances(b, call, scores, classes);
    set_output(call, 1,
               expr_is(scores->shape.at[1], 1)
                   ? both_scores(b, scores, transform != TRANSFORM_NONE, transform)
                   : transform_scores(b, scores, transform));
    return best_label(b, labels, contests.at[1]);
}

#define SCORED "coefficients:F! post_transform:s=NONE "
#define LABELS "classlabels_ints:I classlabels_strings:S "
#define SVM SCORED "kernel_params:F kernel_type:s=LINEAR rho:F support_vectors:F "

const struct definition margin_operators[] = {
    {"LinearClassifier", 1, 1, SCORED LABELS "intercepts:F multi_class:i=0",
     lower_linear_classifier},
    {"LinearRegressor", 1, 1, SCORED "intercepts:F targets:i=1", lower_linear_regressor},
    {"SVMClassifier", 1, 1, SVM LABELS "prob_a:F prob_b:F vectors_per_class:I",
     lower_svm_classifier},
    {"SVMRegressor", 1, 1, SVM "n_supports:i=0 one_class:i=0", lower_svm_regressor},
    {0},
};
