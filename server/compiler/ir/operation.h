// The operations on single elements, which maps apply and kernels are made of.
//
// All are total. Integers wrap, and their quotient and remainder by zero are 0. Minimum and maximum
// pass NaN on. A float becomes an integer by truncation, saturated to 64 bits and then wrapped,
// with 0 for NaN. A shift by the type's width or more shifts every bit out.
#ifndef KILN_COMPILER_OPERATION_H
#define KILN_COMPILER_OPERATION_H

#include "server/compiler/ir/dtype.h"

enum operation {
    OP_NONE,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,    // integers: towards zero
    OP_REMAINDER, // with the sign of the dividend
    OP_MINIMUM,
    OP_MAXIMUM,
    OP_NEGATE,
    OP_ABS,
    OP_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_AND, // on bits, or on truth values
    OP_OR,
    OP_XOR,
    OP_NOT,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    // Of int32: a number, times a multiplier, times 2^(shift - 31). See runtime/fixed_point.h.
    OP_RESCALE_ONCE,
    OP_RESCALE_TWICE,
    OP_SELECT, // condition, then, otherwise
    OP_CAST,   // between native types, or between float and a float of 16 bits
    OP_BITCAST,
    OP_POWER, // integers: towards zero, and 0 for a negative power of 0
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND, // halves to even
    OP_SQRT,
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_TANH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_COUNT,
};

enum { MAX_OPERANDS = 3 };

struct operation_info {
    const char *name; // for those with a `function`, also its name in the C library
    int arity;
    enum dtype_class accepts;
    bool is_comparison;
    double (*function)(double);
};

const struct operation_info *operation_info(enum operation operation);

// About how many simple instructions it takes.
int operation_cost(enum operation operation);

// Computes one element. `from` is the type of the last operand, and `to` that of the result.
union scalar operation_apply(enum operation operation, enum dtype from, enum dtype to,
                             const union scalar *operands);

// What a reduction by `operation` starts from.
union scalar operation_identity(enum operation operation, enum dtype dtype);

#endif
