// A bounds-checked walker over protobuf's wire format, for ONNX files. It copies nothing: every
// span points into the caller's buffer. Nesting, and so its limit, is the caller's business.
#ifndef KILN_PROTO_ONNX_WIRE_H
#define KILN_PROTO_ONNX_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

enum { WIRE_MAX_VARINT_SIZE = 10 };

struct wire_reader {
    const uint8_t *at;
    size_t left;
    bool malformed; // the reader stopped before the end, and yields nothing more
};

struct wire_field {
    uint32_t number;
    enum wire_type type;
    uint64_t value;       // for any type but WIRE_BYTES
    const uint8_t *bytes; // the contents for WIRE_BYTES, and otherwise the encoded value
    size_t size;
};

struct wire_reader wire_open(const uint8_t *bytes, size_t size);

// Returns false at the end of the message, or with `malformed` set.
bool wire_next_field(struct wire_reader *reader, struct wire_field *field);

// Opens one occurrence of a repeated number of `type`, packed or not, for wire_next_value.
struct wire_reader wire_open_values(const struct wire_field *field, enum wire_type type);

// Returns false after the last value, or with `malformed` set.
bool wire_next_value(struct wire_reader *reader, enum wire_type type, uint64_t *value);

// Returns the number of bytes written.
size_t wire_put_varint(uint8_t bytes[WIRE_MAX_VARINT_SIZE], uint64_t value);

#endif
