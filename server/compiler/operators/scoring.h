// What the operators of classical machine learning share: tables, scores and labels.
//
// The standard leaves much about these open, above all with one score for two classes. There kiln
// does what ONNX Runtime does, since that is what converters test against.
#ifndef KILN_COMPILER_SCORING_H
#define KILN_COMPILER_SCORING_H

#include "server/compiler/operators/formulas.h"

// Numbered as in TreeEnsemble's attribute.
enum transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
};

// A list attribute as a constant vector. An absent one is empty.
struct value *float_table(const struct call *call, const char *name);
struct value *integer_table(const struct call *call, const char *name);
// The same as a constant of this shape, which it must fill exactly.
struct value *shaped_table(const struct call *call, const char *name, struct tuple shape);
// Refuses a node that has this attribute, which holds strings.
void refuse_strings(const struct call *call, const char *name);

// Input 0 as [row, feature]. A vector is one row.
struct value *feature_rows(const struct call *call, enum dtype dtype);
// A classifier's integer labels, of which it must have some.
struct value *class_labels(const struct call *call, const char *name);
// The label at each row's index in a column of integers or truth values.
struct value *label_at(struct builder *b, struct value *labels, struct value *column);
// The label of each row's first highest score.
struct value *best_label(struct builder *b, struct value *labels, struct value *scores);

enum transform transform_attribute(const struct call *call);
// Of scores[row, target]. A single column changes only under TRANSFORM_PROBIT.
struct value *transform_scores(struct builder *b, struct value *scores, enum transform transform);
// Two classes' scores from a column of the second's, which is a chance or else a signed margin.
struct value *both_scores(struct builder *b, struct value *column, bool is_chance,
                          enum transform transform);

#endif
