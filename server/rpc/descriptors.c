// Finds files and symbols in an encoded FileDescriptorSet.
#include "server/rpc/descriptors.h"

#include <pb_decode.h>

static const uint8_t descriptor_set[] = {
#include "server/descriptor_set.inc"
};

// Field numbers from google/protobuf/descriptor.proto.
enum { SET_FILE = 1, NAME = 1, FILE_PACKAGE = 2 };

enum scope { FILE_SCOPE, MESSAGE_SCOPE, SERVICE_SCOPE, LEAF };

// The fields of a scope's descriptor that declare symbols in it.
static const struct declaration {
    enum scope parent;
    uint32_t tag;
    enum scope child;
} declarations[] = {
    {FILE_SCOPE, 4, MESSAGE_SCOPE},    // message_type
    {FILE_SCOPE, 5, LEAF},             // enum_type
    {FILE_SCOPE, 6, SERVICE_SCOPE},    // service
    {MESSAGE_SCOPE, 2, LEAF},          // field
    {MESSAGE_SCOPE, 3, MESSAGE_SCOPE}, // nested_type
    {MESSAGE_SCOPE, 4, LEAF},          // enum_type
    {MESSAGE_SCOPE, 8, LEAF},          // oneof_decl
    {SERVICE_SCOPE, 2, LEAF},          // method
};

// Consumes `*message` up to and including the next string or message with this tag.
static bool next_field(struct wire_bytes *message, uint32_t wanted, struct wire_bytes *value) {
    pb_istream_t input = pb_istream_from_buffer(message->data, message->size);
    pb_wire_type_t type;
    uint32_t tag, size;
    bool ended;
    while (pb_decode_tag(&input, &type, &tag, &ended)) {
        if (tag == wanted && pb_decode_varint32(&input, &size)) {
            *value = (struct wire_bytes){input.state, size};
            *message = (struct wire_bytes){value->data + size, input.bytes_left - size};
            return true;
        }
        pb_skip_field(&input, type);
    }
    return false;
}

static struct wire_bytes field_of(struct wire_bytes message, uint32_t tag) {
    struct wire_bytes value = wire_string("");
    next_field(&message, tag, &value);
    return value;
}

static bool starts_with(struct wire_bytes text, struct wire_bytes start) {
    return text.size > 0 && text.size >= start.size &&
           memcmp(text.data, start.data, start.size) == 0;
}

// Whether `symbol` is `name`, or lies inside what `descriptor` declares under that name.
static bool declares(struct wire_bytes descriptor, enum scope scope, struct wire_bytes name,
                     struct wire_bytes symbol) {
    if (!starts_with(symbol, name))
        return false;
    if (symbol.size == name.size)
        return scope != FILE_SCOPE;
    if (symbol.data[name.size] != '.')
        return false;
    struct wire_bytes inner = {symbol.data + name.size + 1, symbol.size - name.size - 1};
    for (size_t i = 0; i < sizeof declarations / sizeof *declarations; i++) {
        struct wire_bytes rest = descriptor, child;
        while (declarations[i].parent == scope && next_field(&rest, declarations[i].tag, &child))
            if (declares(child, declarations[i].child, field_of(child, NAME), inner))
                return true;
    }
    return false;
}

struct wire_bytes descriptor_by_file_name(struct wire_bytes name) {
    struct wire_bytes rest = {descriptor_set, sizeof descriptor_set}, file;
    while (next_field(&rest, SET_FILE, &file))
        if (field_of(file, NAME).size == name.size && starts_with(name, field_of(file, NAME)))
            return file;
    return (struct wire_bytes){0};
}

struct wire_bytes descriptor_by_symbol(struct wire_bytes full_name) {
    struct wire_bytes rest = {descriptor_set, sizeof descriptor_set}, file;
    while (next_field(&rest, SET_FILE, &file))
        if (declares(file, FILE_SCOPE, field_of(file, FILE_PACKAGE), full_name))
            return file;
    return (struct wire_bytes){0};
}
