// Bounds the result of each operation.
#include "server/compiler/analyses/interval.h"

#include <float.h>
#include <math.h>

// Beyond this a double skips integers.
static const double exact_limit = 0x1p53;
// Far more than the error of a library function or of its polynomial: relative, and near a root.
static const double relative_error = 0x1p-16, absolute_error = 0x1p-20;

static const struct interval anything = {-INFINITY, INFINITY, true};

// A type that primitives don't compute on may hold any bits of its storage.
struct interval interval_of_type(enum dtype dtype) {
    if (dtype_is(dtype, CLASS_FLOAT) || !dtype_is(dtype, CLASS_ANY))
        return anything;
    dtype = dtype_info(dtype)->storage;
    double high = dtype == DTYPE_UINT64 ? 0x1p64 : (double)scalar_highest(dtype).integer;
    return (struct interval){(double)scalar_lowest(dtype).integer, high, false};
}

static double integer_towards(double x, double direction) {
    return fabs(x) < exact_limit ? x : nextafter(x, direction);
}

static struct interval of_integers(double low, double high) {
    return (struct interval){integer_towards(low, -INFINITY), integer_towards(high, INFINITY)};
}

struct interval interval_of_element(enum dtype dtype, const void *elements, size_t index) {
    union scalar element = scalar_load(dtype, elements, index);
    if (dtype_is_half(dtype))
        element =
            operation_apply(OP_CAST, dtype, DTYPE_FLOAT, (union scalar[MAX_OPERANDS]){element});
    else if (dtype_is(dtype, CLASS_FLOAT) ? !dtype_is_native(dtype)
                                          : dtype == DTYPE_UINT64 && element.integer < 0)
        return interval_of_type(dtype);
    if (!dtype_is(dtype, CLASS_FLOAT))
        return of_integers((double)element.integer, (double)element.integer);
    return isnan(element.real) ? anything : (struct interval){element.real, element.real};
}

struct interval interval_of_size(const struct expr *size) {
    return of_integers((double)size->low, (double)size->high);
}

struct interval interval_join(struct interval x, struct interval y) {
    return (struct interval){x.low < y.low ? x.low : y.low, x.high > y.high ? x.high : y.high,
                             x.may_be_nan || y.may_be_nan};
}

bool interval_covers(struct interval outer, struct interval inner) {
    return outer.low <= inner.low && inner.high <= outer.high &&
           (outer.may_be_nan || !inner.may_be_nan);
}

struct interval interval_loosen(struct interval x, double share) {
    return (struct interval){x.low * (x.low > 0 ? 1 - share : 1 + share),
                             x.high * (x.high > 0 ? 1 + share : 1 - share), x.may_be_nan};
}

static struct interval with_zero(struct interval x) {
    return interval_join(x, (struct interval){0, 0});
}

static bool holds_zero(struct interval x) {
    return x.low <= 0 && x.high >= 0;
}

static bool is_unbounded(struct interval x) {
    return isinf(x.low) || isinf(x.high);
}

// Storing.

// Rounds up to a float with this many significant bits, normal from `least` and finite up to
// `most`.
static double round_up(double x, int bits, double least, double most) {
    if (fabs(x) < least)
        return x > 0 ? least : 0;
    if (fabs(x) > most)
        return x > 0 ? INFINITY : isinf(x) ? x : -most;
    int exponent;
    double fraction = frexp(x, &exponent);
    return ldexp(ceil(ldexp(fraction, bits)), exponent - bits);
}

static struct interval rounded(struct interval x, int bits, double least, double most) {
    return (struct interval){0 - round_up(-x.low, bits, least, most),
                             round_up(x.high, bits, least, most), x.may_be_nan};
}

struct interval interval_stored_as(enum dtype dtype, struct interval x) {
    switch (dtype) {
    case DTYPE_DOUBLE: return rounded(x, DBL_MANT_DIG, DBL_MIN, DBL_MAX);
    case DTYPE_FLOAT: return rounded(x, FLT_MANT_DIG, FLT_MIN, FLT_MAX);
    case DTYPE_FLOAT16: return rounded(x, 11, 0x1p-14, 0x1.ffcp15);
    case DTYPE_BFLOAT16: return rounded(x, 8, FLT_MIN, 0x1.fep127);
    default: break;
    }
    struct interval whole = interval_of_type(dtype);
    x = x.may_be_nan ? with_zero(x) : x;
    x = (struct interval){trunc(x.low) + 0.0, trunc(x.high) + 0.0}; // no -0
    return !whole.may_be_nan && interval_covers(whole, x) ? x : whole;
}

// Operations.

// For an operation that is monotonic in each operand. With one operand, x and y are the same.
static struct interval corners(enum operation operation, struct interval x, struct interval y) {
    struct interval result = {INFINITY, -INFINITY, x.may_be_nan || y.may_be_nan};
    for (int corner = 0; corner < 4; corner++) {
        union scalar operands[MAX_OPERANDS] = {{.real = corner & 1 ? x.high : x.low},
                                               {.real = corner & 2 ? y.high : y.low}};
        double real = operation_apply(operation, DTYPE_DOUBLE, DTYPE_DOUBLE, operands).real;
        // Next to infinity times 0 lie products that are 0. Next to the other NaNs lie only what
        // the remaining corners give.
        struct interval beside = {0, 0, true};
        if (isnan(real) && operation != OP_MULTIPLY)
            result.may_be_nan = true;
        else
            result = interval_join(result, isnan(real) ? beside : (struct interval){real, real});
    }
    return result.low <= result.high ? result : anything;
}

static struct interval magnitude(struct interval x) {
    return (struct interval){fmax(fmax(x.low, -x.high), 0), fmax(x.high, -x.low), x.may_be_nan};
}

// A fused multiply-add doesn't round its product, and here a double's has been rounded.
static struct interval product(enum dtype dtype, struct interval x, struct interval y) {
    struct interval result = corners(OP_MULTIPLY, x, y);
    result.may_be_nan |= (holds_zero(x) && is_unbounded(y)) || (holds_zero(y) && is_unbounded(x));
    return dtype == DTYPE_DOUBLE ? interval_loosen(result, 2 * DBL_EPSILON) : result;
}

static struct interval remainder_of(enum dtype dtype, struct interval x, struct interval y) {
    bool is_float = dtype_is(dtype, CLASS_FLOAT);
    double most = fmax(magnitude(y).high - !is_float, 0);
    return (struct interval){
        fmax(fmin(x.low, 0), -most), fmin(fmax(x.high, 0), most),
        is_float && (x.may_be_nan || y.may_be_nan || holds_zero(y) || is_unbounded(x))};
}

static struct interval power(struct interval x, struct interval y) {
    bool is_even = y.low == y.high && fmod(y.low, 2) == 0;
    x = is_even ? magnitude(x) : x;
    if (x.low < 0 || (x.low == 0 && y.low < 0) || x.may_be_nan || y.may_be_nan)
        return is_even ? (struct interval){0, INFINITY, true} : anything;
    return interval_loosen(corners(OP_POWER, x, y), relative_error);
}

// The part of x where a root or a logarithm is defined.
static struct interval from_zero(struct interval x) {
    return (struct interval){fmax(x.low, 0), fmax(x.high, 0), x.may_be_nan || x.low < 0};
}

static struct interval approximately(struct interval x) {
    x = interval_loosen(x, relative_error);
    return (struct interval){x.low - absolute_error, x.high + absolute_error, x.may_be_nan};
}

// Near the ends of the floats, a polynomial's result may stop short or leap to the limit.
static struct interval exponential(struct interval x) {
    x = interval_loosen(corners(OP_EXP, x, x), relative_error);
    return (struct interval){x.low < 0x1p-120 ? 0 : fmin(x.low, 0x1p120),
                             x.high > 0x1p120 ? INFINITY : fmax(x.high, 0x1p-120), x.may_be_nan};
}

static struct interval truth(bool always, bool never) {
    return (struct interval){always, !never};
}

static struct interval comparison(enum operation operation, struct interval x, struct interval y) {
    bool are_numbers = !x.may_be_nan && !y.may_be_nan;
    if (operation == OP_LESS)
        return truth(are_numbers && x.high < y.low, x.low >= y.high);
    if (operation == OP_LESS_EQUAL)
        return truth(are_numbers && x.high <= y.low, x.low > y.high);
    return truth(are_numbers && x.low == y.high && x.high == y.low,
                 x.high < y.low || y.high < x.low);
}

static struct interval logic(enum operation operation, enum dtype dtype, struct interval x,
                             struct interval y) {
    if (dtype == DTYPE_BOOL && operation == OP_NOT)
        return truth(x.high == 0, x.low > 0);
    if (dtype == DTYPE_BOOL && operation != OP_XOR)
        return corners(operation == OP_AND ? OP_MINIMUM : OP_MAXIMUM, x, y);
    if (operation == OP_AND && (x.low >= 0 || y.low >= 0))
        return (struct interval){
            0, fmin(x.low >= 0 ? x.high : INFINITY, y.low >= 0 ? y.high : INFINITY)};
    return interval_of_type(dtype);
}

static struct interval apply(enum operation operation, enum dtype dtype,
                             const struct interval *const operands[MAX_OPERANDS]) {
    struct interval x = *operands[0], y = operands[1] ? *operands[1] : x;
    switch (operation) {
    case OP_SELECT:
        return x.low > 0 ? y : x.high == 0 ? *operands[2] : interval_join(y, *operands[2]);
    case OP_CAST:
        return dtype != DTYPE_BOOL
                   ? x
                   : truth(!holds_zero(x), x.low == 0 && x.high == 0 && !x.may_be_nan);
    case OP_ABS: return magnitude(x);
    case OP_MULTIPLY:
        return operands[0] == operands[1] ? product(dtype, magnitude(x), magnitude(x))
                                          : product(dtype, x, y);
    case OP_DIVIDE: return holds_zero(y) ? anything : corners(operation, x, y);
    case OP_REMAINDER: return remainder_of(dtype, x, y);
    case OP_POWER: return power(x, y);
    case OP_MINIMUM:
    case OP_MAXIMUM:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_NEGATE:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND: return corners(operation, x, y);
    case OP_SQRT: return corners(operation, from_zero(x), x);
    case OP_LOG: return approximately(corners(operation, from_zero(x), x));
    case OP_EXP: return exponential(x);
    case OP_ERF:
    case OP_TANH:
    case OP_ATAN:
    case OP_ASINH: return approximately(corners(operation, x, x));
    case OP_SIN:
    case OP_COS: return approximately((struct interval){-1, 1, x.may_be_nan || is_unbounded(x)});
    case OP_EQUAL:
    case OP_LESS:
    case OP_LESS_EQUAL: return comparison(operation, x, y);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return logic(operation, dtype, x, y);
    case OP_SHIFT_RIGHT: return x.low >= 0 ? with_zero(x) : anything;
    default: return anything;
    }
}

// Makes up for the rounding of large integers in the doubles that were computed with.
static struct interval past_rounding(enum dtype dtype, struct interval x) {
    struct interval wider = of_integers(x.low, x.high);
    wider.may_be_nan = x.may_be_nan;
    return dtype_is(dtype, CLASS_FLOAT) ? x : wider;
}

struct interval interval_apply(enum operation operation, enum dtype dtype,
                               const struct interval *const operands[MAX_OPERANDS]) {
    struct interval x = apply(operation, dtype, operands);
    bool picks = operation == OP_MINIMUM || operation == OP_MAXIMUM || operation == OP_SELECT;
    return picks ? x : past_rounding(dtype, x);
}

struct interval interval_reduce(enum operation operation, enum dtype dtype, struct interval x,
                                const struct expr *count) {
    struct interval whole = interval_of_type(dtype);
    double most = (double)count->high;
    // Every step on floats may round.
    double drift = dtype_is(dtype, CLASS_FLOAT) ? exp(most * FLT_EPSILON) : 1;
    switch (operation) {
    case OP_ADD: {
        struct interval sum = corners(OP_MULTIPLY, x, (struct interval){0, most * drift});
        sum.may_be_nan = x.may_be_nan || (sum.low < -FLT_MAX && sum.high > FLT_MAX);
        return past_rounding(dtype, sum);
    }
    case OP_MULTIPLY:
        x.high = pow(fmax(x.high, 1), most) * drift;
        x = (struct interval){fmin(x.low, 0), x.high, x.may_be_nan || x.high > FLT_MAX};
        return x.low < 0 ? anything : past_rounding(dtype, x);
    case OP_MINIMUM:
        return (struct interval){x.low, count->low > 0 ? x.high : whole.high, x.may_be_nan};
    case OP_MAXIMUM:
        return (struct interval){count->low > 0 ? x.low : whole.low, x.high, x.may_be_nan};
    default: return anything;
    }
}
