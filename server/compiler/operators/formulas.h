// Formulas that several families of operators share. They compute on native types.
#ifndef KILN_COMPILER_FORMULAS_H
#define KILN_COMPILER_FORMULAS_H

#include "server/compiler/operators/definition.h"

// As float if its type is a narrower float, and otherwise as it is. Passes null on.
struct value *widened(struct builder *b, struct value *x);
// As double if it holds integers, for a formula that is defined on real numbers.
struct value *as_real(struct builder *b, struct value *x);
struct value *reciprocal(struct builder *b, struct value *x);
// Spares the library's pow for the exponents that models use most.
struct value *power(struct builder *b, struct value *x, double exponent);
struct value *is_nan(struct builder *b, struct value *x);

struct value *sigmoid(struct builder *b, struct value *x);

enum activation_kind {
    ACTIVATION_AFFINE,
    ACTIVATION_CELU,
    ACTIVATION_ELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_HARD_SWISH,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_MISH,
    ACTIVATION_RELU,
    ACTIVATION_SCALED_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SOFTSIGN,
    ACTIVATION_SWISH,
    ACTIVATION_TANH,
    ACTIVATION_THRESHOLDED_RELU,
};

struct activation {
    enum activation_kind kind;
    int parameter_count; // 1 if it reads alpha, and 2 if beta too
    double alpha, beta;
};

// One that a recurrent layer may name, in any case, with its default parameters. Refuses others.
struct activation activation_named(struct builder *b, const char *name);
struct value *activate(struct builder *b, struct value *x, struct activation activation);

// Sets of axes are bit masks.

// Those that a Reduce operator, or Softmax or one of its relatives, works along.
unsigned reduced_axes(const struct call *call);
unsigned softmax_axes(const struct call *call);
// The product of the sizes along `axes`.
const struct expr *count_over(struct builder *b, struct tuple shape, unsigned axes);
struct value *mean(struct builder *b, struct value *x, unsigned axes, bool keep_axes);
struct value *softmax(struct builder *b, struct value *x, unsigned axes);
struct value *log_softmax(struct builder *b, struct value *x, unsigned axes);
// Where the first or last OP_MINIMUM or OP_MAXIMUM lies, in row-major order over `axes`, which are
// kept. NaN beats every number.
struct value *extreme_position(struct builder *b, enum operation operation, struct value *x,
                               unsigned axes, bool takes_last);
// Each element's position in that same order.
struct value *positions_over(struct builder *b, struct tuple shape, unsigned axes);

struct standardized {
    struct value *values;
    struct value *mean, *inverse_deviation; // with the axes kept
};

// (x - mean) / sqrt(variance + epsilon), the heart of a layer normalization.
struct standardized standardize(struct builder *b, struct value *x, unsigned axes, double epsilon);
// The same about a mean of zero: x / sqrt(mean(x * x) + epsilon).
struct standardized divide_by_rms(struct builder *b, struct value *x, unsigned axes,
                                  double epsilon);
// x * scale + bias. Both broadcast to x's shape and take its type, and either may be null.
struct value *scale_and_shift(struct builder *b, struct value *x, struct value *scale,
                              struct value *bias);

#endif
