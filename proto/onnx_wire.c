// Protobuf's wire format: tags, varints, fixed-width numbers and length-delimited spans.
#include "proto/onnx_wire.h"

enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

static bool give_up(struct wire_reader *reader) {
    reader->malformed = true;
    reader->left = 0;
    return false;
}

static void advance(struct wire_reader *reader, size_t size) {
    reader->at += size;
    reader->left -= size;
}

static bool read_varint(struct wire_reader *reader, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < reader->left && i < WIRE_MAX_VARINT_SIZE; i++) {
        *value |= (uint64_t)(reader->at[i] & 0x7f) << (7 * i);
        if (reader->at[i] < 0x80) {
            advance(reader, i + 1);
            return true;
        }
    }
    return give_up(reader);
}

static bool read_number(struct wire_reader *reader, enum wire_type type, uint64_t *value) {
    if (type == WIRE_VARINT)
        return read_varint(reader, value);
    size_t size = type == WIRE_FIXED32 ? 4 : 8;
    if ((type != WIRE_FIXED32 && type != WIRE_FIXED64) || size > reader->left)
        return give_up(reader);
    *value = 0;
    for (size_t i = 0; i < size; i++)
        *value |= (uint64_t)reader->at[i] << (8 * i);
    advance(reader, size);
    return true;
}

static bool read_span(struct wire_reader *reader, struct wire_field *field) {
    uint64_t size;
    if (!read_varint(reader, &size) || size > reader->left)
        return give_up(reader);
    field->bytes = reader->at;
    field->size = (size_t)size;
    advance(reader, field->size);
    return true;
}

struct wire_reader wire_open(const uint8_t *bytes, size_t size) {
    return (struct wire_reader){.at = bytes, .left = size};
}

bool wire_next_field(struct wire_reader *reader, struct wire_field *field) {
    uint64_t tag;
    if (reader->left == 0 || !read_varint(reader, &tag))
        return false;
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return give_up(reader);
    *field = (struct wire_field){
        .number = (uint32_t)(tag >> 3), .type = (enum wire_type)(tag & 7), .bytes = reader->at};
    if (field->type == WIRE_BYTES)
        return read_span(reader, field);
    if (!read_number(reader, field->type, &field->value))
        return false;
    field->size = (size_t)(reader->at - field->bytes);
    return true;
}

struct wire_reader wire_open_values(const struct wire_field *field, enum wire_type type) {
    struct wire_reader reader = wire_open(field->bytes, field->size);
    if (field->type != WIRE_BYTES && field->type != type)
        give_up(&reader);
    return reader;
}

bool wire_next_value(struct wire_reader *reader, enum wire_type type, uint64_t *value) {
    return reader->left > 0 && read_number(reader, type, value);
}

size_t wire_put_varint(uint8_t bytes[WIRE_MAX_VARINT_SIZE], uint64_t value) {
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return size;
}
