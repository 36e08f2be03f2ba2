// An ensemble of decision trees as the tables that runtime/forest.c walks.
#ifndef KILN_COMPILER_FOREST_H
#define KILN_COMPILER_FOREST_H

#include "server/compiler/operators/definition.h"

// A test is the set of outcomes, of comparing a feature with a split, for which it holds.
enum outcome {
    OUTCOME_LESS = 1,
    OUTCOME_EQUAL = 2,
    OUTCOME_GREATER = 4,
    OUTCOME_MISSING = 8,    // the feature is NaN
    OUTCOME_UNORDERED = 16, // the split is
    OUTCOME_MEMBER = 32,    // the feature is among the splits from there up to a NaN
};

// A link is the index of a branch, or -1 minus that of a leaf.
struct fork {
    int32_t feature, test, split, if_true, if_false;
};

struct links LIST_OF(int32_t);

struct forest {
    struct links roots;
    struct LIST_OF(struct fork) branches;
    struct reals splits;
    // Leaf i casts the votes from first_votes[i] to below first_votes[i + 1].
    struct links first_votes, targets;
    struct reals weights;
    int64_t target_count, feature_count;
};

// These refuse tables with an index out of range or a cycle.

// From TreeEnsembleClassifier or TreeEnsembleRegressor, whose votes' attributes start with
// `prefix`.
struct forest read_numbered_forest(const struct call *call, const char *prefix,
                                   int64_t target_count);
// From TreeEnsemble.
struct forest read_indexed_forest(const struct call *call, int64_t target_count);

// A list of floats, or else the tensor named NAME_as_tensor. Empty if the node has neither.
struct reals reals_attribute(const struct call *call, const char *name);

#endif
