// gRPC's message framing, status codes and header encodings.
#include "proto/grpc.h"

#include <pb_encode.h>
#include <stdio.h>
#include <stdlib.h>

const char *grpc_status_name(enum grpc_status status) {
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return names[(unsigned)status <= GRPC_UNAUTHENTICATED ? status : GRPC_UNKNOWN];
}

// Reads one to eight decimal digits.
static bool parse_digits(const uint8_t *digits, size_t count, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 8 || digits[i] < '0' || digits[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(digits[i] - '0');
    }
    return count > 0;
}

enum grpc_status grpc_status_parse(struct wire_bytes value) {
    uint64_t code;
    if (!parse_digits(value.data, value.size, &code) || code > GRPC_UNAUTHENTICATED)
        return GRPC_UNKNOWN;
    return (enum grpc_status)code;
}

uint8_t *grpc_frame(const pb_msgdesc_t *fields, const void *message, size_t *size) {
    size_t length;
    if (!pb_get_encoded_size(&length, fields, message) || length > GRPC_MAX_MESSAGE_SIZE)
        return NULL;
    uint8_t *frame = malloc(GRPC_PREFIX_SIZE + length);
    if (!frame)
        return NULL;
    frame[0] = 0;
    for (size_t i = 1; i < GRPC_PREFIX_SIZE; i++)
        frame[i] = (uint8_t)(length >> (8 * (GRPC_PREFIX_SIZE - 1 - i)));
    pb_ostream_t output = pb_ostream_from_buffer(frame + GRPC_PREFIX_SIZE, length);
    if (!pb_encode(&output, fields, message)) {
        free(frame);
        return NULL;
    }
    *size = GRPC_PREFIX_SIZE + length;
    return frame;
}

// Moves input into `buffer` until it holds `wanted` bytes, and returns whether it does.
static bool fill(uint8_t *buffer, size_t *filled, size_t wanted, struct wire_bytes *input) {
    size_t size = wanted - *filled < input->size ? wanted - *filled : input->size;
    if (size > 0) {
        memcpy(buffer + *filled, input->data, size);
        *filled += size;
        *input = (struct wire_bytes){input->data + size, input->size - size};
    }
    return *filled == wanted;
}

static bool reserve_body(struct grpc_reader *reader, size_t length) {
    if (length <= reader->body_capacity)
        return true;
    free(reader->body);
    reader->body = malloc(length);
    reader->body_capacity = reader->body ? length : 0;
    return reader->body != NULL;
}

enum grpc_read_result grpc_read(struct grpc_reader *reader, struct wire_bytes *input,
                                struct wire_bytes *message) {
    if (!fill(reader->prefix, &reader->prefix_filled, GRPC_PREFIX_SIZE, input))
        return GRPC_READ_MORE;
    size_t length = 0;
    for (size_t i = 1; i < GRPC_PREFIX_SIZE; i++)
        length = length << 8 | reader->prefix[i];
    if (reader->prefix[0] != 0)
        return GRPC_READ_COMPRESSED;
    if (length > GRPC_MAX_MESSAGE_SIZE)
        return GRPC_READ_TOO_LARGE;

    if (reader->body_filled == 0 && input->size >= length) {
        *message = (struct wire_bytes){input->data, length};
        *input = (struct wire_bytes){input->data + length, input->size - length};
    } else {
        if (!reserve_body(reader, length))
            return GRPC_READ_NO_MEMORY;
        if (!fill(reader->body, &reader->body_filled, length, input))
            return GRPC_READ_MORE;
        *message = (struct wire_bytes){reader->body, length};
    }
    reader->prefix_filled = reader->body_filled = 0;
    return GRPC_READ_MESSAGE;
}

bool grpc_reader_is_idle(const struct grpc_reader *reader) {
    return reader->prefix_filled == 0;
}

void grpc_reader_free(struct grpc_reader *reader) {
    free(reader->body);
    *reader = (struct grpc_reader){0};
}

size_t grpc_message_encode(const char *text, char *encoded, size_t capacity) {
    size_t length = 0, character_start = 0;
    for (const char *next = text; *next; next++) {
        uint8_t byte = (uint8_t)*next;
        if ((byte & 0xc0) != 0x80)
            character_start = length;
        // HTTP/2 forbids a space at either end of a value, and any byte may turn out the last.
        bool plain = byte > ' ' && byte <= '~' && byte != '%';
        plain = plain || (byte == ' ' && length > 0 && next[1] && length + 13 < capacity);
        if (length + (plain ? 1 : 3) >= capacity) {
            length = character_start;
            break;
        }
        length += (size_t)snprintf(encoded + length, 4, plain ? "%c" : "%%%02X", byte);
    }
    encoded[length] = '\0';
    return length;
}

static int hex_value(uint8_t digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

// The protocol asks that a broken escape be passed on, never refused.
size_t grpc_message_decode(struct wire_bytes encoded, char *text, size_t capacity) {
    size_t length = 0;
    for (size_t i = 0; i < encoded.size && length + 1 < capacity; i++) {
        const uint8_t *next = encoded.data + i;
        if (*next == '%' && i + 2 < encoded.size && hex_value(next[1]) >= 0 &&
            hex_value(next[2]) >= 0) {
            text[length++] = (char)(hex_value(next[1]) * 16 + hex_value(next[2]));
            i += 2;
        } else {
            text[length++] = (char)*next;
        }
    }
    text[length] = '\0';
    return length;
}

static const struct timeout_unit {
    char letter;
    uint64_t milliseconds, per_millisecond;
} timeout_units[] = {
    {'m', 1, 1},       {'S', 1000, 1}, {'M', 60000, 1},
    {'H', 3600000, 1}, {'u', 1, 1000}, {'n', 1, 1000000},
};

static uint64_t divide_up(uint64_t number, uint64_t divisor) {
    return number / divisor + (number % divisor != 0);
}

void grpc_timeout_format(uint64_t milliseconds, char text[GRPC_TIMEOUT_SIZE]) {
    const uint32_t most = 99999999;
    const struct timeout_unit *unit = timeout_units;
    while (unit->letter != 'H' && divide_up(milliseconds, unit->milliseconds) > most)
        unit++;
    uint64_t value = divide_up(milliseconds, unit->milliseconds);
    snprintf(text, GRPC_TIMEOUT_SIZE, "%u%c", value < most ? (uint32_t)value : most, unit->letter);
}

bool grpc_timeout_parse(struct wire_bytes text, uint64_t *milliseconds) {
    uint64_t value;
    if (text.size == 0 || !parse_digits(text.data, text.size - 1, &value))
        return false;
    for (size_t i = 0; i < sizeof timeout_units / sizeof *timeout_units; i++) {
        const struct timeout_unit *unit = &timeout_units[i];
        if (text.data[text.size - 1] == (uint8_t)unit->letter) {
            *milliseconds = divide_up(value * unit->milliseconds, unit->per_millisecond);
            return true;
        }
    }
    return false;
}
