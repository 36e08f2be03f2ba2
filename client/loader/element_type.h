// ONNX's numeric element types: their sizes in memory and in a TensorProto.
#ifndef KILN_CLIENT_LOADER_ELEMENT_TYPE_H
#define KILN_CLIENT_LOADER_ELEMENT_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ELEMENT_FLOAT = 1, ELEMENT_STRING = 8, ELEMENT_BOOL = 9, ELEMENT_DOUBLE = 11 };

// The numbers of the TensorProto fields that hold elements outside raw_data.
enum typed_field {
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
};

struct element_type {
    const char *name;
    unsigned bits; // in a TensorProto, which packs elements of fewer than eight
    enum typed_field field;
    uint64_t one; // the bits of the value 1
    bool signed_integer;
};

// Returns NULL for a type that is not a number.
const struct element_type *element_type_find(int32_t type);

// In memory, in bytes.
size_t element_type_size(const struct element_type *type);

// The bytes that a tensor takes in memory. Returns false if that overflows.
bool element_type_measure(const struct element_type *type, size_t rank, const size_t *shape,
                          size_t *size);

#endif
