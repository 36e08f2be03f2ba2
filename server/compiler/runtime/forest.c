/* Walks an ensemble of decision trees, over the tables of operators/forest.h.
 *
 * The compiler has checked every index in them, and that each path ends at a leaf. */
#include "server/compiler/ir/routine.h"

#include <stdint.h>

/* == kiln_branch_holds == */
static int kiln_branch_holds(int32_t test, double x, const double *split) {
    enum { LESS = 1, EQUAL = 2, GREATER = 4, MISSING = 8, UNORDERED = 16, MEMBER = 32 };
    if (x != x)
        return (test & MISSING) != 0;
    if (!(test & MEMBER))
        return (test & (x < *split    ? LESS
                        : x > *split  ? GREATER
                        : x == *split ? EQUAL
                                      : UNORDERED)) != 0;
    while (*split == *split && *split != x) /* a set ends with NaN */
        split++;
    return *split == x;
}

/* == kiln_merge_vote == */
static double kiln_merge_vote(int32_t merging, double score, double weight) {
    enum { FLOAT_SUM, DOUBLE_SUM, LEAST };
    if (merging == FLOAT_SUM)
        return (double)((float)score + (float)weight);
    if (merging == DOUBLE_SUM)
        return score + weight;
    return (merging == LEAST ? weight < score : weight > score) ? weight : score;
}

/* == kiln_walk_forest == */
static int kiln_walk_forest(void *const *tensors, const ptrdiff_t *sizes) {
    enum { FEATURE, TEST, SPLIT, IF_TRUE, IF_FALSE, FIELDS };
    const double *x = tensors[0], *splits = tensors[3], *weights = tensors[6];
    const int32_t *roots = tensors[1], *branches = tensors[2], *first_votes = tensors[4],
                  *targets = tensors[5], merging = *(const int32_t *)tensors[7];
    double *scores = tensors[8];
    uint8_t *is_scored = tensors[9];
    const ptrdiff_t rows = sizes[0], features = sizes[1], trees = sizes[2], width = sizes[9];
    for (ptrdiff_t i = 0; i < rows * width; i++) {
        scores[i] = 0;
        is_scored[i] = 0;
    }
    /* One tree at a time, so that it stays in the cache. */
    for (ptrdiff_t tree = 0; tree < trees; tree++) {
        for (ptrdiff_t row = 0; row < rows; row++) {
            int32_t at = roots[tree];
            while (at >= 0) {
                const int32_t *branch = branches + (ptrdiff_t)at * FIELDS;
                const int holds = kiln_branch_holds(
                    branch[TEST], x[row * features + branch[FEATURE]], splits + branch[SPLIT]);
                at = branch[holds ? IF_TRUE : IF_FALSE];
            }
            for (int32_t vote = first_votes[-1 - at]; vote < first_votes[-at]; vote++) {
                const ptrdiff_t i = row * width + targets[vote];
                scores[i] = is_scored[i] ? kiln_merge_vote(merging, scores[i], weights[vote])
                                         : weights[vote];
                is_scored[i] = 1;
            }
        }
    }
    return 0;
}

/* == end == */
const struct routine forest_routine = {"kiln_walk_forest", kiln_walk_forest};
