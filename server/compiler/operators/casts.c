// Conversions between element types.
#include "server/compiler/operators/definition.h"

#include "server/compiler/primitives/conversion.h"

static enum dtype target_type(struct builder *b, const struct call *call) {
    if (!has_attribute(call, "to"))
        return input(call, 1)->dtype;
    enum dtype dtype = dtype_from_onnx(int_attribute(call, "to"));
    if (dtype == DTYPE_NONE)
        refuse(b->context, "%" PRId64 " isn't an element type", int_attribute(call, "to"));
    if (!dtype_is(dtype, CLASS_ANY))
        refuse(b->context, "kiln doesn't support tensors of %s", dtype_name(dtype));
    return dtype;
}

static struct value *lower_cast(struct builder *b, struct call *call) {
    struct narrowing narrowing = {
        .saturates = int_attribute_or(call->node, "saturate", 1),
        .infinity_is_nan = call->version < 24,
    };
    if (has_attribute(call, "round_mode"))
        narrowing.rounding = (enum rounding)choice_attribute(call, "round_mode", "up down nearest");
    return convert(b, input(call, 0), target_type(b, call), narrowing);
}

// A byte holds the narrowest integers extended, and a truth value as 0 or 1.
static struct value *lower_bitcast(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    enum dtype dtype = target_type(b, call);
    int bits = dtype_info(dtype)->bits;
    if (dtype_info(x->dtype)->bits != bits)
        refuse(b->context, "%s and %s differ in width", dtype_name(x->dtype), dtype_name(dtype));
    if (dtype == DTYPE_BOOL)
        return cast(b, bitcast(b, x, DTYPE_UINT8), dtype);
    if (bits >= 8)
        return bitcast(b, x, dtype);
    struct value *low =
        binary(b, OP_AND, bitcast(b, x, DTYPE_UINT8), integer(b, DTYPE_UINT8, (1 << bits) - 1));
    return dtype_is(dtype, CLASS_SIGNED) ? cast(b, low, dtype) : bitcast(b, low, dtype);
}

const struct definition cast_operators[] = {
    {"BitCast", 26, 1, "to:i!", lower_bitcast, 0, KEEPS_TYPES},
    {"Cast", 6, 1, "to:i!", lower_cast, 0, KEEPS_TYPES},
    {"Cast", 19, 1, "saturate:i=1 to:i!", lower_cast, 0, KEEPS_TYPES},
    {"Cast", 24, 1, "round_mode:s=up saturate:i=1 to:i!", lower_cast, 0, KEEPS_TYPES},
    {"CastLike", 15, 2, "", lower_cast, 0, KEEPS_TYPES},
    {"CastLike", 19, 2, "saturate:i=1", lower_cast, 0, KEEPS_TYPES},
    {"CastLike", 24, 2, "round_mode:s=up saturate:i=1", lower_cast, 0, KEEPS_TYPES},
    {0},
};
