// The standard operators that a linked model can carry as functions, in terms of simpler ones.
#include "server/compiler/linker/linker.h"

// Each body has the oldest opset that it can be written in, since that may become the model's.
#define FROM(version, opset) "<version: " #version ", opset_import: [\"\": " #opset "]> "
// A number, and an attribute, of x's type.
#define NUMBER(name, value) \
#name "_f = Constant <value_float: float = " #value "> () " #name " = CastLike(" #name "_f, x) "
#define ATTRIBUTE(name) NUMBER(name, @name) // NOLINT(bugprone-macro-parentheses): it is text
#define REDUCTION(name, body) \
    FROM(18, 18)              \
#name " <keepdims: int = 1, noop_with_empty_axes: int = 0> (x, axes) => (y) {" body "}"
#define SUM " = ReduceSum <keepdims = @keepdims, noop_with_empty_axes = @noop_with_empty_axes> "
#define SHIFTED                                                                                 \
    " <axis: int = -1> (x) => (y) { at = Constant <value_int = @axis> ()"                       \
    "  one = Constant <value_ints = [1]> ()  axes = Reshape(at, one)  top = ReduceMax(x, axes)" \
    "  shifted = Sub(x, top)  e = Exp(shifted)  total = ReduceSum(e, axes)  "

// clang-format off
static const char *const definitions[] = {
    FROM(12, 15) "Celu <alpha: float = 1.0> (x) => (y) {" ATTRIBUTE(alpha)
        "t = Div(x, alpha)  e = Elu(t)  y = Mul(alpha, e) }",
    FROM(6, 15) "Elu <alpha: float = 1.0> (x) => (y) {" ATTRIBUTE(alpha) NUMBER(zero, 0) NUMBER(one, 1)
        "e = Exp(x)  t = Sub(e, one)  low = Mul(alpha, t)  is_low = Less(x, zero)"
        "  y = Where(is_low, low, x) }",
    FROM(12, 12) "GreaterOrEqual (a, b) => (y) { g = Greater(a, b)  e = Equal(a, b)  y = Or(g, e) }",
    FROM(6, 15) "HardSigmoid <alpha: float = 0.2, beta: float = 0.5> (x) => (y) {"
        ATTRIBUTE(alpha) ATTRIBUTE(beta) NUMBER(zero, 0) NUMBER(one, 1)
        "t = Mul(x, alpha)  line = Add(t, beta)  capped = Min(line, one)  y = Max(capped, zero) }",
    FROM(14, 14) "HardSwish (x) => (y) { gate = HardSigmoid <alpha = 0.16666667> (x)  y = Mul(x, gate) }",
    FROM(6, 15) "LeakyRelu <alpha: float = 0.01> (x) => (y) {" ATTRIBUTE(alpha) "y = PRelu(x, alpha) }",
    FROM(12, 12) "LessOrEqual (a, b) => (y) { l = Less(a, b)  e = Equal(a, b)  y = Or(l, e) }",
    FROM(18, 18) "LogSoftmax" SHIFTED "l = Log(total)  y = Sub(shifted, l) }",
    FROM(18, 18) "Mish (x) => (y) { s = Softplus(x)  gate = Tanh(s)  y = Mul(x, gate) }",
    FROM(7, 15) "PRelu (x, slope) => (y) {" NUMBER(zero, 0)
        "low = Mul(x, slope)  is_low = Less(x, zero)  y = Where(is_low, low, x) }",
    REDUCTION(ReduceL1, "t = Abs(x)  y" SUM "(t, axes)"),
    REDUCTION(ReduceLogSum, "t" SUM "(x, axes)  y = Log(t)"),
    REDUCTION(ReduceSumSquare, "t = Mul(x, x)  y" SUM "(t, axes)"),
    FROM(6, 15) "Relu (x) => (y) {" NUMBER(zero, 0) "y = Max(x, zero) }",
    FROM(6, 15) "Selu <alpha: float = 1.67326319, gamma: float = 1.05070102> (x) => (y) {"
        ATTRIBUTE(gamma) "e = Elu <alpha = @alpha> (x)  y = Mul(gamma, e) }",
    FROM(18, 18) "Softmax" SHIFTED "y = Div(e, total) }",
    FROM(1, 15) "Softplus (x) => (y) {" NUMBER(one, 1)
        "a = Abs(x)  n = Neg(a)  e = Exp(n)  t = Add(e, one)  l = Log(t)  r = Relu(x)  y = Add(r, l) }",
    FROM(1, 15) "Softsign (x) => (y) {" NUMBER(one, 1) "a = Abs(x)  t = Add(a, one)  y = Div(x, t) }",
    FROM(24, 24) "Swish <alpha: float = 1.0> (x) => (y) {" ATTRIBUTE(alpha)
        "t = Mul(x, alpha)  gate = Sigmoid(t)  y = Mul(x, gate) }",
    FROM(10, 15) "ThresholdedRelu <alpha: float = 1.0> (x) => (y) {" ATTRIBUTE(alpha) NUMBER(zero, 0)
        "is_high = Greater(x, alpha)  y = Where(is_high, x, zero) }",
};
// clang-format on

const struct library *read_standard_library(struct program *program) {
    struct text text = {.context = program->context};
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        text_add(&text, "%s\n", definitions[i]);
    return read_library(program, &(struct compiler_file){COMPILER_LIBRARY, "standard",
                                                         (const uint8_t *)text.chars, text.size});
}
