// Pack and Unpack, between small codes and the words that hold them as a stream of bits.
#include "server/compiler/operators/definition.h"

// Codes are the digits of a number, and each such group takes `group_bits` of the stream.
struct packing {
    int64_t radix, group_size, group_bits;
    struct value *place_values; // uint64, one for each digit
};

static struct packing read_digits(struct builder *b, const struct call *call) {
    bool has_bits = has_attribute(call, "bits");
    if (has_attribute(call, "radix") == has_bits || has_attribute(call, "group_size") == has_bits)
        refuse(b->context, "it needs either bits, or both radix and group_size");
    if (has_bits)
        return (struct packing){INT64_C(1) << bounded_attribute(call, "bits", 1, 8), 1};
    int64_t radix = bounded_attribute(call, "radix", 2, 256);
    return (struct packing){radix, bounded_attribute(call, "group_size", 1, 62)};
}

static struct packing read_packing(struct builder *b, const struct call *call) {
    struct packing packing = read_digits(b, call);
    int64_t *places = NEW_ARRAY(b->context, int64_t, (size_t)packing.group_size), limit = 1;
    for (int64_t i = 0; i < packing.group_size; i++) {
        places[i] = limit;
        if (__builtin_mul_overflow(limit, packing.radix, &limit))
            refuse(b->context, "radix to the power of group_size must be below 2^63");
    }
    while ((limit - 1) >> packing.group_bits)
        packing.group_bits++;
    struct tuple shape = {1, {size_of(b, packing.group_size)}};
    packing.place_values = constant_tensor(b, DTYPE_UINT64, shape, places);
    return packing;
}

// Cuts the last axis into `count` rows of `length`, in which each element of x comes `repeats`
// times, and then zeros.
static struct value *as_rows(struct builder *b, struct value *x, const struct expr *count,
                             int64_t length, int64_t repeats) {
    int last = x->shape.rank - 1;
    struct tuple shape =
        tuple_insert(tuple_replace(x->shape, last, count), last + 1, size_of(b, length));
    struct tuple at = shape_index(shape), source = tuple_remove(at, last + 1);
    source.at[last] =
        expr_over(expr_add(expr_times(at.at[last], length), at.at[last + 1]), repeats);
    return cast(b, padded_view(b, x, shape, source, zero(b, x->dtype)), DTYPE_UINT64);
}

static struct value *sum_of_rows(struct builder *b, struct value *x) {
    return reduce(b, OP_ADD, x, 1U << (x->shape.rank - 1), false);
}

// Reads the stream of x's fields of `from` bits as `count` fields of `to` bits.
static struct value *regroup(struct builder *b, struct value *x, int64_t from, int64_t to,
                             const struct expr *count) {
    struct tuple shape = {2, {count, size_of(b, to)}}, at = shape_index(shape);
    struct value *source =
        iota(b, shape, expr_mod(index_flatten(b->context, at, shape), size_of(b, from)));
    struct value *bits =
        binary(b, OP_SHIFT_RIGHT, as_rows(b, x, count, to, from), cast(b, source, DTYPE_UINT64));
    bits = binary(b, OP_AND, bits, integer(b, DTYPE_UINT64, 1));
    return sum_of_rows(
        b, binary(b, OP_SHIFT_LEFT, bits, cast(b, positions(b, shape, 1), DTYPE_UINT64)));
}

static int64_t word_bits(struct builder *b, enum dtype dtype) {
    if (dtype != DTYPE_UINT8 && dtype != DTYPE_UINT32)
        refuse(b->context, "packed words must be uint8 or uint32, not %s", dtype_name(dtype));
    return dtype_info(dtype)->bits;
}

static struct value *lower_pack(struct builder *b, struct call *call) {
    struct packing packing = read_packing(b, call);
    struct value *x = input(call, 0);
    if (x->dtype != DTYPE_UINT8)
        refuse(b->context, "codes must be uint8, not %s", dtype_name(x->dtype));
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank),
        last = x->shape.rank - 1;
    enum dtype dtype = dtype_from_onnx(int_attribute(call, "output_type"));
    int64_t bits = word_bits(b, dtype);
    const struct expr *groups = expr_over_up(x->shape.at[axis], packing.group_size);
    const struct expr *words = expr_over_up(expr_times(groups, packing.group_bits), bits);
    struct value *digits = as_rows(b, move_axis(b, x, axis, last), groups, packing.group_size, 1);
    struct value *numbers = sum_of_rows(b, multiply(b, digits, packing.place_values));
    struct value *y = regroup(b, numbers, packing.group_bits, bits, words);
    return move_axis(b, cast(b, y, dtype), last, axis);
}

// The first `count` digits of the numbers along the last axis.
static struct value *digits_of(struct builder *b, struct value *numbers, struct packing packing,
                               const struct expr *count) {
    int last = numbers->shape.rank - 1;
    struct tuple shape = tuple_replace(numbers->shape, last, count), at = shape_index(shape);
    struct tuple place = {1, {expr_mod(at.at[last], size_of(b, packing.group_size))}};
    numbers = view(b, numbers, shape,
                   tuple_replace(at, last, expr_over(at.at[last], packing.group_size)));
    struct value *shifted = divide(b, numbers, view(b, packing.place_values, shape, place));
    return binary(b, OP_REMAINDER, shifted, integer(b, DTYPE_UINT64, packing.radix));
}

static struct value *lower_unpack(struct builder *b, struct call *call) {
    struct packing packing = read_packing(b, call);
    struct value *x = input(call, 0);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank),
        last = x->shape.rank - 1;
    int64_t bits = word_bits(b, x->dtype);
    const struct expr *count = size_input(b, call, 1, 0);
    const struct expr *groups = expr_over_up(count, packing.group_size);
    const struct expr *words = expr_over_up(expr_times(groups, packing.group_bits), bits);
    if (!require_equal(b, x->shape.at[axis], words))
        refuse(b->context, "%s codes take %s words, but it has %s", expr_text(count),
               expr_text(words), expr_text(x->shape.at[axis]));
    struct value *numbers =
        regroup(b, move_axis(b, x, axis, last), bits, packing.group_bits, groups);
    return move_axis(b, cast(b, digits_of(b, numbers, packing, count), DTYPE_UINT8), last, axis);
}

const struct definition packing_operators[] = {
    {"Pack", 29, 1, "axis:i=-1 bits:i group_size:i output_type:i=2 radix:i", lower_pack, 0,
     KEEPS_TYPES},
    {"Unpack", 29, 2, "axis:i=-1 bits:i group_size:i radix:i", lower_unpack, 0, KEEPS_TYPES},
    {0},
};
