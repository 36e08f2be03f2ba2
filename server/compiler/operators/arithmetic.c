// Elementwise arithmetic, comparisons and logic.
#include "server/compiler/operators/formulas.h"

#include <math.h>

// Before opset 7 the right operand matched a run of the left one's axes, from `axis` on.
static struct value *right_operand(struct builder *b, const struct call *call) {
    struct value *y = input(call, 1);
    if (!has_attribute(call, "axis") || !int_attribute(call, "broadcast"))
        return y;
    int rank = input(call, 0)->shape.rank;
    for (int axis = checked_axis(call, int_attribute(call, "axis"), rank);
         y->shape.rank < rank - axis;)
        y = unsqueeze(b, y, y->shape.rank);
    return y;
}

static struct value *lower_unary(struct builder *b, struct call *call) {
    return unary(b, (enum operation)call->variant, input(call, 0));
}

static struct value *lower_binary(struct builder *b, struct call *call) {
    struct value *y = right_operand(b, call);
    return binary(b, (enum operation)call->variant, input(call, 0), y);
}

static struct value *lower_swapped(struct builder *b, struct call *call) {
    struct value *y = right_operand(b, call);
    return binary(b, (enum operation)call->variant, y, input(call, 0));
}

static struct value *lower_variadic(struct builder *b, struct call *call) {
    struct value *total = input(call, 0);
    for (size_t i = 1; i < call->inputs.count; i++)
        total = binary(b, (enum operation)call->variant, total, input(call, i));
    return total;
}

static struct value *lower_mean(struct builder *b, struct call *call) {
    struct value *sum = lower_variadic(b, call);
    require_class(call, sum, CLASS_FLOAT);
    return divide(b, sum, number(b, sum->dtype, (double)call->inputs.count));
}

static struct value *lower_erf(struct builder *b, struct call *call) {
    return cast(b, unary(b, OP_ERF, as_real(b, input(call, 0))), input(call, 0)->dtype);
}

static struct value *lower_reciprocal(struct builder *b, struct call *call) {
    require_class(call, input(call, 0), CLASS_FLOAT);
    return reciprocal(b, input(call, 0));
}

// Zeros and NaN stay as they are.
static struct value *lower_sign(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *origin = number(b, x->dtype, 0);
    struct value *rest = choose(b, less(b, x, origin), number(b, x->dtype, -1), x);
    return choose(b, less(b, origin, x), number(b, x->dtype, 1), rest);
}

static struct value *lower_is_nan(struct builder *b, struct call *call) {
    return is_nan(b, input(call, 0));
}

static struct value *lower_is_infinite(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    bool above = int_attribute(call, "detect_positive"),
         below = int_attribute(call, "detect_negative");
    if (!above && !below)
        return broadcast(b, zero(b, DTYPE_BOOL), x->shape);
    return equal(b, above && below ? unary(b, OP_ABS, x) : x,
                 number(b, x->dtype, above ? INFINITY : -INFINITY));
}

// As unsigned, a negative distance is one that shifts every bit out.
static struct value *shift_signed(struct builder *b, enum operation operation, struct value *x,
                                  struct value *distance) {
    static const enum dtype words[] = {
        [1] = DTYPE_UINT8, [2] = DTYPE_UINT16, [4] = DTYPE_UINT32, [8] = DTYPE_UINT64};
    enum dtype word = words[dtype_size(x->dtype)];
    // Inverting a negative number before and after makes ones come in from the left.
    struct value *fill = zero(b, x->dtype);
    if (operation == OP_SHIFT_RIGHT)
        fill = choose(b, less(b, x, fill), integer(b, x->dtype, -1), fill);
    struct value *bits = bitcast(b, binary(b, OP_XOR, x, fill), word);
    bits = binary(b, operation, bits, bitcast(b, distance, word));
    return binary(b, OP_XOR, bitcast(b, bits, x->dtype), fill);
}

static struct value *lower_shift(struct builder *b, struct call *call) {
    bool is_right = choice_attribute(call, "direction", "LEFT RIGHT") == 1;
    struct value *x = input(call, 0), *distance = input(call, 1);
    bool is_signed = dtype_is(x->dtype, CLASS_SIGNED) && distance->dtype == x->dtype;
    return (is_signed ? shift_signed : binary)(b, is_right ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT, x,
                                               distance);
}

// Without `fmod` the result takes the sign of the divisor, even if it is zero.
static struct value *lower_mod(struct builder *b, struct call *call) {
    struct value *y = input(call, 1), *rest = binary(b, OP_REMAINDER, input(call, 0), y);
    if (int_attribute(call, "fmod") || dtype_is(y->dtype, CLASS_UNSIGNED))
        return rest;
    struct value *origin = zero(b, y->dtype);
    struct value *is_opposite =
        choose(b, less(b, y, origin), less(b, origin, rest), less(b, rest, origin));
    rest = choose(b, is_opposite, add(b, rest, y), rest);
    if (!dtype_is(y->dtype, CLASS_FLOAT))
        return rest;
    struct value *size = unary(b, OP_ABS, rest);
    return choose(b, less(b, y, origin), unary(b, OP_NEGATE, size), size);
}

// The type that holds both operands of a power, as far as one does.
static enum dtype power_type(enum dtype base, enum dtype exponent) {
    if (base == exponent)
        return base;
    bool is_whole = dtype_is(base, CLASS_INTEGER) && dtype_is(exponent, CLASS_INTEGER);
    return is_whole ? DTYPE_INT64 : DTYPE_DOUBLE;
}

// One constant, which a float holds exactly.
static bool has_simple_exponent(const struct call *call) {
    const struct value *y = input(call, 1);
    if (!y->is_constant || shape_max_count(y->shape) != 1)
        return false;
    double exponent = input_reals(call, 1).at[0];
    return exponent == (float)exponent;
}

static struct value *lower_power(struct builder *b, struct call *call) {
    struct value *x = widened(b, input(call, 0)), *y = widened(b, right_operand(b, call));
    require_class(call, x, CLASS_FLOAT | CLASS_SIGNED);
    require_class(call, y, CLASS_NUMBER);
    struct value *result;
    if (dtype_is(x->dtype, CLASS_FLOAT) && has_simple_exponent(call)) {
        result = broadcast(b, power(b, x, input_reals(call, 1).at[0]),
                           broadcast_shapes(b, x->shape, y->shape));
    } else {
        enum dtype dtype = power_type(x->dtype, y->dtype);
        result = binary(b, OP_POWER, cast(b, x, dtype), cast(b, y, dtype));
    }
    return cast(b, result, input(call, 0)->dtype);
}

static struct value *lower_where(struct builder *b, struct call *call) {
    return choose(b, input(call, 0), input(call, 1), input(call, 2));
}

#define OLD_BROADCAST "axis:i broadcast:i=0"

const struct definition arithmetic_operators[] = {
    {"Abs", 6, 1, "", lower_unary, OP_ABS},
    {"Acos", 7, 1, "", lower_unary, OP_ACOS},
    {"Acosh", 9, 1, "", lower_unary, OP_ACOSH},
    {"Add", 6, 2, OLD_BROADCAST, lower_binary, OP_ADD},
    {"Add", 7, 2, "", lower_binary, OP_ADD},
    {"And", 1, 2, OLD_BROADCAST, lower_binary, OP_AND},
    {"And", 7, 2, "", lower_binary, OP_AND},
    {"Asin", 7, 1, "", lower_unary, OP_ASIN},
    {"Asinh", 9, 1, "", lower_unary, OP_ASINH},
    {"Atan", 7, 1, "", lower_unary, OP_ATAN},
    {"Atanh", 9, 1, "", lower_unary, OP_ATANH},
    {"BitShift", 11, 2, "direction:s!", lower_shift},
    {"BitwiseAnd", 18, 2, "", lower_binary, OP_AND},
    {"BitwiseNot", 18, 1, "", lower_unary, OP_NOT},
    {"BitwiseOr", 18, 2, "", lower_binary, OP_OR},
    {"BitwiseXor", 18, 2, "", lower_binary, OP_XOR},
    {"Ceil", 6, 1, "", lower_unary, OP_CEIL},
    {"Cos", 7, 1, "", lower_unary, OP_COS},
    {"Cosh", 9, 1, "", lower_unary, OP_COSH},
    {"Div", 6, 2, OLD_BROADCAST, lower_binary, OP_DIVIDE},
    {"Div", 7, 2, "", lower_binary, OP_DIVIDE},
    {"Equal", 1, 2, OLD_BROADCAST, lower_binary, OP_EQUAL},
    {"Equal", 7, 2, "", lower_binary, OP_EQUAL},
    {"Erf", 9, 1, "", lower_erf},
    {"Exp", 6, 1, "", lower_unary, OP_EXP},
    {"Expm1", 29, 1, "", lower_unary, OP_EXPM1},
    {"Floor", 6, 1, "", lower_unary, OP_FLOOR},
    {"Greater", 1, 2, OLD_BROADCAST, lower_swapped, OP_LESS},
    {"Greater", 7, 2, "", lower_swapped, OP_LESS},
    {"GreaterOrEqual", 12, 2, "", lower_swapped, OP_LESS_EQUAL},
    {"IsInf", 10, 1, "detect_negative:i=1 detect_positive:i=1", lower_is_infinite},
    {"IsNaN", 9, 1, "", lower_is_nan},
    {"Less", 1, 2, OLD_BROADCAST, lower_binary, OP_LESS},
    {"Less", 7, 2, "", lower_binary, OP_LESS},
    {"LessOrEqual", 12, 2, "", lower_binary, OP_LESS_EQUAL},
    {"Log", 6, 1, "", lower_unary, OP_LOG},
    {"Log1p", 29, 1, "", lower_unary, OP_LOG1P},
    {"Max", 6, VARIADIC, "", lower_variadic, OP_MAXIMUM},
    {"Mean", 6, VARIADIC, "", lower_mean, OP_ADD},
    {"Min", 6, VARIADIC, "", lower_variadic, OP_MINIMUM},
    {"Mod", 10, 2, "fmod:i=0", lower_mod},
    {"Mul", 6, 2, OLD_BROADCAST, lower_binary, OP_MULTIPLY},
    {"Mul", 7, 2, "", lower_binary, OP_MULTIPLY},
    {"Neg", 6, 1, "", lower_unary, OP_NEGATE},
    {"Not", 1, 1, "", lower_unary, OP_NOT},
    {"Or", 1, 2, OLD_BROADCAST, lower_binary, OP_OR},
    {"Or", 7, 2, "", lower_binary, OP_OR},
    {"Pow", 1, 2, OLD_BROADCAST, lower_power, 0, KEEPS_TYPES},
    {"Pow", 7, 2, "", lower_power, 0, KEEPS_TYPES},
    {"Reciprocal", 6, 1, "", lower_reciprocal},
    {"Round", 11, 1, "", lower_unary, OP_ROUND},
    {"Sign", 9, 1, "", lower_sign},
    {"Sin", 7, 1, "", lower_unary, OP_SIN},
    {"Sinh", 9, 1, "", lower_unary, OP_SINH},
    {"Sqrt", 6, 1, "", lower_unary, OP_SQRT},
    {"Sub", 6, 2, OLD_BROADCAST, lower_binary, OP_SUBTRACT},
    {"Sub", 7, 2, "", lower_binary, OP_SUBTRACT},
    {"Sum", 6, VARIADIC, "", lower_variadic, OP_ADD},
    {"Tan", 7, 1, "", lower_unary, OP_TAN},
    {"Tanh", 6, 1, "", lower_unary, OP_TANH},
    {"Where", 9, 3, "", lower_where, 0, KEEPS_TYPES},
    {"Xor", 1, 2, OLD_BROADCAST, lower_binary, OP_XOR},
    {"Xor", 7, 2, "", lower_binary, OP_XOR},
    {0},
};
