// The table of element types, indexed by TensorProto.DataType.
#include "client/loader/element_type.h"

#include "client/loader/kiln_loader.h"

static const struct element_type types[] = {
    [1] = {"float", 32, FLOAT_DATA, 0x3f800000, false},
    [2] = {"uint8", 8, INT32_DATA, 1, false},
    [3] = {"int8", 8, INT32_DATA, 1, true},
    [4] = {"uint16", 16, INT32_DATA, 1, false},
    [5] = {"int16", 16, INT32_DATA, 1, true},
    [6] = {"int32", 32, INT32_DATA, 1, true},
    [7] = {"int64", 64, INT64_DATA, 1, true},
    [9] = {"bool", 8, INT32_DATA, 1, false},
    [10] = {"float16", 16, INT32_DATA, 0x3c00, false},
    [11] = {"double", 64, DOUBLE_DATA, 0x3ff0000000000000, false},
    [12] = {"uint32", 32, UINT64_DATA, 1, false},
    [13] = {"uint64", 64, UINT64_DATA, 1, false},
    [14] = {"complex64", 64, FLOAT_DATA, 0x3f800000, false},
    [15] = {"complex128", 128, DOUBLE_DATA, 0x3ff0000000000000, false},
    [16] = {"bfloat16", 16, INT32_DATA, 0x3f80, false},
    [17] = {"float8e4m3fn", 8, INT32_DATA, 0x38, false},
    [18] = {"float8e4m3fnuz", 8, INT32_DATA, 0x40, false},
    [19] = {"float8e5m2", 8, INT32_DATA, 0x3c, false},
    [20] = {"float8e5m2fnuz", 8, INT32_DATA, 0x40, false},
    [21] = {"uint4", 4, INT32_DATA, 1, false},
    [22] = {"int4", 4, INT32_DATA, 1, true},
    [23] = {"float4e2m1", 4, INT32_DATA, 0x2, false},
    [24] = {"float8e8m0", 8, INT32_DATA, 0x7f, false},
    [25] = {"uint2", 2, INT32_DATA, 1, false},
    [26] = {"int2", 2, INT32_DATA, 1, true},
    [27] = {"float6e2m3", 6, INT32_DATA, 0x08, false},
    [28] = {"float6e3m2", 6, INT32_DATA, 0x0c, false},
};

const struct element_type *element_type_find(int32_t type) {
    bool listed = type >= 0 && (size_t)type < sizeof types / sizeof *types && types[type].name;
    return listed ? &types[type] : NULL;
}

size_t element_type_size(const struct element_type *type) {
    return (type->bits + 7) / 8;
}

bool element_type_measure(const struct element_type *type, size_t rank, const size_t *shape,
                          size_t *size) {
    bool overflow = false;
    *size = element_type_size(type);
    for (size_t axis = 0; axis < rank; axis++) {
        overflow |= __builtin_mul_overflow(*size, shape[axis], size);
        if (shape[axis] == 0)
            return true;
    }
    return !overflow && *size <= PTRDIFF_MAX;
}

const char *kiln_type_name(int32_t type) {
    const struct element_type *found = element_type_find(type);
    return found ? found->name : NULL;
}
