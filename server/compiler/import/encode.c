// Writes protobuf fields, in their shortest form.
#include "server/compiler/import/encode.h"

#include "server/compiler/import/fields.h"

#include <string.h>

static void add_varint(struct text *out, uint64_t value) {
    uint8_t bytes[WIRE_MAX_VARINT_SIZE];
    text_add_bytes(out, bytes, wire_put_varint(bytes, value));
}

static void add_tag(struct text *out, uint32_t field, enum wire_type type) {
    add_varint(out, (uint64_t)field << 3 | type);
}

void encode_integer(struct text *out, uint32_t field, int64_t value) {
    add_tag(out, field, WIRE_VARINT);
    add_varint(out, (uint64_t)value);
}

void encode_float(struct text *out, uint32_t field, float value) {
    add_tag(out, field, WIRE_FIXED32);
    text_add_bytes(out, &value, sizeof value);
}

void encode_string(struct text *out, uint32_t field, const char *value) {
    add_tag(out, field, WIRE_BYTES);
    add_varint(out, strlen(value));
    text_add_bytes(out, value, strlen(value));
}

void encode_entry(struct text *out, uint32_t field, const char *key, const char *value) {
    size_t entry = encode_open(out, field);
    encode_string(out, ENTRY_KEY, key);
    encode_string(out, ENTRY_VALUE, value);
    encode_close(out, entry);
}

void encode_opset(struct text *out, uint32_t field, const char *domain, int64_t version) {
    size_t opset = encode_open(out, field);
    encode_string(out, OPSET_DOMAIN, domain);
    encode_integer(out, OPSET_VERSION, version);
    encode_close(out, opset);
}

void encode_copy(struct text *out, const struct wire_field *field) {
    add_tag(out, field->number, field->type);
    if (field->type == WIRE_BYTES)
        add_varint(out, field->size);
    text_add_bytes(out, field->bytes, field->size);
}

size_t encode_open(struct text *out, uint32_t field) {
    add_tag(out, field, WIRE_BYTES);
    return out->size;
}

// The length goes in front of the content, which moves up for it.
void encode_close(struct text *out, size_t start) {
    uint8_t length[WIRE_MAX_VARINT_SIZE];
    size_t size = out->size - start, room = wire_put_varint(length, size);
    text_add_bytes(out, length, room);
    memmove(out->chars + start + room, out->chars + start, size);
    memcpy(out->chars + start, length, room);
}
