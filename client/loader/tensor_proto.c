// Reads a TensorProto in any of its encodings, and writes one with raw_data.
#include "client/loader/tensor_proto.h"

#include "client/base/error.h"
#include "client/loader/element_type.h"
#include "proto/onnx_wire.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor files are copied as they lie");

enum { DIMS = 1, DATA_TYPE = 2, SEGMENT = 3, NAME = 8, RAW_DATA = 9, DATA_LOCATION = 14 };
enum { MAX_RANK = 64 };

static const char not_a_tensor[] = "it is neither a .npy file nor a whole ONNX TensorProto";

struct tensor_proto {
    struct wire_reader message;
    int32_t type;
    size_t rank, shape[MAX_RANK];
    struct wire_field raw_data; // zero if absent
};

static const char *read_dims(struct tensor_proto *tensor, const struct wire_field *field) {
    struct wire_reader values = wire_open_values(field, WIRE_VARINT);
    for (uint64_t size; wire_next_value(&values, WIRE_VARINT, &size);) {
        if (size > INT64_MAX)
            return "it has a negative dimension";
        if (tensor->rank == MAX_RANK)
            return "it has more than 64 axes";
        tensor->shape[tensor->rank++] = size;
    }
    return values.malformed ? not_a_tensor : NULL;
}

static const char *read_field(struct tensor_proto *tensor, const struct wire_field *field) {
    switch (field->number) {
    case DIMS: return read_dims(tensor, field);
    case DATA_TYPE:
        tensor->type = (int32_t)field->value;
        return field->type == WIRE_VARINT ? NULL : not_a_tensor;
    case RAW_DATA:
        tensor->raw_data = *field;
        return field->type == WIRE_BYTES ? NULL : not_a_tensor;
    case SEGMENT: return not_a_tensor;
    case DATA_LOCATION: return field->value ? "its elements are in an external file" : NULL;
    default: return NULL;
    }
}

static const char *read_description(struct tensor_proto *tensor) {
    struct wire_reader reader = tensor->message;
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        const char *fault = read_field(tensor, &field);
        if (fault)
            return fault;
    }
    if (reader.malformed || tensor->type == 0)
        return not_a_tensor;
    if (tensor->type == ELEMENT_STRING)
        return "it holds strings";
    return element_type_find(tensor->type) ? NULL : "its element type is unknown";
}

// The bytes of `count` elements that lie `stride` bits apart.
static size_t packed_size(size_t stride, size_t count) {
    return count / 8 * stride + (count % 8 * stride + 7) / 8;
}

// A typed field doesn't pack elements of six bits.
static size_t stride_of(const struct tensor_proto *tensor) {
    unsigned bits = element_type_find(tensor->type)->bits;
    return bits == 6 && !tensor->raw_data.size ? 8 : bits;
}

// Each value of a typed field is the next few bytes of the packed elements. Writes those to
// `packed` unless it is null, and returns their size, or SIZE_MAX for a malformed field.
static size_t gather_typed_data(const struct tensor_proto *tensor, uint8_t *packed) {
    const struct element_type *type = element_type_find(tensor->type);
    enum wire_type encoding = type->field == FLOAT_DATA    ? WIRE_FIXED32
                              : type->field == DOUBLE_DATA ? WIRE_FIXED64
                                                           : WIRE_VARINT;
    size_t width = encoding == WIRE_FIXED32   ? 4
                   : encoding == WIRE_FIXED64 ? 8
                                              : element_type_size(type);
    size_t size = 0;
    struct wire_reader reader = tensor->message;
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        if (field.number != (uint32_t)type->field)
            continue;
        struct wire_reader values = wire_open_values(&field, encoding);
        for (uint64_t value; wire_next_value(&values, encoding, &value); size += width)
            if (packed)
                memcpy(packed + size, &value, width);
        if (values.malformed)
            return SIZE_MAX;
    }
    return size;
}

// Checked before anything is allocated, as the shape alone may claim any size.
static const char *check_data_size(const struct tensor_proto *tensor) {
    const struct element_type *type = element_type_find(tensor->type);
    size_t size;
    if (!element_type_measure(type, tensor->rank, tensor->shape, &size))
        return "its shape is too large";
    size_t needed = packed_size(stride_of(tensor), size / element_type_size(type));
    size_t found = tensor->raw_data.size ? tensor->raw_data.size : gather_typed_data(tensor, NULL);
    return found == needed ? NULL : "the number of its elements doesn't match its shape";
}

// Works from the end, so that no byte is overwritten before it has been read.
static void unpack_in_place(const struct element_type *type, uint8_t *data, size_t count,
                            size_t stride) {
    unsigned sign = type->signed_integer ? 1U << (type->bits - 1) : 0;
    for (size_t i = count; i-- > 0;) {
        size_t start = i * stride;
        unsigned pair = data[start / 8] | (unsigned)data[(start + type->bits - 1) / 8] << 8;
        unsigned bits = pair >> (start % 8) & ((1U << type->bits) - 1);
        data[i] = (uint8_t)((bits ^ sign) - sign);
    }
}

static void read_elements(const struct tensor_proto *tensor, struct kiln_array *array) {
    const struct element_type *type = element_type_find(tensor->type);
    uint8_t *data = array->data;
    size_t count = kiln_array_count(array);
    if (tensor->raw_data.size)
        memcpy(data, tensor->raw_data.bytes, tensor->raw_data.size);
    else
        gather_typed_data(tensor, data);
    if (type->bits < 8)
        unpack_in_place(type, data, count, stride_of(tensor));
    if (tensor->type == ELEMENT_BOOL)
        for (size_t i = 0; i < count; i++)
            data[i] = data[i] != 0;
}

struct kiln_array *tensor_proto_read(const uint8_t *bytes, size_t size, const char *path,
                                     struct kiln_error *error) {
    struct tensor_proto tensor = {.message = wire_open(bytes, size)};
    const char *fault = read_description(&tensor);
    if (fault || (fault = check_data_size(&tensor))) {
        error_set(error, KILN_REFUSED, "cannot read '%s': %s", path, fault);
        return NULL;
    }
    struct kiln_array *array = kiln_array_new(tensor.type, tensor.rank, tensor.shape, error);
    if (array)
        read_elements(&tensor, array);
    return array;
}

static bool write_number(struct staged_file *file, uint32_t number, enum wire_type type,
                         uint64_t value, struct kiln_error *error) {
    uint8_t bytes[2 * WIRE_MAX_VARINT_SIZE];
    size_t size = wire_put_varint(bytes, number << 3 | type);
    size += wire_put_varint(bytes + size, value);
    return staged_file_write(file, bytes, size, error);
}

static bool write_bytes(struct staged_file *file, uint32_t number, const void *bytes, size_t size,
                        struct kiln_error *error) {
    return write_number(file, number, WIRE_BYTES, size, error) &&
           staged_file_write(file, bytes, size, error);
}

static bool write_raw_data(const struct kiln_array *array, struct staged_file *file,
                           struct kiln_error *error) {
    const struct element_type *type = element_type_find(array->type);
    size_t count = kiln_array_count(array), size = packed_size(type->bits, count);
    if (type->bits >= 8 || size == 0)
        return write_bytes(file, RAW_DATA, array->data, size, error);
    uint8_t *packed = calloc(size, 1);
    if (!packed)
        return fail_memory(error);
    const uint8_t *elements = array->data;
    for (size_t i = 0; i < count; i++) {
        size_t start = i * type->bits;
        unsigned pair = (elements[i] & ((1U << type->bits) - 1)) << (start % 8);
        packed[start / 8] |= (uint8_t)pair;
        packed[(start + type->bits - 1) / 8] |= (uint8_t)(pair >> 8);
    }
    bool written = write_bytes(file, RAW_DATA, packed, size, error);
    free(packed);
    return written;
}

bool tensor_proto_write(const struct kiln_array *array, const char *name, struct staged_file *file,
                        struct kiln_error *error) {
    for (size_t axis = 0; axis < array->rank; axis++)
        if (!write_number(file, DIMS, WIRE_VARINT, array->shape[axis], error))
            return false;
    return write_number(file, DATA_TYPE, WIRE_VARINT, (uint64_t)array->type, error) &&
           (!name || write_bytes(file, NAME, name, strlen(name), error)) &&
           write_raw_data(array, file, error);
}
