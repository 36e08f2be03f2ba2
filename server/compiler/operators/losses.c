// The losses of a classifier.
#include "server/compiler/operators/formulas.h"
#include "server/compiler/operators/indexing.h"

enum reduction { REDUCTION_NONE, REDUCTION_SUM, REDUCTION_MEAN };

static struct value *total(struct builder *b, struct value *x) {
    return reduce(b, OP_ADD, x, axis_range(0, x->shape.rank), false);
}

static struct value *unless_ignored(struct builder *b, const struct call *call,
                                    struct value *labels, struct value *x) {
    if (!has_attribute(call, "ignore_index"))
        return x;
    struct value *ignored = integer(b, DTYPE_INT64, int_attribute(call, "ignore_index"));
    return choose(b, equal(b, cast(b, labels, DTYPE_INT64), ignored), zero(b, x->dtype), x);
}

static struct value *label_weights(struct builder *b, const struct call *call,
                                   struct value *classes) {
    struct value *scores = input(call, 0), *weights = optional_input(call, 2);
    if (!weights)
        return broadcast(b, number(b, scores->dtype, 1), classes->shape);
    weights = expect_shape(b, weights, tuple_slice(scores->shape, 1, 2), "the weights");
    return take(b, weights, classes, 0);
}

static struct value *likelihood_loss(struct builder *b, const struct call *call,
                                     struct value *logs) {
    struct value *labels =
        expect_shape(b, input(call, 1), tuple_remove(logs->shape, 1), "the labels");
    struct value *classes = unless_ignored(b, call, labels, labels);
    struct value *weights = label_weights(b, call, classes);
    struct value *picked = squeeze(b, take_along(b, logs, unsqueeze(b, classes, 1), 1), 1);
    struct value *losses =
        unless_ignored(b, call, labels, multiply(b, unary(b, OP_NEGATE, picked), weights));
    switch (choice_attribute(call, "reduction", "none sum mean")) {
    case REDUCTION_NONE: return losses;
    case REDUCTION_SUM: return total(b, losses);
    default: return divide(b, total(b, losses), total(b, unless_ignored(b, call, labels, weights)));
    }
}

static struct value *class_scores(const struct call *call) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    require_rank(call, input(call, 0), 2, MAX_RANK, "the input");
    return input(call, 0);
}

static struct value *lower_likelihood_loss(struct builder *b, struct call *call) {
    return likelihood_loss(b, call, class_scores(call));
}

static struct value *lower_cross_entropy_loss(struct builder *b, struct call *call) {
    struct value *x = log_softmax(b, class_scores(call), axis_range(1, 2));
    set_output(call, 1, x);
    return likelihood_loss(b, call, x);
}

const struct definition loss_operators[] = {
    {"NegativeLogLikelihoodLoss", 12, 3, "ignore_index:i reduction:s=mean", lower_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 12, 3, "ignore_index:i reduction:s=mean", lower_cross_entropy_loss},
    {0},
};
