// The tree ensembles of ai.onnx.ml.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/forest.h"
#include "server/compiler/operators/scoring.h"

#include <math.h>

extern const struct routine forest_routine;

// Numbered as in TreeEnsemble's attribute.
enum aggregate { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX };
// As runtime/forest.c numbers them. Rounding each sum to float decides a tied vote the same way as
// in ONNX Runtime.
enum merging { MERGE_FLOAT_SUM, MERGE_DOUBLE_SUM, MERGE_LEAST, MERGE_GREATEST };

struct tally {
    struct value *scores, *is_scored; // [row, target]
};

static struct value *link_table(struct builder *b, struct links links) {
    return constant_vector(b, DTYPE_INT32, links.at, links.count);
}

static struct value *real_table(struct builder *b, struct reals reals) {
    return constant_vector(b, DTYPE_DOUBLE, reals.at, reals.count);
}

// The scores are double for double features, and otherwise float.
static struct tally count_votes(struct builder *b, const struct call *call,
                                const struct forest *forest, enum aggregate aggregate) {
    bool is_double = input(call, 0)->dtype == DTYPE_DOUBLE;
    struct value *x = feature_rows(call, is_double ? DTYPE_DOUBLE : DTYPE_FLOAT);
    if (!require_at_most(b, size_of(b, forest->feature_count), x->shape.at[1]))
        refuse(b->context, "its trees read %" PRId64 " features, but X has %s",
               forest->feature_count, expr_text(x->shape.at[1]));
    enum merging merging = aggregate == AGGREGATE_MIN   ? MERGE_LEAST
                           : aggregate == AGGREGATE_MAX ? MERGE_GREATEST
                           : is_double                  ? MERGE_DOUBLE_SUM
                                                        : MERGE_FLOAT_SUM;
    struct value *inputs[] = {
        cast(b, x, DTYPE_DOUBLE),
        link_table(b, forest->roots),
        constant_vector(b, DTYPE_INT32, forest->branches.at,
                        forest->branches.count * (sizeof(struct fork) / sizeof(int32_t))),
        real_table(b, forest->splits),
        link_table(b, forest->first_votes),
        link_table(b, forest->targets),
        real_table(b, forest->weights),
        integer(b, DTYPE_INT32, merging),
    };
    struct tuple shape = {2, {x->shape.at[0], size_of(b, forest->target_count)}};
    const struct tensor_type types[] = {{DTYPE_DOUBLE, shape}, {DTYPE_BOOL, shape}};
    struct values outputs =
        call_routine(b, &forest_routine, inputs, COUNT_OF(inputs), types, COUNT_OF(types));
    struct value *scores = cast(b, outputs.at[0], x->dtype);
    if (aggregate == AGGREGATE_AVERAGE)
        scores = divide(b, scores, number(b, x->dtype, (double)forest->roots.count));
    return (struct tally){scores, outputs.at[1]};
}

static struct value *add_base_values(struct builder *b, struct value *scores, struct reals bases) {
    if (bases.count == 0)
        return scores;
    if (!expr_is(scores->shape.at[1], (int64_t)bases.count))
        refuse(b->context, "it has %zu base values for %s scores", bases.count,
               expr_text(scores->shape.at[1]));
    return add(b, scores, cast(b, real_table(b, bases), scores->dtype));
}

static struct value *lower_regressor(struct builder *b, struct call *call) {
    struct forest forest =
        read_numbered_forest(call, "target", bounded_attribute(call, "n_targets", 1, INT32_MAX));
    int aggregate = choice_attribute(call, "aggregate_function", "AVERAGE SUM MIN MAX");
    struct value *scores = count_votes(b, call, &forest, (enum aggregate)aggregate).scores;
    scores = add_base_values(b, scores, reals_attribute(call, "base_values"));
    return transform_scores(b, cast(b, scores, DTYPE_FLOAT), transform_attribute(call));
}

static struct value *lower_ensemble(struct builder *b, struct call *call) {
    int64_t aggregate = int_attribute(call, "aggregate_function"),
            transform = int_attribute(call, "post_transform");
    if (aggregate < 0 || aggregate > AGGREGATE_MAX || transform < 0 || transform > TRANSFORM_PROBIT)
        refuse(b->context, "its aggregate_function or its post_transform is unknown");
    require_class(call, input(call, 0), CLASS_FLOAT);
    struct forest forest =
        read_indexed_forest(call, bounded_attribute(call, "n_targets", 1, INT32_MAX));
    struct value *scores = count_votes(b, call, &forest, (enum aggregate)aggregate).scores;
    return transform_scores(b, scores, (enum transform)transform);
}

static bool votes_for_one_class(const struct forest *forest) {
    for_each (target, forest->targets) {
        if (target != forest->targets.at[0])
            return false;
    }
    return forest->targets.count > 0;
}

static bool has_negative_weights(const struct forest *forest) {
    for_each (weight, forest->weights) {
        if (weight < 0)
            return true;
    }
    return false;
}

// With two classes, converters put the second's score in one column, and mostly in the first. It is
// a chance if no weight is negative, and otherwise a margin.
static struct value *classify_by_one_score(struct builder *b, struct call *call,
                                           const struct forest *forest, struct value *scores) {
    struct reals bases = reals_attribute(call, "base_values");
    int32_t target = forest->targets.at[0];
    bool is_chance = !has_negative_weights(forest), stands_alone = target == 0 && bases.count < 2;
    if (bases.count == 1)
        push(b->context, &bases, 0);
    if (bases.count == 2 && target == 0) // a second column without votes stays zero
        bases.at[1] = 0;
    scores = add_base_values(b, scores, bases);
    struct value *column = slice(b, scores, 1, size_of(b, target), size_of(b, 1));
    enum transform transform = transform_attribute(call);
    scores = stands_alone ? both_scores(b, column, is_chance, transform)
                          : transform_scores(b, scores, transform);
    set_output(call, 1, cast(b, scores, DTYPE_FLOAT));
    return less(b, number(b, column->dtype, is_chance ? 0.5 : 0), column);
}

static struct value *lower_classifier(struct builder *b, struct call *call) {
    struct value *labels = class_labels(call, "classlabels_int64s");
    struct forest forest = read_numbered_forest(call, "class", shape_max_count(labels->shape));
    struct tally tally = count_votes(b, call, &forest, AGGREGATE_SUM);
    if (forest.target_count == 2 && votes_for_one_class(&forest))
        return label_at(b, labels, classify_by_one_score(b, call, &forest, tally.scores));
    struct reals bases = reals_attribute(call, "base_values");
    struct value *scores = add_base_values(b, tally.scores, bases);
    set_output(call, 1,
               transform_scores(b, cast(b, scores, DTYPE_FLOAT), transform_attribute(call)));
    if (bases.count == 0) // a class that no leaf voted for can't win
        scores = choose(b, tally.is_scored, scores, number(b, scores->dtype, -INFINITY));
    return best_label(b, labels, scores);
}

#define NODES                                                                       \
    "nodes_falsenodeids:I nodes_featureids:I nodes_missing_value_tracks_true:I=0* " \
    "nodes_truenodeids:I "
#define NUMBERED                                                                          \
    NODES "base_values:F nodes_hitrates:F nodes_modes:S nodes_nodeids:I nodes_treeids:I " \
          "nodes_values:F post_transform:s=NONE "
#define CLASSIFIER                                                                               \
    NUMBERED "class_ids:I class_nodeids:I class_treeids:I class_weights:F classlabels_int64s:I " \
             "classlabels_strings:S"
#define REGRESSOR                                                                   \
    NUMBERED "aggregate_function:s=SUM n_targets:i! target_ids:I target_nodeids:I " \
             "target_treeids:I target_weights:F"
#define TENSORS " base_values_as_tensor:t nodes_hitrates_as_tensor:t nodes_values_as_tensor:t"

const struct definition tree_operators[] = {
    {"TreeEnsemble", 5, 1,
     NODES "aggregate_function:i=1 leaf_targetids:I! leaf_weights:t! membership_values:t "
           "n_targets:i! nodes_falseleafs:I! nodes_hitrates:t nodes_modes:t! nodes_splits:t! "
           "nodes_trueleafs:I! post_transform:i=0 tree_roots:I!",
     lower_ensemble},
    {"TreeEnsembleClassifier", 1, 1, CLASSIFIER, lower_classifier},
    {"TreeEnsembleClassifier", 3, 1, CLASSIFIER TENSORS " class_weights_as_tensor:t",
     lower_classifier},
    {"TreeEnsembleRegressor", 1, 1, REGRESSOR, lower_regressor},
    {"TreeEnsembleRegressor", 3, 1, REGRESSOR TENSORS " target_weights_as_tensor:t",
     lower_regressor},
    {0},
};
