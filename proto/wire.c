// Reads and writes the string, bytes and repeated fields of nanopb's messages in place.
#include "proto/wire.h"

#include <pb_common.h>
#include <pb_decode.h>
#include <pb_encode.h>

enum { MAX_FIELD_TAG = 63 }; // of our own messages, so that a word can hold a set of them

// Its only callers are in the generated code, which declares it too.
bool wire_field_callback(pb_istream_t *input, pb_ostream_t *output, const pb_field_t *field);

struct wire_bytes wire_string(const char *string) {
    string = string ? string : "";
    return (struct wire_bytes){(const uint8_t *)string, strlen(string)};
}

bool wire_equals(struct wire_bytes bytes, const char *string) {
    return bytes.size == strlen(string) &&
           (bytes.size == 0 || memcmp(bytes.data, string, bytes.size) == 0);
}

char *wire_copy_text(struct wire_bytes bytes) {
    return strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);
}

static bool is_repeated(const pb_field_t *field) {
    return PB_HTYPE(field->type) == PB_HTYPE_REPEATED;
}

static bool is_number(const pb_field_t *field) {
    return PB_LTYPE(field->type) <= PB_LTYPE_LAST_PACKABLE;
}

// The state of a stream over a buffer is its position.
static bool take_bytes(pb_istream_t *input, size_t size, struct wire_bytes *bytes) {
    *bytes = (struct wire_bytes){input->state, size};
    return pb_read(input, NULL, size);
}

static bool take_delimited(pb_istream_t *input, struct wire_bytes *bytes) {
    uint32_t size;
    return pb_decode_varint32(input, &size) && take_bytes(input, size, bytes);
}

static bool decode_field(pb_istream_t *input, const pb_field_t *field) {
    struct wire_bytes bytes;
    if (!take_bytes(input, input->bytes_left, &bytes))
        return false;
    if (!is_repeated(field)) {
        *(struct wire_bytes *)field->pData = bytes;
        return true;
    }
    struct wire_list *list = field->pData;
    if (is_number(field)) {
        for (size_t i = 0; i < bytes.size; i++)
            list->count += bytes.data[i] < 0x80;
        list->first = bytes;
        return true;
    }
    if (list->count++ == 0)
        list->first = bytes;
    list->end = bytes.data + bytes.size;
    list->tag = field->tag;
    return true;
}

static bool encode_item(pb_ostream_t *output, const pb_field_t *field, const void *item) {
    if (!pb_encode_tag_for_field(output, field))
        return false;
    if (PB_LTYPE_IS_SUBMSG(field->type))
        return pb_encode_submessage(output, field->submsg_desc, item);
    const struct wire_bytes *bytes = item;
    return pb_encode_string(output, bytes->data, bytes->size);
}

static bool encode_varints(pb_ostream_t *output, const struct wire_list *list) {
    const uint32_t *numbers = list->items;
    for (size_t i = 0; i < list->count; i++)
        if (!pb_encode_varint(output, numbers[i]))
            return false;
    return true;
}

static bool encode_numbers(pb_ostream_t *output, uint32_t tag, const struct wire_list *list) {
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    return encode_varints(&sizing, list) && pb_encode_tag(output, PB_WT_STRING, tag) &&
           pb_encode_varint(output, sizing.bytes_written) && encode_varints(output, list);
}

static bool encode_field(pb_ostream_t *output, const pb_field_t *field) {
    if (!is_repeated(field)) {
        const struct wire_bytes *bytes = field->pData;
        return !bytes->data || encode_item(output, field, bytes);
    }
    const struct wire_list *list = field->pData;
    if (is_number(field))
        return list->count == 0 || encode_numbers(output, field->tag, list);
    for (size_t i = 0; i < list->count; i++)
        if (!encode_item(output, field, (const char *)list->items + i * list->item_size))
            return false;
    return true;
}

bool wire_field_callback(pb_istream_t *input, pb_ostream_t *output, const pb_field_t *field) {
    return input ? decode_field(input, field) : encode_field(output, field);
}

static bool well_formed(struct wire_bytes bytes, const pb_msgdesc_t *fields);

// Protobuf would merge a message or a packed list that comes twice, which would scatter a list's
// elements. No encoder writes that, so `seen` records their tags to refuse it.
static bool field_well_formed(pb_istream_t *input, const pb_field_t *field, pb_wire_type_t type,
                              uint64_t *seen) {
    bool is_double = PB_LTYPE(field->type) == PB_LTYPE_FIXED64;
    if (is_number(field) && !is_repeated(field))
        return type == (is_double ? PB_WT_64BIT : PB_WT_VARINT) && pb_skip_field(input, type);
    struct wire_bytes bytes;
    if (type != PB_WT_STRING || !take_delimited(input, &bytes))
        return false;
    bool is_message = PB_LTYPE_IS_SUBMSG(field->type);
    if (is_number(field) || (is_message && !is_repeated(field))) {
        if (field->tag > MAX_FIELD_TAG || (*seen >> field->tag & 1))
            return false;
        *seen |= UINT64_C(1) << field->tag;
    }
    return !is_message || well_formed(bytes, field->submsg_desc);
}

// nanopb doesn't tell a callback the wire type, and hands it numbers in a buffer on its own stack,
// so types are checked beforehand. No message contains itself, which bounds the recursion.
static bool well_formed(struct wire_bytes bytes, const pb_msgdesc_t *fields) {
    pb_istream_t input = pb_istream_from_buffer(bytes.data, bytes.size);
    pb_field_t field;
    bool has_fields = pb_field_iter_begin(&field, fields, NULL);
    uint64_t seen = 0;
    while (input.bytes_left > 0) {
        pb_wire_type_t type;
        uint32_t tag;
        bool ended;
        if (!pb_decode_tag(&input, &type, &tag, &ended) || tag == 0)
            return false;
        bool known = has_fields && pb_field_iter_find(&field, tag);
        if (!(known ? field_well_formed(&input, &field, type, &seen) : pb_skip_field(&input, type)))
            return false;
    }
    return true;
}

bool wire_decode_sized(struct wire_bytes bytes, const pb_msgdesc_t *fields, void *message,
                       size_t size) {
    memset(message, 0, size); // nanopb leaves callback fields as it finds them
    pb_istream_t input = pb_istream_from_buffer(bytes.data, bytes.size);
    return well_formed(bytes, fields) && pb_decode(&input, fields, message);
}

bool wire_next(struct wire_list *list, struct wire_bytes *element) {
    if (list->count == 0)
        return false;
    *element = list->first;
    list->count--;
    const uint8_t *rest = element->data + element->size;
    pb_istream_t input = pb_istream_from_buffer(rest, (size_t)(list->end - rest));
    pb_wire_type_t type;
    uint32_t tag;
    bool ended;
    while (pb_decode_tag(&input, &type, &tag, &ended)) {
        if (tag == list->tag)
            return take_delimited(&input, &list->first);
        pb_skip_field(&input, type);
    }
    return true;
}

bool wire_next_number(struct wire_list *list, uint32_t *number) {
    pb_istream_t input = pb_istream_from_buffer(list->first.data, list->first.size);
    if (list->count == 0 || !pb_decode_varint32(&input, number))
        return false;
    list->count--;
    list->first = (struct wire_bytes){input.state, input.bytes_left};
    return true;
}
