// Reads tensors, however they are encoded, into one form: dense, with at least a byte an element.
#include "proto/npy.h"
#include "server/compiler/base/text.h"
#include "server/compiler/import/import.h"
#include "server/compiler/import/message.h"

#include <errno.h>
#include <stdlib.h>

struct span {
    const uint8_t *bytes;
    size_t size;
};

// A TensorProto's fields, but for the typed lists of elements.
struct encoding {
    const char *name;
    int64_t data_type;
    struct integers dims;
    struct span raw;
    bool is_external;
    const char *location, *offset, *length;
};

static void read_external_entry(struct message entry, struct encoding *encoding) {
    const char *key = string_field(entry, ENTRY_KEY), *value = string_field(entry, ENTRY_VALUE);
    if (string_equal(key, "location"))
        encoding->location = value;
    else if (string_equal(key, "offset"))
        encoding->offset = value;
    else if (string_equal(key, "length"))
        encoding->length = value;
}

static struct encoding read_encoding(struct message message) {
    struct encoding encoding = {.name = "", .location = ""};
    while (message_next(&message)) {
        switch (message.field.number) {
        case TENSOR_DIMS: field_add_integers(&message, &encoding.dims); break;
        case TENSOR_DATA_TYPE: encoding.data_type = field_integer(&message); break;
        case TENSOR_NAME: encoding.name = field_string(&message); break;
        case TENSOR_DATA_LOCATION: encoding.is_external = field_integer(&message) == 1; break;
        case TENSOR_RAW_DATA:
            encoding.raw.bytes = field_message(&message, "").reader.at;
            encoding.raw.size = message.field.size;
            break;
        case TENSOR_EXTERNAL_DATA:
            read_external_entry(field_message(&message, "StringStringEntryProto"), &encoding);
            break;
        default: break;
        }
    }
    return encoding;
}

static size_t parse_byte_count(struct context *context, const char *text) {
    char *end;
    errno = 0;
    long long count = strtoll(text, &end, 10);
    if (errno || end == text || *end || count < 0)
        refuse(context, "its external data has an offset or length of '%s'",
               printable(context, text));
    return (size_t)count;
}

static struct span find_external_data(const struct program *program,
                                      const struct encoding *encoding, size_t expected) {
    struct context *context = program->context;
    const char *location = printable(context, encoding->location);
    if (!*location)
        refuse(context, "its data is marked as external, but it names no file");
    size_t offset = encoding->offset ? parse_byte_count(context, encoding->offset) : 0;
    size_t length = encoding->length ? parse_byte_count(context, encoding->length) : expected;
    for (size_t i = 0; i < program->file_count; i++) {
        const struct compiler_file *file = &program->files[i];
        if (file->role != COMPILER_EXTERNAL_DATA || !string_equal(file->name, encoding->location))
            continue;
        if (offset > file->size || length > file->size - offset)
            refuse(context,
                   "its data ends at byte %zu of '%s', which has only %zu\n"
                   "  that file is truncated, or belongs to another model",
                   offset + length, location, file->size);
        return (struct span){length > 0 ? file->bytes + offset : NULL, length};
    }
    refuse(context, "its data is in the file '%s', which the request lacks", location);
}

static uint32_t typed_field(enum dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT: return TENSOR_FLOAT_DATA;
    case DTYPE_DOUBLE: return TENSOR_DOUBLE_DATA;
    case DTYPE_INT64: return TENSOR_INT64_DATA;
    case DTYPE_UINT32:
    case DTYPE_UINT64: return TENSOR_UINT64_DATA;
    default: return TENSOR_INT32_DATA;
    }
}

// Turns a typed list into the bytes that raw_data would hold. With null `bytes` it only counts.
static size_t copy_typed_list(struct message message, enum dtype dtype, uint8_t *bytes) {
    enum wire_type type = dtype == DTYPE_FLOAT    ? WIRE_FIXED32
                          : dtype == DTYPE_DOUBLE ? WIRE_FIXED64
                                                  : WIRE_VARINT;
    size_t size = 0, step = dtype_size(dtype);
    while (message_find(&message, typed_field(dtype))) {
        struct wire_reader numbers = field_numbers(&message, type);
        for (uint64_t number; field_next_number(&message, &numbers, type, &number); size += step)
            if (bytes)
                memcpy(bytes + size, &number, step);
    }
    return size;
}

static struct span read_typed_list(struct message message, enum dtype dtype) {
    size_t size = copy_typed_list(message, dtype, NULL);
    uint8_t *bytes = allocate(message.context, size, 1);
    copy_typed_list(message, dtype, bytes);
    return (struct span){bytes, size};
}

// Gives each element of fewer than eight bits a byte, and makes each bool 0 or 1. They lie `stride`
// bits apart.
static const uint8_t *unpack(struct context *context, enum dtype dtype, const uint8_t *packed,
                             size_t count, size_t stride) {
    size_t bits = (size_t)dtype_info(dtype)->bits;
    if (bits >= 8 && dtype != DTYPE_BOOL)
        return packed;
    uint8_t *bytes = allocate(context, count, 1);
    unsigned sign = dtype_is(dtype, CLASS_SIGNED) ? 1U << (bits - 1) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t start = i * stride;
        unsigned pair = packed[start / 8] | (unsigned)packed[(start + bits - 1) / 8] << 8;
        unsigned element = (pair >> (start % 8)) & ((1U << bits) - 1);
        bytes[i] = dtype == DTYPE_BOOL ? element != 0 : (uint8_t)((element ^ sign) - sign);
    }
    return bytes;
}

static struct value *new_tensor(struct program *program, int64_t data_type,
                                const struct integers *dims) {
    struct context *context = program->context;
    enum dtype dtype = dtype_from_onnx(data_type);
    if (dtype == DTYPE_NONE)
        refuse(context, "its element type, %" PRId64 ", is unknown", data_type);
    for_each (size, *dims) {
        if (size < 0)
            refuse(context, "it has an axis of size %" PRId64, size);
    }
    return constant_new(&program->graph, dtype, tuple_of_numbers(context, dims->at, dims->count),
                        NULL);
}

struct value *read_tensor(struct program *program, struct message message) {
    struct context *context = program->context;
    struct encoding encoding = read_encoding(message);
    struct blame blame;
    blame_phrase(context, &blame,
                 format(context, "tensor '%s'", printable(context, encoding.name)));
    struct value *tensor = new_tensor(program, encoding.data_type, &encoding.dims);
    tensor->name = encoding.name;
    // One of a type that kiln can't hold is refused where it is used.
    if (value_max_bytes(context, tensor) > 0) {
        size_t count = (size_t)shape_max_count(tensor->shape);
        size_t stride = encoding.is_external || encoding.raw.size
                            ? (size_t)dtype_info(tensor->dtype)->bits
                            : dtype_listed_bits(tensor->dtype);
        size_t expected = (count * stride + 7) / 8;
        struct span data = encoding.is_external ? find_external_data(program, &encoding, expected)
                           : encoding.raw.size  ? encoding.raw
                                                : read_typed_list(message, tensor->dtype);
        if (data.size != expected || !data.bytes)
            refuse(context, "it holds %zu bytes, but %s needs %zu", data.size,
                   value_type_text(context, tensor), expected);
        tensor->data = unpack(context, tensor->dtype, data.bytes, count, stride);
    }
    blame_end(&blame);
    return tensor;
}

bool find_external_bytes(struct program *program, struct message message, const uint8_t **bytes,
                         size_t *size) {
    struct encoding encoding = read_encoding(message);
    if (!encoding.is_external)
        return false;
    const struct value *tensor = new_tensor(program, encoding.data_type, &encoding.dims);
    size_t count =
        value_max_bytes(program->context, tensor) > 0 ? (size_t)shape_max_count(tensor->shape) : 0;
    struct span data = find_external_data(
        program, &encoding, (count * (size_t)dtype_info(tensor->dtype)->bits + 7) / 8);
    *bytes = data.bytes;
    *size = data.size;
    return true;
}

// Indices are positions, or rows of coordinates.
static size_t sparse_position(struct context *context, const struct value *indices, size_t entry,
                              struct tuple shape) {
    if (indices->shape.rank == 1)
        shape = (struct tuple){1, {shape_count(context, shape)}};
    size_t position = 0, rank = (size_t)shape.rank;
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t at = scalar_load(DTYPE_INT64, indices->data, entry * rank + axis).integer;
        if (at < 0 || at >= shape.at[axis]->constant)
            refuse(context, "a sparse tensor has an index out of range");
        position = position * (size_t)shape.at[axis]->constant + (size_t)at;
    }
    return position;
}

struct value *read_sparse_tensor(struct program *program, struct message message) {
    struct context *context = program->context;
    struct value *values = NULL, *indices = NULL;
    struct integers dims = {0};
    while (message_next(&message)) {
        if (message.field.number == SPARSE_VALUES)
            values = read_tensor(program, field_message(&message, "TensorProto"));
        else if (message.field.number == SPARSE_INDICES)
            indices = read_tensor(program, field_message(&message, "TensorProto"));
        else if (message.field.number == SPARSE_DIMS)
            field_add_integers(&message, &dims);
    }
    size_t count = values ? (size_t)shape_max_count(values->shape) : 0;
    if (!values || !indices || indices->dtype != DTYPE_INT64 ||
        (size_t)shape_max_count(indices->shape) !=
            count * (indices->shape.rank == 1 ? 1 : dims.count))
        refuse(context, "a sparse tensor's values and indices don't match");
    struct value *dense = new_tensor(program, values->dtype, &dims);
    size_t size = dtype_size(dense->dtype);
    char *data = allocate(context, value_max_bytes(context, dense), 1);
    for (size_t i = 0; size > 0 && i < count; i++)
        memcpy(data + size * sparse_position(context, indices, i, dense->shape),
               (const char *)values->data + size * i, size);
    dense->name = values->name;
    dense->data = data;
    return dense;
}

static bool is_tensor_proto(const struct compiler_file *file) {
    struct wire_reader reader = wire_open(file->bytes, file->size);
    bool has_type = false;
    for (struct wire_field field; wire_next_field(&reader, &field);)
        has_type |= field.number == TENSOR_DATA_TYPE && field.type == WIRE_VARINT;
    return has_type && !reader.malformed;
}

struct value *import_tensor_file(struct program *program, const struct compiler_file *file) {
    struct context *context = program->context;
    if (!npy_has_magic(file->bytes, file->size)) {
        if (!is_tensor_proto(file))
            refuse(context, "the file is neither a .npy file nor a whole TensorProto");
        return read_tensor(program, message_open(context, "TensorProto", file->bytes, file->size));
    }
    struct npy_header header;
    const char *fault = npy_parse(file->bytes, file->size, &header);
    if (fault)
        refuse(context, "the .npy file can't be read: %s", fault);
    struct integers dims = {0};
    for (size_t axis = 0; axis < header.rank; axis++)
        push(context, &dims, (int64_t)header.shape[axis]);
    struct value *tensor = new_tensor(program, header.type, &dims);
    uint8_t *data = allocate(context, header.data_size, 1);
    npy_copy_elements(&header, file->bytes, data);
    tensor->data = data;
    return tensor;
}
