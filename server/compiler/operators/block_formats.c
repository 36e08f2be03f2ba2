// DequantizePacked, which decodes GGUF's blocks. Every value here has a row for each block.
#include "server/compiler/operators/indexing.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/definition.h"

// Fields of `bits` bits from the byte `offset` on. They fill the lowest bits of `run` bytes, then
// the next higher bits of the same bytes, and so on. Whole bytes are signed.
struct plane {
    int offset, bits, run;
};

// `count` integers: the bits of `high`, if it has any, above those of `low`, less `origin`.
struct codes {
    int count;
    struct plane low, high;
    int origin;
};

struct block_format {
    const char *name;
    int bytes;
    struct value *(*decode)(struct builder *b, struct value *blocks,
                            const struct block_format *format);
    int scale; // the offset of the block's scale
    struct codes elements;
    struct codes scales; // of equal parts of the block, if it has any
};

static struct value *with(struct builder *b, enum operation operation, struct value *x, int y) {
    return binary(b, operation, x, integer(b, x->dtype, y));
}

static struct value *bit_field(struct builder *b, struct value *x, int start, int bits) {
    return with(b, OP_AND, with(b, OP_SHIFT_RIGHT, x, start), (1 << bits) - 1);
}

// Repeats each column, to make `count` of them.
static struct value *spread(struct builder *b, struct value *x, int64_t count) {
    struct tuple shape = tuple_replace(x->shape, 1, size_of(b, count)), at = shape_index(shape);
    at.at[1] = expr_over(at.at[1], count / x->shape.at[1]->constant);
    return view(b, x, shape, at);
}

static struct value *scaled(struct builder *b, struct value *x, struct value *scales) {
    return multiply(b, spread(b, scales, x->shape.at[1]->constant), cast(b, x, DTYPE_FLOAT));
}

// The little-endian float16 or float at `offset`.
static struct value *real_at(struct builder *b, struct value *blocks, int offset,
                             enum dtype dtype) {
    enum dtype word = dtype == DTYPE_FLOAT ? DTYPE_UINT32 : DTYPE_UINT16;
    struct value *bits = zero(b, word);
    for (int i = 0; i < (int)dtype_size(dtype); i++)
        bits = binary(
            b, OP_OR, bits,
            with(b, OP_SHIFT_LEFT, cast(b, matrix_columns(b, blocks, offset + i, 1), word), 8 * i));
    return cast(b, bitcast(b, bits, dtype), DTYPE_FLOAT);
}

static struct value *times_half_at(struct builder *b, struct value *x, struct value *blocks,
                                   int offset) {
    return scaled(b, x, real_at(b, blocks, offset, DTYPE_FLOAT16));
}

static struct value *read_plane(struct builder *b, struct value *blocks, struct plane plane,
                                int count) {
    if (plane.bits == 8)
        return cast(b, bitcast(b, matrix_columns(b, blocks, plane.offset, count), DTYPE_INT8),
                    DTYPE_INT32);
    struct tuple shape = tuple_replace(blocks->shape, 1, size_of(b, count)),
                 at = shape_index(shape);
    const struct expr *pass = expr_over(at.at[1], plane.run), *passes = size_of(b, 8 / plane.bits);
    const struct expr *start =
        expr_plus(expr_times(expr_div(pass, passes), plane.run), plane.offset);
    at.at[1] = expr_add(start, expr_mod(at.at[1], size_of(b, plane.run)));
    struct value *shifts = iota(b, shape, expr_times(expr_mod(pass, passes), plane.bits));
    struct value *fields =
        binary(b, OP_SHIFT_RIGHT, view(b, blocks, shape, at), cast(b, shifts, DTYPE_UINT8));
    return cast(b, with(b, OP_AND, fields, (1 << plane.bits) - 1), DTYPE_INT32);
}

static struct value *read_codes(struct builder *b, struct value *blocks, struct codes codes) {
    struct value *x = read_plane(b, blocks, codes.low, codes.count);
    if (codes.high.bits)
        x = add(b, x,
                times(b, read_plane(b, blocks, codes.high, codes.count), 1 << codes.low.bits));
    return plus(b, x, -codes.origin);
}

static struct value *read_levels(struct builder *b, struct value *blocks, struct codes codes,
                                 const int8_t levels[static 16]) {
    struct value *table =
        constant_tensor(b, DTYPE_INT8, (struct tuple){1, {size_of(b, 16)}}, levels);
    return take(b, table, read_codes(b, blocks, codes), 0);
}

static struct value *read_scales(struct builder *b, struct value *blocks,
                                 const struct block_format *format) {
    if (format->scales.count == 0)
        return real_at(b, blocks, format->scale, DTYPE_FLOAT16);
    return times_half_at(b, read_codes(b, blocks, format->scales), blocks, format->scale);
}

static struct value *symmetric(struct builder *b, struct value *blocks,
                               const struct block_format *format) {
    return scaled(b, read_codes(b, blocks, format->elements), read_scales(b, blocks, format));
}

static struct value *affine(struct builder *b, struct value *blocks,
                            const struct block_format *format) {
    return add(b, symmetric(b, blocks, format),
               real_at(b, blocks, format->scale + 2, DTYPE_FLOAT16));
}

static struct value *float_scaled(struct builder *b, struct value *blocks,
                                  const struct block_format *format) {
    return scaled(b, read_codes(b, blocks, format->elements),
                  real_at(b, blocks, format->scale, DTYPE_FLOAT));
}

static struct value *signs(struct builder *b, struct value *blocks,
                           const struct block_format *format) {
    struct value *x = plus(b, times(b, read_codes(b, blocks, format->elements), 2), -1);
    return scaled(b, x, read_scales(b, blocks, format));
}

static struct value *nonlinear(struct builder *b, struct value *blocks,
                               const struct block_format *format) {
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return scaled(b, read_levels(b, blocks, format->elements, levels),
                  read_scales(b, blocks, format));
}

// Each part has a scale and an offset to subtract. Those have a float16 scale each, side by side.
static struct value *affine_parts(struct builder *b, struct value *blocks,
                                  const struct block_format *format, struct value *scales,
                                  struct value *offsets) {
    struct value *x = scaled(b, read_codes(b, blocks, format->elements),
                             times_half_at(b, scales, blocks, format->scale));
    offsets = times_half_at(b, offsets, blocks, format->scale + 2);
    return subtract(b, x, spread(b, offsets, format->elements.count));
}

static struct value *four_bit_parts(struct builder *b, struct value *blocks,
                                    const struct block_format *format) {
    struct value *pairs = matrix_columns(b, blocks, 0, 16);
    return affine_parts(b, blocks, format, bit_field(b, pairs, 0, 4), bit_field(b, pairs, 4, 4));
}

// Of eight numbers, four are the low six bits of the bytes at `offset`. The others have their top
// two bits there too, and the rest in a nibble of bytes 12 to 15.
static struct value *six_bit_numbers(struct builder *b, struct value *blocks, int offset,
                                     int nibble) {
    struct value *bytes = matrix_columns(b, blocks, offset, 4);
    struct value *low = bit_field(b, matrix_columns(b, blocks, 12, 4), 4 * nibble, 4);
    struct value *halves[] = {bit_field(b, bytes, 0, 6),
                              add(b, low, times(b, bit_field(b, bytes, 6, 2), 16))};
    return concat(b, halves, 2, 1);
}

static struct value *six_bit_parts(struct builder *b, struct value *blocks,
                                   const struct block_format *format) {
    struct value *scales = six_bit_numbers(b, blocks, 4, 0);
    return affine_parts(b, blocks, format, scales, six_bit_numbers(b, blocks, 8, 1));
}

// A byte is a fraction in base three. Multiplying it wraps away the digits that have been read.
static struct value *ternary(struct builder *b, struct value *blocks,
                             const struct block_format *format) {
    static const struct {
        int offset, bytes, digits;
    } runs[] = {{0, 32, 5}, {32, 16, 5}, {48, 4, 4}};
    struct values parts = {0};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        for (int digit = 0, place = 1; digit < runs[i].digits; digit++, place *= 3)
            push(b->context, &parts,
                 times(b, matrix_columns(b, blocks, runs[i].offset, runs[i].bytes), place));
    struct value *fractions = cast(b, concat(b, parts.at, parts.count, 1), DTYPE_INT32);
    struct value *digits = with(b, OP_DIVIDE, times(b, fractions, 3), 256);
    return scaled(b, plus(b, digits, -1), read_scales(b, blocks, format));
}

// Twice the values of float4e2m1.
static const int8_t doubled_float4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// The scale is 2^(byte - 128), which is subnormal for the first two. No byte means NaN.
static struct value *mxfp4(struct builder *b, struct value *blocks,
                           const struct block_format *format) {
    struct value *exponent = cast(b, matrix_columns(b, blocks, format->scale, 1), DTYPE_UINT32);
    struct value *subnormal = with(b, OP_SHIFT_LEFT, plus(b, exponent, 1), 21);
    struct value *normal = with(b, OP_SHIFT_LEFT, with(b, OP_SUBTRACT, exponent, 1), 23);
    struct value *scale =
        bitcast(b, choose(b, with(b, OP_LESS, exponent, 2), subnormal, normal), DTYPE_FLOAT);
    return scaled(b, read_levels(b, blocks, format->elements, doubled_float4), scale);
}

// The four scales are halves of a float8e4m3 without sign or NaN, in which 127 stands for 0.
static struct value *nvfp4(struct builder *b, struct value *blocks,
                           const struct block_format *format) {
    struct value *bytes = cast(b, matrix_columns(b, blocks, format->scale, 4), DTYPE_UINT32);
    struct value *exponent = bit_field(b, bytes, 3, 4), *fraction = bit_field(b, bytes, 0, 3);
    struct value *normal = binary(b, OP_SHIFT_LEFT, plus(b, fraction, 8), exponent);
    struct value *units = choose(b, with(b, OP_EQUAL, exponent, 0), times(b, fraction, 2), normal);
    units = choose(b, with(b, OP_EQUAL, bytes, 127), zero(b, DTYPE_UINT32), units);
    return scaled(b, read_levels(b, blocks, format->elements, doubled_float4),
                  times(b, cast(b, units, DTYPE_FLOAT), 0x1p-11));
}

static const struct block_format formats[] = {
    {"gguf:iq4_nl", 18, nonlinear, 0, {32, {2, 4, 16}}},
    {"gguf:iq4_xs", 136, nonlinear, 0, {256, {8, 4, 16}}, {8, {4, 4, 1}, {2, 2, 1}, 32}},
    {"gguf:mxfp4", 17, mxfp4, 0, {32, {1, 4, 16}}},
    {"gguf:nvfp4", 36, nvfp4, 0, {64, {4, 4, 8}}},
    {"gguf:q1_0", 18, signs, 0, {128, {2, 1, 1}}},
    {"gguf:q2_0", 18, symmetric, 0, {64, {2, 2, 1}, .origin = 1}},
    {"gguf:q2_k", 84, four_bit_parts, 80, {256, {16, 2, 32}}},
    {"gguf:q3_k",
     110,
     symmetric,
     108,
     {256, {32, 2, 32}, {0, 1, 32}, 4},
     {16, {96, 4, 8}, {104, 2, 4}, 32}},
    {"gguf:q4_0", 18, symmetric, 0, {32, {2, 4, 16}, .origin = 8}},
    {"gguf:q4_1", 20, affine, 0, {32, {4, 4, 16}}},
    {"gguf:q4_k", 144, six_bit_parts, 0, {256, {16, 4, 32}}},
    {"gguf:q5_0", 22, symmetric, 0, {32, {6, 4, 16}, {2, 1, 1}, 16}},
    {"gguf:q5_1", 24, affine, 0, {32, {8, 4, 16}, {4, 1, 1}}},
    {"gguf:q5_k", 176, six_bit_parts, 0, {256, {48, 4, 32}, {16, 1, 32}}},
    {"gguf:q6_k", 210, symmetric, 208, {256, {0, 4, 64}, {128, 2, 32}, 32}, {16, {192, 8}}},
    {"gguf:q8_0", 34, symmetric, 0, {32, {2, 8}}},
    {"gguf:q8_1", 36, symmetric, 0, {32, {4, 8}}},
    {"gguf:q8_k", 292, float_scaled, 0, {256, {4, 8}}},
    {"gguf:tq1_0", 54, ternary, 52, {256}},
    {"gguf:tq2_0", 66, symmetric, 64, {256, {0, 2, 32}, .origin = 1}},
};

static const struct block_format *find_format(struct builder *b, const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (string_equal(formats[i].name, name))
            return &formats[i];
    refuse(b->context,
           "kiln can't decode the format '%s'\n  quantize to another: it has all of ONNX's but "
           "iq1, iq2 and iq3, which need codebooks",
           printable(b->context, name));
}

static struct tuple output_shape(struct builder *b, const struct call *call,
                                 const struct block_format *format) {
    struct integers sizes = ints_attribute(call, "shape");
    for_each (size, sizes) {
        if (size < 0 || size > INT32_MAX)
            refuse(b->context, "its shape has an axis of size %" PRId64, size);
    }
    if (sizes.count == 0 || sizes.at[sizes.count - 1] % format->elements.count != 0)
        refuse(b->context, "its shape must end in a multiple of %d, the length of a block",
               format->elements.count);
    return tuple_of_numbers(b->context, sizes.at, sizes.count);
}

static struct value *lower_dequantize_packed(struct builder *b, struct call *call) {
    const struct block_format *format = find_format(b, string_attribute(call, "format"));
    enum dtype dtype = dtype_from_onnx(int_attribute(call, "output_dtype"));
    if (!dtype_is(dtype, CLASS_FLOAT) || dtype_size(dtype) < 2)
        refuse(b->context, "output_dtype must be float, double, float16 or bfloat16");
    struct value *x = input(call, 0);
    if (x->dtype != DTYPE_UINT8)
        refuse(b->context, "the input must be uint8, not %s", dtype_name(x->dtype));
    struct tuple shape = output_shape(b, call, format);
    const struct expr *count = expr_over(shape_count(b->context, shape), format->elements.count);
    x = expect_shape(b, x, (struct tuple){1, {expr_times(count, format->bytes)}}, "the input");
    struct value *blocks = reshape(b, x, (struct tuple){2, {count, size_of(b, format->bytes)}});
    return cast(b, reshape(b, format->decode(b, blocks, format), shape), dtype);
}

const struct definition block_format_operators[] = {
    {"DequantizePacked", 29, 1, "format:s! output_dtype:i=1 shape:I!", lower_dequantize_packed, 0,
     KEEPS_TYPES},
    {0},
};
