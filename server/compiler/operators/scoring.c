// Reads the tables of classical models, and turns their scores into results.
#include "server/compiler/operators/scoring.h"

#include "server/compiler/operators/arranging.h"

struct value *float_table(const struct call *call, const char *name) {
    struct floats list = floats_attribute(call, name);
    return constant_vector(call->builder, DTYPE_FLOAT, list.at, list.count);
}

struct value *integer_table(const struct call *call, const char *name) {
    struct integers list = ints_attribute(call, name);
    return constant_vector(call->builder, DTYPE_INT64, list.at, list.count);
}

struct value *shaped_table(const struct call *call, const char *name, struct tuple shape) {
    struct builder *b = call->builder;
    struct value *table = float_table(call, name);
    if (table->shape.at[0] != shape_count(b->context, shape))
        refuse(b->context, "its attribute '%s' has %s entries, but needs %s", name,
               expr_text(table->shape.at[0]), tuple_text(b->context, shape));
    return reshape(b, table, shape);
}

void refuse_strings(const struct call *call, const char *name) {
    if (strings_attribute(call, name).count > 0)
        refuse(call->builder->context,
               "its attribute '%s' holds strings, which kiln doesn't support\n"
               "  export the model with numbers in their place",
               name);
}

struct value *feature_rows(const struct call *call, enum dtype dtype) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_NUMBER);
    require_rank(call, x, 1, 2, "X");
    return cast(call->builder, x->shape.rank == 1 ? unsqueeze(call->builder, x, 0) : x, dtype);
}

struct value *class_labels(const struct call *call, const char *name) {
    refuse_strings(call, "classlabels_strings");
    if (ints_attribute(call, name).count == 0)
        refuse(call->builder->context, "it has no labels in '%s'", name);
    return integer_table(call, name);
}

struct value *label_at(struct builder *b, struct value *labels, struct value *column) {
    struct value *index = cast(b, squeeze(b, column, 1), DTYPE_INT64);
    return gather(b, labels, index->shape, &index);
}

struct value *best_label(struct builder *b, struct value *labels, struct value *scores) {
    return label_at(b, labels, extreme_position(b, OP_MAXIMUM, scores, 1U << 1, false));
}

enum transform transform_attribute(const struct call *call) {
    return (enum transform)choice_attribute(call, "post_transform",
                                            "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

// By Winitzki's approximation of the inverse error function, like ONNX's reference.
static struct value *probit(struct builder *b, struct value *chance) {
    const double a = 0.147, pi = 3.14159, root_of_two = 1.41421356;
    struct value *x = plus(b, times(b, chance, 2), -1);
    struct value *logarithm =
        unary(b, OP_LOG, multiply(b, plus(b, times(b, x, -1), 1), plus(b, x, 1)));
    struct value *middle = plus(b, times(b, logarithm, 0.5), 2 / (pi * a));
    struct value *root =
        unary(b, OP_SQRT, subtract(b, multiply(b, middle, middle), times(b, logarithm, 1 / a)));
    struct value *size = times(b, unary(b, OP_SQRT, subtract(b, root, middle)), root_of_two);
    return choose(b, less(b, x, zero(b, x->dtype)), unary(b, OP_NEGATE, size), size);
}

// Scores of zero stay zero.
static struct value *softmax_of_nonzero(struct builder *b, struct value *x) {
    struct value *is_zero =
        binary(b, OP_LESS_EQUAL, unary(b, OP_ABS, x), number(b, x->dtype, 1e-7));
    struct value *powers =
        unary(b, OP_EXP, subtract(b, x, reduce(b, OP_MAXIMUM, x, 1U << 1, true)));
    powers = choose(b, is_zero, zero(b, x->dtype), powers);
    return divide(b, powers, reduce(b, OP_ADD, powers, 1U << 1, true));
}

struct value *transform_scores(struct builder *b, struct value *scores, enum transform transform) {
    if (expr_is(scores->shape.at[1], 1) && transform != TRANSFORM_PROBIT)
        return scores;
    switch (transform) {
    case TRANSFORM_SOFTMAX: return softmax(b, scores, 1U << 1);
    case TRANSFORM_LOGISTIC: return sigmoid(b, scores);
    case TRANSFORM_SOFTMAX_ZERO: return softmax_of_nonzero(b, scores);
    case TRANSFORM_PROBIT: return probit(b, scores);
    default: return scores;
    }
}

struct value *both_scores(struct builder *b, struct value *column, bool is_chance,
                          enum transform transform) {
    struct value *columns[] = {plus(b, unary(b, OP_NEGATE, column), is_chance), column};
    bool applies = transform == TRANSFORM_PROBIT || (transform == TRANSFORM_LOGISTIC && !is_chance);
    return transform_scores(b, concat(b, columns, 2, 1), applies ? transform : TRANSFORM_NONE);
}
