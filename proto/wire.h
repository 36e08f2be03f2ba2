// Protobuf messages as plain structs: the field types that nanopb.options gives the generated code.
//
// Nothing here allocates. A decoded message points into the bytes that it came from, and a message
// to encode points at the caller's data. Any thread may call.
#ifndef KILN_PROTO_WIRE_H
#define KILN_PROTO_WIRE_H

#include <pb.h>

// A string or bytes field, without a terminator. `data` is NULL when the field is absent.
struct wire_bytes {
    const uint8_t *data;
    size_t size;
};

// A repeated field. To encode one, make it with WIRE_LIST from an array of generated structs, of
// wire_bytes or of uint32_t. After decoding, read `count` and call wire_next or wire_next_number.
struct wire_list {
    size_t count;
    const void *items;
    size_t item_size;
    struct wire_bytes first; // decoding: the next element
    const uint8_t *end;      // decoding: where the last element ends
    uint32_t tag;
};

#define WIRE_LIST(array, length) \
    ((struct wire_list){.count = (length), .items = (array), .item_size = sizeof *(array)})

// Null counts as an empty string.
struct wire_bytes wire_string(const char *string);
bool wire_equals(struct wire_bytes bytes, const char *string);
// A copy that the caller frees, or null if memory ran out.
char *wire_copy_text(struct wire_bytes bytes);

// Fills `*message`, a generated struct, and returns false for malformed bytes.
#define wire_decode(bytes, fields, message) \
    wire_decode_sized(bytes, fields, message, sizeof *(message))
bool wire_decode_sized(struct wire_bytes bytes, const pb_msgdesc_t *fields, void *message,
                       size_t size);

// Removes the first element from a decoded list: the bytes themselves, or a message for
// wire_decode. Returns false when the list is empty.
bool wire_next(struct wire_list *list, struct wire_bytes *element);
// The same for a list of numbers, which must have come packed, as proto3 writes them.
bool wire_next_number(struct wire_list *list, uint32_t *number);

#endif
