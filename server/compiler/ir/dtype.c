// The table of element types, and loads and stores of one element.
#include "server/compiler/ir/dtype.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as ONNX stores them");

static const struct dtype_info dtypes[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"undefined", 0, 0, DTYPE_NONE, NULL},
    [DTYPE_FLOAT] = {"float", CLASS_FLOAT, 32, DTYPE_FLOAT, "float"},
    [DTYPE_DOUBLE] = {"double", CLASS_FLOAT, 64, DTYPE_DOUBLE, "double"},
    [DTYPE_INT8] = {"int8", CLASS_SIGNED, 8, DTYPE_INT8, "int8_t"},
    [DTYPE_INT16] = {"int16", CLASS_SIGNED, 16, DTYPE_INT16, "int16_t"},
    [DTYPE_INT32] = {"int32", CLASS_SIGNED, 32, DTYPE_INT32, "int32_t"},
    [DTYPE_INT64] = {"int64", CLASS_SIGNED, 64, DTYPE_INT64, "int64_t"},
    [DTYPE_UINT8] = {"uint8", CLASS_UNSIGNED, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_UINT16] = {"uint16", CLASS_UNSIGNED, 16, DTYPE_UINT16, "uint16_t"},
    [DTYPE_UINT32] = {"uint32", CLASS_UNSIGNED, 32, DTYPE_UINT32, "uint32_t"},
    [DTYPE_UINT64] = {"uint64", CLASS_UNSIGNED, 64, DTYPE_UINT64, "uint64_t"},
    [DTYPE_BOOL] = {"bool", CLASS_BOOL, 8, DTYPE_BOOL, "uint8_t"},
    [DTYPE_FLOAT16] = {"float16", CLASS_FLOAT, 16, DTYPE_UINT16, "uint16_t"},
    [DTYPE_BFLOAT16] = {"bfloat16", CLASS_FLOAT, 16, DTYPE_UINT16, "uint16_t"},
    [DTYPE_FLOAT8_E4M3FN] = {"float8e4m3fn", CLASS_FLOAT, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT8_E4M3FNUZ] = {"float8e4m3fnuz", CLASS_FLOAT, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT8_E5M2] = {"float8e5m2", CLASS_FLOAT, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT8_E5M2FNUZ] = {"float8e5m2fnuz", CLASS_FLOAT, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT8_E8M0] = {"float8e8m0", CLASS_FLOAT, 8, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT6_E2M3] = {"float6e2m3", CLASS_FLOAT, 6, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT6_E3M2] = {"float6e3m2", CLASS_FLOAT, 6, DTYPE_UINT8, "uint8_t"},
    [DTYPE_FLOAT4_E2M1] = {"float4e2m1", CLASS_FLOAT, 4, DTYPE_UINT8, "uint8_t"},
    [DTYPE_INT4] = {"int4", CLASS_SIGNED, 4, DTYPE_INT8, "int8_t"},
    [DTYPE_INT2] = {"int2", CLASS_SIGNED, 2, DTYPE_INT8, "int8_t"},
    [DTYPE_UINT4] = {"uint4", CLASS_UNSIGNED, 4, DTYPE_UINT8, "uint8_t"},
    [DTYPE_UINT2] = {"uint2", CLASS_UNSIGNED, 2, DTYPE_UINT8, "uint8_t"},
    [DTYPE_STRING] = {"string", 0, 0, DTYPE_NONE, NULL},
    [DTYPE_COMPLEX64] = {"complex64", 0, 0, DTYPE_NONE, NULL},
    [DTYPE_COMPLEX128] = {"complex128", 0, 0, DTYPE_NONE, NULL},
};

const struct dtype_info *dtype_info(enum dtype dtype) {
    return &dtypes[dtype];
}

enum dtype dtype_from_onnx(int64_t number) {
    return number > 0 && number < DTYPE_COUNT ? (enum dtype)number : DTYPE_NONE;
}

const char *dtype_name(enum dtype dtype) {
    return dtypes[dtype].name;
}

size_t dtype_size(enum dtype dtype) {
    return (size_t)(dtypes[dtype].bits + 7) / 8;
}

size_t dtype_listed_bits(enum dtype dtype) {
    return dtypes[dtype].bits == 6 ? 8 : (size_t)dtypes[dtype].bits;
}

bool dtype_is(enum dtype dtype, enum dtype_class classes) {
    return (dtypes[dtype].class & classes) != 0;
}

bool dtype_is_native(enum dtype dtype) {
    return dtype != DTYPE_NONE && dtypes[dtype].storage == dtype;
}

bool dtype_is_half(enum dtype dtype) {
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16;
}

bool dtype_has_vectors(enum dtype dtype) {
    return dtypes[dtype].bits <= 32;
}

union scalar scalar_load(enum dtype dtype, const void *elements, size_t index) {
    size_t size = dtype_size(dtype);
    const char *at = (const char *)elements + index * size;
    union scalar scalar = {.integer = 0};
    if (dtype == DTYPE_FLOAT) {
        float single;
        memcpy(&single, at, sizeof single);
        scalar.real = single;
        return scalar;
    }
    memcpy(&scalar, at, size);
    if (size > 0 && size < 8 && dtype_is(dtype, CLASS_SIGNED)) {
        int64_t sign = INT64_C(1) << (8 * size - 1);
        scalar.integer = (scalar.integer ^ sign) - sign;
    }
    return scalar;
}

void scalar_store(enum dtype dtype, void *elements, size_t index, union scalar scalar) {
    size_t size = dtype_size(dtype);
    char *at = (char *)elements + index * size;
    if (dtype == DTYPE_FLOAT) {
        float single = (float)scalar.real;
        memcpy(at, &single, sizeof single);
    } else {
        memcpy(at, &scalar, size);
    }
}

union scalar scalar_narrow(enum dtype dtype, union scalar scalar) {
    char element[sizeof scalar];
    scalar_store(dtype, element, 0, scalar);
    return scalar_load(dtype, element, 0);
}

union scalar scalar_lowest(enum dtype dtype) {
    if (dtype_is(dtype, CLASS_FLOAT))
        return (union scalar){.real = -INFINITY};
    return (union scalar){.integer =
                              dtype_is(dtype, CLASS_SIGNED) ? ~scalar_highest(dtype).integer : 0};
}

union scalar scalar_highest(enum dtype dtype) {
    if (dtype_is(dtype, CLASS_FLOAT))
        return (union scalar){.real = INFINITY};
    int bits = dtype == DTYPE_BOOL ? 1 : dtypes[dtype].bits - dtype_is(dtype, CLASS_SIGNED);
    return (union scalar){.integer = (int64_t)(UINT64_MAX >> (64 - bits))};
}
