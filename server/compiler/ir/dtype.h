// Element types, and single elements of them.
#ifndef KILN_COMPILER_DTYPE_H
#define KILN_COMPILER_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Numbered as in ONNX's TensorProto.DataType.
enum dtype {
    DTYPE_NONE,
    DTYPE_FLOAT,
    DTYPE_UINT8,
    DTYPE_INT8,
    DTYPE_UINT16,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_STRING,
    DTYPE_BOOL,
    DTYPE_FLOAT16,
    DTYPE_DOUBLE,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT8_E4M3FN,
    DTYPE_FLOAT8_E4M3FNUZ,
    DTYPE_FLOAT8_E5M2,
    DTYPE_FLOAT8_E5M2FNUZ,
    DTYPE_UINT4,
    DTYPE_INT4,
    DTYPE_FLOAT4_E2M1,
    DTYPE_FLOAT8_E8M0,
    DTYPE_UINT2,
    DTYPE_INT2,
    DTYPE_FLOAT6_E2M3,
    DTYPE_FLOAT6_E3M2,
    DTYPE_COUNT,
};

// Bits, so that a set of them can say what an operation accepts.
enum dtype_class {
    CLASS_FLOAT = 1,
    CLASS_SIGNED = 2,
    CLASS_UNSIGNED = 4,
    CLASS_BOOL = 8,
    CLASS_INTEGER = CLASS_SIGNED | CLASS_UNSIGNED,
    CLASS_NUMBER = CLASS_FLOAT | CLASS_INTEGER,
    CLASS_ANY = CLASS_NUMBER | CLASS_BOOL,
};

struct dtype_info {
    const char *name;
    enum dtype_class class; // 0 for a type that kiln can't hold
    int bits;
    // The C type that holds it. Primitives compute only on types that are their own storage; the
    // others they move and reinterpret.
    enum dtype storage;
    const char *c_name;
};

const struct dtype_info *dtype_info(enum dtype dtype);
// DTYPE_NONE for a number that ONNX hasn't defined.
enum dtype dtype_from_onnx(int64_t number);
const char *dtype_name(enum dtype dtype);
size_t dtype_size(enum dtype dtype);
// The bits that an element takes in a TensorProto's typed list, which doesn't pack those of six.
size_t dtype_listed_bits(enum dtype dtype);
bool dtype_is(enum dtype dtype, enum dtype_class classes);
bool dtype_is_native(enum dtype dtype);
// float16 or bfloat16, which a cast converts to and from float.
bool dtype_is_half(enum dtype dtype);
// Whether kernels hold it in vectors. Those of 64 bits they take a lane at a time.
bool dtype_has_vectors(enum dtype dtype);

// One element. Native floats are in `real`; all else is in `integer`, extended from its storage.
union scalar {
    double real;
    int64_t integer;
};

// The elements need no alignment.
union scalar scalar_load(enum dtype dtype, const void *elements, size_t index);
void scalar_store(enum dtype dtype, void *elements, size_t index, union scalar scalar);
// Rounds or wraps as a store and a load would.
union scalar scalar_narrow(enum dtype dtype, union scalar scalar);
// The least and greatest values of a native type; for floats, the infinities.
union scalar scalar_lowest(enum dtype dtype);
union scalar scalar_highest(enum dtype dtype);

#endif
