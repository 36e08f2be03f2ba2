// Typed access to protobuf fields.
#include "server/compiler/import/message.h"

#include "server/compiler/base/text.h"

static _Noreturn void refuse_damage(const struct message *message) {
    refuse(message->context, "the file is damaged, or isn't ONNX: a %s in it is malformed",
           message->type);
}

struct message message_open(struct context *context, const char *type, const uint8_t *bytes,
                            size_t size) {
    return (struct message){.context = context, .type = type, .reader = wire_open(bytes, size)};
}

bool message_next(struct message *message) {
    bool found = wire_next_field(&message->reader, &message->field);
    if (message->reader.malformed)
        refuse_damage(message);
    return found;
}

bool message_find(struct message *message, uint32_t number) {
    while (message_next(message))
        if (message->field.number == number)
            return true;
    return false;
}

static const struct wire_field *field_of_type(const struct message *message, enum wire_type type) {
    if (message->field.type != type)
        refuse_damage(message);
    return &message->field;
}

struct message field_message(const struct message *message, const char *type) {
    const struct wire_field *field = field_of_type(message, WIRE_BYTES);
    return message_open(message->context, type, field->bytes, field->size);
}

int64_t field_integer(const struct message *message) {
    return (int64_t)field_of_type(message, WIRE_VARINT)->value;
}

const char *field_string(const struct message *message) {
    const struct wire_field *field = field_of_type(message, WIRE_BYTES);
    const char *string = string_from_bytes(message->context, field->bytes, field->size);
    if (strlen(string) != field->size)
        refuse(message->context, "a string in a %s has a null character, after '%s'", message->type,
               printable(message->context, string));
    return string;
}

struct wire_reader field_numbers(const struct message *message, enum wire_type type) {
    if (message->field.type != WIRE_BYTES)
        field_of_type(message, type);
    return wire_open_values(&message->field, type);
}

bool field_next_number(const struct message *message, struct wire_reader *numbers,
                       enum wire_type type, uint64_t *number) {
    bool found = wire_next_value(numbers, type, number);
    if (numbers->malformed)
        refuse_damage(message);
    return found;
}

void field_add_integers(const struct message *message, struct integers *integers) {
    struct wire_reader numbers = field_numbers(message, WIRE_VARINT);
    for (uint64_t number; field_next_number(message, &numbers, WIRE_VARINT, &number);)
        push(message->context, integers, (int64_t)number);
}

const char *string_field(struct message message, uint32_t number) {
    const char *string = "";
    while (message_find(&message, number))
        string = field_string(&message);
    return string;
}

const char *domain_field(struct message message, uint32_t number) {
    const char *domain = string_field(message, number);
    return string_equal(domain, "ai.onnx") ? "" : domain;
}

const struct table *read_opsets(struct message owner, uint32_t number) {
    struct table *opsets = table_new(owner.context);
    while (message_find(&owner, number)) {
        struct message opset = field_message(&owner, "OperatorSetIdProto");
        const char *domain = domain_field(opset, OPSET_DOMAIN);
        int64_t *version = NEW(owner.context, int64_t);
        while (message_find(&opset, OPSET_VERSION))
            *version = field_integer(&opset);
        *table_slot(opsets, domain, strlen(domain)) = version;
    }
    return opsets;
}

const char *find_metadata(struct message owner, uint32_t number, const char *key) {
    while (message_find(&owner, number)) {
        struct message entry = field_message(&owner, "StringStringEntryProto");
        if (string_equal(string_field(entry, ENTRY_KEY), key))
            return string_field(entry, ENTRY_VALUE);
    }
    return NULL;
}

const char *find_place(struct message owner, uint32_t metadata, const char *fallback) {
    const char *mark = find_metadata(owner, metadata, KEY_SOURCE);
    const char *place = mark ? mark : string_field(owner, FIELD_PLACE);
    return *place ? printable(owner.context, place) : fallback;
}
