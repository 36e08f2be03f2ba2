// What gRPC adds to HTTP/2, without I/O: message framing, status codes and two header encodings.
// Any thread may call; a reader belongs to one thread at a time.
#ifndef KILN_PROTO_GRPC_H
#define KILN_PROTO_GRPC_H

#include "proto/wire.h"

enum {
    GRPC_PREFIX_SIZE = 5,            // a compressed flag and a 32-bit length
    GRPC_MAX_MESSAGE_SIZE = 4 << 20, // the most that stock clients, and we, accept
    GRPC_CHUNK_SIZE = 1 << 20,       // the most file data that we put in one message
    GRPC_STREAM_WINDOW = 8 << 20,
    GRPC_CONNECTION_WINDOW = 16 << 20,
    GRPC_TIMEOUT_SIZE = 10, // eight digits, a unit and a terminator
};

enum grpc_status {
    GRPC_OK,
    GRPC_CANCELLED,
    GRPC_UNKNOWN,
    GRPC_INVALID_ARGUMENT,
    GRPC_DEADLINE_EXCEEDED,
    GRPC_NOT_FOUND,
    GRPC_ALREADY_EXISTS,
    GRPC_PERMISSION_DENIED,
    GRPC_RESOURCE_EXHAUSTED,
    GRPC_FAILED_PRECONDITION,
    GRPC_ABORTED,
    GRPC_OUT_OF_RANGE,
    GRPC_UNIMPLEMENTED,
    GRPC_INTERNAL,
    GRPC_UNAVAILABLE,
    GRPC_DATA_LOSS,
    GRPC_UNAUTHENTICATED,
};

// Such as "INVALID_ARGUMENT".
const char *grpc_status_name(enum grpc_status status);
// Reads a grpc-status header. Anything but a known code is GRPC_UNKNOWN.
enum grpc_status grpc_status_parse(struct wire_bytes value);

// Returns the prefix and the encoded message in memory that the caller frees, or NULL when memory
// has run out or the message is too large.
uint8_t *grpc_frame(const pb_msgdesc_t *fields, const void *message, size_t *size);

// Reassembles messages from a stream's data. Start it zeroed.
struct grpc_reader {
    uint8_t prefix[GRPC_PREFIX_SIZE];
    size_t prefix_filled;
    uint8_t *body;
    size_t body_filled, body_capacity;
};

enum grpc_read_result {
    GRPC_READ_MORE, // the input is used up
    GRPC_READ_MESSAGE,
    GRPC_READ_COMPRESSED, // this and the rest are errors, which end the stream
    GRPC_READ_TOO_LARGE,
    GRPC_READ_NO_MEMORY,
};

// Consumes `*input` up to the end of one message; call it until it returns something else. The
// message points into the input or the reader, and is valid until the next call.
enum grpc_read_result grpc_read(struct grpc_reader *reader, struct wire_bytes *input,
                                struct wire_bytes *message);
// Whether the stream may end here, between messages.
bool grpc_reader_is_idle(const struct grpc_reader *reader);
void grpc_reader_free(struct grpc_reader *reader);

// The percent-encoding of grpc-message. Both write a terminator, cut what doesn't fit in `capacity`
// (at least 1) and return the length. Encoding cuts between UTF-8 characters.
size_t grpc_message_encode(const char *text, char *encoded, size_t capacity);
size_t grpc_message_decode(struct wire_bytes encoded, char *text, size_t capacity);

// The grpc-timeout header. Both round up.
void grpc_timeout_format(uint64_t milliseconds, char text[GRPC_TIMEOUT_SIZE]);
bool grpc_timeout_parse(struct wire_bytes text, uint64_t *milliseconds);

#endif
