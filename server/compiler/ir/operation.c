// The table of element operations, and what each computes.
#include "server/compiler/ir/operation.h"

#include "server/compiler/runtime/fixed_point.h"
#include "server/compiler/runtime/scalar.h"

#include <math.h>

static const struct operation_info operations[OP_COUNT] = {
    [OP_NONE] = {"none", 0, 0, false, NULL},
    [OP_ADD] = {"add", 2, CLASS_NUMBER, false, NULL},
    [OP_SUBTRACT] = {"subtract", 2, CLASS_NUMBER, false, NULL},
    [OP_MULTIPLY] = {"multiply", 2, CLASS_NUMBER, false, NULL},
    [OP_DIVIDE] = {"divide", 2, CLASS_NUMBER, false, NULL},
    [OP_REMAINDER] = {"remainder", 2, CLASS_NUMBER, false, NULL},
    [OP_MINIMUM] = {"minimum", 2, CLASS_ANY, false, NULL},
    [OP_MAXIMUM] = {"maximum", 2, CLASS_ANY, false, NULL},
    [OP_NEGATE] = {"negate", 1, CLASS_NUMBER, false, NULL},
    [OP_ABS] = {"abs", 1, CLASS_NUMBER, false, NULL},
    [OP_EQUAL] = {"equal", 2, CLASS_ANY, true, NULL},
    [OP_LESS] = {"less", 2, CLASS_ANY, true, NULL},
    [OP_LESS_EQUAL] = {"less_equal", 2, CLASS_ANY, true, NULL},
    [OP_AND] = {"and", 2, CLASS_INTEGER | CLASS_BOOL, false, NULL},
    [OP_OR] = {"or", 2, CLASS_INTEGER | CLASS_BOOL, false, NULL},
    [OP_XOR] = {"xor", 2, CLASS_INTEGER | CLASS_BOOL, false, NULL},
    [OP_NOT] = {"not", 1, CLASS_INTEGER | CLASS_BOOL, false, NULL},
    [OP_SHIFT_LEFT] = {"shift_left", 2, CLASS_UNSIGNED, false, NULL},
    [OP_SHIFT_RIGHT] = {"shift_right", 2, CLASS_UNSIGNED, false, NULL},
    [OP_RESCALE_ONCE] = {"rescale_once", 3, CLASS_SIGNED, false, NULL},
    [OP_RESCALE_TWICE] = {"rescale_twice", 3, CLASS_SIGNED, false, NULL},
    [OP_SELECT] = {"select", 3, CLASS_ANY, false, NULL},
    [OP_CAST] = {"cast", 1, CLASS_ANY, false, NULL},
    [OP_BITCAST] = {"bitcast", 1, CLASS_ANY, false, NULL},
    [OP_POWER] = {"pow", 2, CLASS_FLOAT | CLASS_SIGNED, false, NULL},
    [OP_FLOOR] = {"floor", 1, CLASS_FLOAT, false, floor},
    [OP_CEIL] = {"ceil", 1, CLASS_FLOAT, false, ceil},
    [OP_ROUND] = {"rint", 1, CLASS_FLOAT, false, rint},
    [OP_SQRT] = {"sqrt", 1, CLASS_FLOAT, false, sqrt},
    [OP_EXP] = {"exp", 1, CLASS_FLOAT, false, exp},
    [OP_EXPM1] = {"expm1", 1, CLASS_FLOAT, false, expm1},
    [OP_LOG] = {"log", 1, CLASS_FLOAT, false, log},
    [OP_LOG1P] = {"log1p", 1, CLASS_FLOAT, false, log1p},
    [OP_ERF] = {"erf", 1, CLASS_FLOAT, false, erf},
    [OP_SIN] = {"sin", 1, CLASS_FLOAT, false, sin},
    [OP_COS] = {"cos", 1, CLASS_FLOAT, false, cos},
    [OP_TAN] = {"tan", 1, CLASS_FLOAT, false, tan},
    [OP_ASIN] = {"asin", 1, CLASS_FLOAT, false, asin},
    [OP_ACOS] = {"acos", 1, CLASS_FLOAT, false, acos},
    [OP_ATAN] = {"atan", 1, CLASS_FLOAT, false, atan},
    [OP_SINH] = {"sinh", 1, CLASS_FLOAT, false, sinh},
    [OP_COSH] = {"cosh", 1, CLASS_FLOAT, false, cosh},
    [OP_TANH] = {"tanh", 1, CLASS_FLOAT, false, tanh},
    [OP_ASINH] = {"asinh", 1, CLASS_FLOAT, false, asinh},
    [OP_ACOSH] = {"acosh", 1, CLASS_FLOAT, false, acosh},
    [OP_ATANH] = {"atanh", 1, CLASS_FLOAT, false, atanh},
};

const struct operation_info *operation_info(enum operation operation) {
    return &operations[operation];
}

static bool is_less(enum dtype dtype, union scalar a, union scalar b) {
    if (dtype_is(dtype, CLASS_FLOAT))
        return a.real < b.real;
    return dtype == DTYPE_UINT64 ? (uint64_t)a.integer < (uint64_t)b.integer
                                 : a.integer < b.integer;
}

static bool compare(enum operation operation, enum dtype dtype, union scalar a, union scalar b) {
    bool is_equal = dtype_is(dtype, CLASS_FLOAT) ? a.real == b.real : a.integer == b.integer;
    return (operation != OP_LESS && is_equal) || (operation != OP_EQUAL && is_less(dtype, a, b));
}

static double apply_to_reals(enum operation operation, double a, double b) {
    switch (operation) {
    case OP_ADD: return a + b;
    case OP_SUBTRACT: return a - b;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return a / b;
    case OP_REMAINDER: return fmod(a, b);
    case OP_MINIMUM: return a < b || isnan(a) ? a : b;
    case OP_MAXIMUM: return a > b || isnan(a) ? a : b;
    case OP_NEGATE: return -a;
    case OP_ABS: return fabs(a);
    case OP_POWER: return pow(a, b);
    default: return operations[operation].function(a);
    }
}

static uint64_t divide_integers(enum operation operation, enum dtype dtype, int64_t a, int64_t b) {
    if (b == 0)
        return 0;
    if (dtype == DTYPE_UINT64)
        return operation == OP_DIVIDE ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1)
        return operation == OP_DIVIDE ? -(uint64_t)a : 0;
    return (uint64_t)(operation == OP_DIVIDE ? a / b : a % b);
}

static uint64_t raise_integer(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest > 0; rest >>= 1, square *= square)
        result *= rest & 1 ? square : 1;
    return result;
}

static uint64_t apply_to_integers(enum operation operation, enum dtype dtype, union scalar first,
                                  union scalar second) {
    uint64_t a = (uint64_t)first.integer, b = (uint64_t)second.integer;
    switch (operation) {
    case OP_ADD: return a + b;
    case OP_SUBTRACT: return a - b;
    case OP_MULTIPLY: return a * b;
    case OP_MINIMUM: return is_less(dtype, first, second) ? a : b;
    case OP_MAXIMUM: return is_less(dtype, first, second) ? b : a;
    case OP_NEGATE: return -a;
    case OP_ABS: return dtype_is(dtype, CLASS_SIGNED) && first.integer < 0 ? -a : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_NOT: return dtype == DTYPE_BOOL ? !a : ~a;
    case OP_SHIFT_LEFT: return b < 64 ? a << b : 0;
    case OP_SHIFT_RIGHT: return b < 64 ? a >> b : 0;
    case OP_POWER: return raise_integer(first.integer, second.integer);
    default: return divide_integers(operation, dtype, first.integer, second.integer);
    }
}

static int64_t truncate_real(double real, enum dtype to) {
    if (to == DTYPE_UINT64 && real >= 0x1p63)
        return real >= 0x1p64 ? -1 : (int64_t)(uint64_t)real;
    return isnan(real)      ? 0
           : real >= 0x1p63 ? INT64_MAX
           : real < -0x1p63 ? INT64_MIN
                            : (int64_t)real;
}

// An integer goes straight to float: by way of double it would be rounded twice.
static double integer_to_real(int64_t integer, enum dtype from, enum dtype to) {
    if (from == DTYPE_UINT64)
        return to == DTYPE_FLOAT ? (float)(uint64_t)integer : (double)(uint64_t)integer;
    return to == DTYPE_FLOAT ? (float)integer : (double)integer;
}

static union scalar convert_half(enum dtype from, enum dtype to, union scalar scalar) {
    if (to == DTYPE_FLOAT16)
        return (union scalar){.integer = kiln_float16_of_float((float)scalar.real)};
    if (to == DTYPE_BFLOAT16)
        return (union scalar){.integer = kiln_bfloat16_of_float((float)scalar.real)};
    uint16_t bits = (uint16_t)scalar.integer;
    return (union scalar){.real = from == DTYPE_FLOAT16 ? kiln_float_of_float16(bits)
                                                        : kiln_float_of_bfloat16(bits)};
}

static union scalar convert(enum dtype from, enum dtype to, union scalar scalar) {
    if (dtype_is_half(from) || dtype_is_half(to))
        return convert_half(from, to, scalar);
    bool is_real = dtype_is(from, CLASS_FLOAT);
    if (to == DTYPE_BOOL)
        return (union scalar){.integer = is_real ? scalar.real != 0 : scalar.integer != 0};
    if (is_real == dtype_is(to, CLASS_FLOAT))
        return scalar;
    if (is_real)
        return (union scalar){.integer = truncate_real(scalar.real, to)};
    return (union scalar){.real = integer_to_real(scalar.integer, from, to)};
}

static union scalar reinterpret(enum dtype from, enum dtype to, union scalar scalar) {
    char element[sizeof scalar];
    scalar_store(from, element, 0, scalar);
    return scalar_load(to, element, 0);
}

static int32_t rescale(enum operation operation, const union scalar *x) {
    return (operation == OP_RESCALE_ONCE ? kiln_rescale_once_signed : kiln_rescale_twice_signed)(
        (int32_t)x[0].integer, (int32_t)x[1].integer, (int32_t)x[2].integer);
}

union scalar operation_apply(enum operation operation, enum dtype from, enum dtype to,
                             const union scalar *operands) {
    union scalar first = operands[0], last = operands[operations[operation].arity - 1], result;
    if (operation == OP_SELECT)
        return first.integer ? operands[1] : last;
    if (operation == OP_BITCAST)
        return reinterpret(from, to, first);
    if (operation == OP_CAST)
        result = convert(from, to, first);
    else if (operation == OP_RESCALE_ONCE || operation == OP_RESCALE_TWICE)
        result.integer = rescale(operation, operands);
    else if (operations[operation].is_comparison)
        result.integer = compare(operation, from, first, last);
    else if (dtype_is(from, CLASS_FLOAT))
        result.real = apply_to_reals(operation, first.real, last.real);
    else
        result.integer = (int64_t)apply_to_integers(operation, from, first, last);
    return scalar_narrow(to, result);
}

union scalar operation_identity(enum operation operation, enum dtype dtype) {
    if (operation == OP_MINIMUM)
        return scalar_highest(dtype);
    if (operation == OP_MAXIMUM)
        return scalar_lowest(dtype);
    return convert(DTYPE_INT64, dtype, (union scalar){.integer = operation == OP_MULTIPLY});
}

int operation_cost(enum operation operation) {
    enum { FUNCTION_COST = 16, DIVISION_COST = 8 };
    switch (operation) {
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND: return 1;
    case OP_DIVIDE: return DIVISION_COST;
    default: return operation_info(operation)->function ? FUNCTION_COST : 1;
    }
}
