// Converts between any two element types: decodes to a native type, and encodes from one.
#include "server/compiler/primitives/conversion.h"

#include "server/compiler/primitives/builder_internal.h"

#include <math.h>

// A binary float format. A code is the bits of a number without its sign.
struct format {
    int fraction_bits, bias;
    // The codes past the largest are infinity, if there is one, and then NaN. Where `nan` is the
    // sign bit, it takes the place of -0.
    int64_t largest, infinity, nan;
};

static const struct format formats[DTYPE_COUNT] = {
    [DTYPE_DOUBLE] = {52, 1023},
    [DTYPE_FLOAT] = {23, 127},
    [DTYPE_FLOAT16] = {10, 15, 0x7bff, 0x7c00, 0x7e00},
    [DTYPE_BFLOAT16] = {7, 127, 0x7f7f, 0x7f80, 0x7fc0},
    [DTYPE_FLOAT8_E4M3FN] = {3, 7, 0x7e, 0, 0x7f},
    [DTYPE_FLOAT8_E4M3FNUZ] = {3, 8, 0x7f, 0, 0x80},
    [DTYPE_FLOAT8_E5M2] = {2, 15, 0x7b, 0x7c, 0x7e},
    [DTYPE_FLOAT8_E5M2FNUZ] = {2, 16, 0x7f, 0, 0x80},
    [DTYPE_FLOAT6_E2M3] = {3, 1, 0x1f, 0, 0x20},
    [DTYPE_FLOAT6_E3M2] = {2, 3, 0x1f, 0, 0x20},
    [DTYPE_FLOAT4_E2M1] = {1, 1, 0x7, 0, 0x8},
};

enum { BYTE_CODES = 256 };

// float8e8m0 is a float's exponent and no more.
enum { E8M0_BIAS = 127, E8M0_LARGEST = 0xfe, E8M0_NAN = 0xff };

static int64_t sign_bit(enum dtype dtype) {
    return INT64_C(1) << (dtype_info(dtype)->bits - 1);
}

// A float of fewer than eight bits has no NaN at all: one converts to -0.
static bool lacks_negative_zero(enum dtype dtype) {
    return formats[dtype].nan == sign_bit(dtype) && dtype_info(dtype)->bits >= 8;
}

static struct value *with(struct builder *b, enum operation operation, struct value *x, int64_t y) {
    return binary(b, operation, x, integer(b, x->dtype, y));
}

static struct value *replace_where(struct builder *b, struct value *condition, struct value *x,
                                   int64_t replacement) {
    return choose(b, condition, integer(b, x->dtype, replacement), x);
}

static struct value *exceeds(struct builder *b, struct value *x, int64_t y) {
    return less(b, integer(b, x->dtype, y), x);
}

static struct value *differs(struct builder *b, struct value *x, struct value *y) {
    return unary(b, OP_NOT, equal(b, x, y));
}

static struct value *bits_of(struct builder *b, struct value *x) {
    return bitcast(b, x, x->dtype == DTYPE_DOUBLE ? DTYPE_UINT64 : DTYPE_UINT32);
}

// The bits of a float's magnitude. Subnormal numbers go by way of an integer, since multiplying
// them is slow.
static struct value *decode_magnitude(struct builder *b, struct value *code,
                                      const struct format *format) {
    const struct format *wide = &formats[DTYPE_FLOAT];
    int fraction = format->fraction_bits;
    struct value *normal =
        with(b, OP_ADD, with(b, OP_SHIFT_LEFT, code, wide->fraction_bits - fraction),
             (int64_t)(wide->bias - format->bias) << wide->fraction_bits);
    struct value *subnormal =
        times(b, cast(b, code, DTYPE_FLOAT), ldexp(1, 1 - format->bias - fraction));
    return choose(b, with(b, OP_LESS, code, 1 << fraction), bits_of(b, subnormal), normal);
}

static struct value *decode_float(struct builder *b, struct value *x) {
    const int64_t infinity = 0x7f800000, nan = 0x7fc00000;
    const struct format *format = &formats[x->dtype];
    int64_t sign = sign_bit(x->dtype);
    struct value *bits = cast(b, bitcast(b, x, dtype_info(x->dtype)->storage), DTYPE_UINT32);

    struct value *code = with(b, OP_AND, bits, sign - 1), *y = decode_magnitude(b, code, format);
    if (format->nan < sign)
        y = replace_where(b, exceeds(b, code, format->largest), y, nan);
    if (format->infinity)
        y = replace_where(b, with(b, OP_EQUAL, code, format->infinity), y, infinity);
    y = binary(
        b, OP_OR, y,
        with(b, OP_SHIFT_LEFT, with(b, OP_AND, bits, sign), 32 - dtype_info(x->dtype)->bits));
    if (lacks_negative_zero(x->dtype))
        y = replace_where(b, with(b, OP_EQUAL, bits, sign), y, nan);
    return bitcast(b, y, DTYPE_FLOAT);
}

static struct value *decode_exponent(struct builder *b, struct value *x) {
    const int64_t least = 0x00400000, nan = 0x7fc00000;
    struct value *code = cast(b, bitcast(b, x, DTYPE_UINT8), DTYPE_UINT32);
    struct value *y = with(b, OP_SHIFT_LEFT, code, formats[DTYPE_FLOAT].fraction_bits);
    y = replace_where(b, with(b, OP_EQUAL, code, E8M0_NAN), with(b, OP_MAXIMUM, y, least), nan);
    return bitcast(b, y, DTYPE_FLOAT);
}

static struct value *decode_bits(struct builder *b, struct value *x) {
    return x->dtype == DTYPE_FLOAT8_E8M0 ? decode_exponent(b, x) : decode_float(b, x);
}

// The evaluator takes a pass over a weight for each map, so a table saves it most of its time.
static struct value *decode_by_table(struct builder *b, struct value *x) {
    enum dtype storage = dtype_info(x->dtype)->storage;
    struct value *codes = positions(b, (struct tuple){1, {size_of(b, BYTE_CODES)}}, 0);
    struct value *table = decode_bits(b, bitcast(b, cast_native(b, codes, storage), x->dtype));
    struct value *index = cast_native(b, bitcast(b, x, storage), DTYPE_INT64);
    return gather(b, table, x->shape, &index);
}

// The same number in a native type.
static struct value *decode(struct builder *b, struct value *x) {
    if (dtype_is_native(x->dtype))
        return x;
    if (dtype_is(x->dtype, CLASS_INTEGER))
        return bitcast(b, x, dtype_info(x->dtype)->storage);
    if (dtype_is_half(x->dtype))
        return cast_native(b, x, DTYPE_FLOAT);
    bool is_large_weight = x->is_folded && shape_max_count(x->shape) >= 2 * BYTE_CODES;
    return is_large_weight ? decode_by_table(b, x) : decode_bits(b, x);
}

// A float or double that rounds to a narrow float as x would. An integer too long for a double
// keeps, in one bit, whether any of those that it loses was set.
static struct value *without_rounding(struct builder *b, struct value *x) {
    if (dtype_is(x->dtype, CLASS_FLOAT))
        return x;
    if (dtype_size(x->dtype) < 8)
        return cast(b, x, dtype_size(x->dtype) < 4 ? DTYPE_FLOAT : DTYPE_DOUBLE);
    const int64_t lost = 0x7ff;
    struct value *carried = with(b, OP_ADD, with(b, OP_AND, x, lost), lost);
    struct value *jammed = with(b, OP_AND, binary(b, OP_OR, x, carried), ~lost);
    struct value *real = cast(b, x, DTYPE_DOUBLE);
    struct value *is_exact = less(b, unary(b, OP_ABS, real), number(b, DTYPE_DOUBLE, 0x1p53));
    return choose(b, is_exact, real, cast(b, jammed, DTYPE_DOUBLE));
}

// The code nearest to `size`, as if the format's exponent had no upper limit.
static struct value *nearest_code(struct builder *b, struct value *size,
                                  const struct format *format) {
    const struct format *wide = &formats[size->dtype];
    int dropped = wide->fraction_bits - format->fraction_bits;
    struct value *bits = with(b, OP_SUBTRACT, bits_of(b, size),
                              (int64_t)(wide->bias - format->bias) << wide->fraction_bits);
    // Adding just under a half, and the last bit that stays, rounds halves to even.
    struct value *parity = with(b, OP_AND, with(b, OP_SHIFT_RIGHT, bits, dropped), 1);
    bits = add(b, with(b, OP_ADD, bits, (INT64_C(1) << (dropped - 1)) - 1), parity);
    struct value *normal = with(b, OP_SHIFT_RIGHT, bits, dropped);
    if (wide->bias == format->bias)
        return normal;
    // The last bit of this number is worth the least subnormal, so adding it does the rounding.
    struct value *pivot = number(b, size->dtype, ldexp(1, 1 - format->bias + dropped));
    struct value *subnormal = subtract(b, bits_of(b, add(b, size, pivot)), bits_of(b, pivot));
    struct value *least_normal = number(b, size->dtype, ldexp(1, 1 - format->bias));
    return choose(b, less(b, size, least_normal), subnormal, normal);
}

static int64_t overflow_code(enum dtype dtype, bool saturates) {
    int bits = dtype_info(dtype)->bits;
    if (bits < 8 || (bits == 8 && saturates))
        return formats[dtype].largest;
    return formats[dtype].infinity ? formats[dtype].infinity : formats[dtype].nan;
}

// Returns the bits, in an integer as wide as x.
static struct value *encode_float(struct builder *b, struct value *x, enum dtype dtype,
                                  struct narrowing narrowing) {
    const struct format *format = &formats[dtype];
    struct value *size = unary(b, OP_ABS, x), *code = nearest_code(b, size, format);
    code = with(b, OP_MINIMUM, code, overflow_code(dtype, narrowing.saturates));
    struct value *is_nan = differs(b, x, x);
    int shift = dtype_info(x->dtype)->bits - dtype_info(dtype)->bits;
    struct value *sign =
        with(b, OP_AND, with(b, OP_SHIFT_RIGHT, bits_of(b, x), shift), sign_bit(dtype));
    if (lacks_negative_zero(dtype)) {
        sign = replace_where(b, with(b, OP_EQUAL, code, 0), sign, 0);
        if (narrowing.infinity_is_nan)
            is_nan = unary(b, OP_NOT, less(b, size, number(b, x->dtype, INFINITY)));
    }
    return binary(b, OP_OR, replace_where(b, is_nan, code, format->nan), sign);
}

// In a double, every number that the format holds is normal.
static struct value *encode_exponent(struct builder *b, struct value *x,
                                     struct narrowing narrowing) {
    const struct format *wide = &formats[DTYPE_DOUBLE];
    const int64_t unit = INT64_C(1) << wide->fraction_bits;
    const int64_t nudges[] = {[ROUND_UP] = unit - 1, [ROUND_DOWN] = 0, [ROUND_NEAREST] = unit / 2};
    struct value *size = unary(b, OP_ABS, cast(b, x, DTYPE_DOUBLE));
    struct value *held = clamp(b, size, ldexp(1, -E8M0_BIAS), ldexp(1, E8M0_LARGEST - E8M0_BIAS));
    struct value *bits = with(b, OP_ADD, bits_of(b, held), nudges[narrowing.rounding]);
    struct value *code = with(b, OP_SUBTRACT, with(b, OP_SHIFT_RIGHT, bits, wide->fraction_bits),
                              wide->bias - E8M0_BIAS);
    return replace_where(b, differs(b, size, narrowing.saturates ? size : held), code, E8M0_NAN);
}

// Keeps the low bits, and extends the sign.
static struct value *encode_integer(struct builder *b, struct value *x, enum dtype dtype) {
    int64_t sign = sign_bit(dtype);
    struct value *low = with(b, OP_AND, cast(b, x, dtype_info(dtype)->storage), 2 * sign - 1);
    return dtype_is(dtype, CLASS_SIGNED) ? with(b, OP_SUBTRACT, with(b, OP_XOR, low, sign), sign)
                                         : low;
}

struct value *convert(struct builder *b, struct value *x, enum dtype dtype,
                      struct narrowing narrowing) {
    if (x->dtype == dtype)
        return x;
    if (!dtype_is(x->dtype, CLASS_ANY) || !dtype_is(dtype, CLASS_ANY))
        refuse(b->context, "kiln can't convert %s to %s", dtype_name(x->dtype), dtype_name(dtype));
    x = decode(b, x);
    if (dtype_is_native(dtype))
        return cast_native(b, x, dtype);
    x = dtype_is(dtype, CLASS_FLOAT) ? without_rounding(b, x) : x;
    if (dtype_is_half(dtype) && x->dtype == DTYPE_FLOAT)
        return cast_native(b, x, dtype);
    struct value *bits;
    if (dtype_is(dtype, CLASS_INTEGER))
        bits = encode_integer(b, x, dtype);
    else if (dtype == DTYPE_FLOAT8_E8M0)
        bits = encode_exponent(b, x, narrowing);
    else
        bits = encode_float(b, x, dtype, narrowing);
    return bitcast(b, cast_native(b, bits, dtype_info(dtype)->storage), dtype);
}

struct value *cast(struct builder *b, struct value *x, enum dtype dtype) {
    return convert(b, x, dtype, (struct narrowing){.saturates = true, .rounding = ROUND_UP});
}
