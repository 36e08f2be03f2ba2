// Reads a stream's data as the daemon and the client do: frames, their messages, and header values.
//
// The first byte is the size of the pieces that the rest arrives in.
#include "proto/grpc.h"
#include "proto/address.h"
#include "server/jobs/inputs.h"
#include "tests/fuzz/parsers/target.h"

struct stream {
    struct digester messages;
    struct inputs inputs;
    bool has_started, has_failed;
};

static void read_request(struct stream *stream, struct wire_bytes message) {
    kiln_v1_CompileRequest request;
    struct failure failure = {0};
    if (stream->has_failed || !wire_decode(message, kiln_v1_CompileRequest_fields, &request))
        return;
    if (request.which_kind == kiln_v1_CompileRequest_start_tag && !stream->has_started) {
        stream->has_started = true;
        stream->has_failed = !inputs_parse(&stream->inputs, &request.kind.start, 1 << 20, &failure);
        for (struct wire_bytes held; wire_next(&request.kind.start.held_digests, &held);)
            digester_add(&stream->messages, held.data, held.size);
    } else if (request.which_kind == kiln_v1_CompileRequest_chunk_tag && stream->has_started) {
        stream->has_failed = !inputs_add_chunk(&stream->inputs, &request.kind.chunk, &failure);
    }
}

static void read_response(struct stream *stream, struct wire_bytes message) {
    kiln_v1_CompileResponse response;
    kiln_v1_File file;
    struct wire_bytes element;
    if (!wire_decode(message, kiln_v1_CompileResponse_fields, &response))
        return;
    if (response.which_kind == kiln_v1_CompileResponse_upload_tag)
        for (uint32_t number; wire_next_number(&response.kind.upload.files, &number);)
            digester_add_number(&stream->messages, number);
    while (response.which_kind == kiln_v1_CompileResponse_artifact_tag &&
           wire_next(&response.kind.artifact.files, &element))
        if (wire_decode(element, kiln_v1_File_fields, &file) && file.name.size > 0)
            digester_add(&stream->messages, file.name.data, file.name.size);
}

static enum grpc_read_result read_piece(struct stream *stream, struct grpc_reader *reader,
                                        struct wire_bytes piece) {
    enum grpc_read_result result;
    for (struct wire_bytes message;
         (result = grpc_read(reader, &piece, &message)) == GRPC_READ_MESSAGE;) {
        digester_add_number(&stream->messages, message.size);
        read_request(stream, message);
        read_response(stream, message);
    }
    return result;
}

// Gives a digest of all that was read, and returns whether the stream was whole.
static bool read_stream(const uint8_t *bytes, size_t size, size_t piece_size,
                        struct digest *digest) {
    struct stream stream = {0};
    struct grpc_reader reader = {0};
    digester_start(&stream.messages);
    enum grpc_read_result result = GRPC_READ_MORE;
    for (size_t at = 0; at < size && result == GRPC_READ_MORE; at += piece_size) {
        size_t length = size - at < piece_size ? size - at : piece_size;
        uint8_t *piece = exact_copy(bytes + at, length);
        result = read_piece(&stream, &reader, (struct wire_bytes){piece, length});
        free(piece);
    }
    digester_add_number(&stream.messages, result);
    if (stream.has_started && !stream.has_failed)
        digester_add_number(&stream.messages, inputs_verify(&stream.inputs, &(struct failure){0}));
    bool is_whole = grpc_reader_is_idle(&reader) && !stream.has_failed;
    inputs_free(&stream.inputs);
    grpc_reader_free(&reader);
    *digest = digester_finish(&stream.messages);
    return is_whole;
}

static void read_header_values(struct wire_bytes value) {
    char text[64], encoded[3 * sizeof text], again[sizeof text];
    uint64_t milliseconds;
    grpc_status_parse(value);
    grpc_timeout_parse(value, &milliseconds);
    grpc_message_decode(value, text, sizeof text);
    address_parse(text, &(struct address){0});
    size_t length = grpc_message_encode(text, encoded, sizeof encoded);
    grpc_message_decode((struct wire_bytes){(const uint8_t *)encoded, length}, again, sizeof again);
    require(strcmp(text, again) == 0, "a message changes when it is encoded and decoded");
}

bool fuzz_input(const uint8_t *bytes, size_t size) {
    if (size == 0)
        return false;
    read_header_values((struct wire_bytes){bytes + 1, size - 1});
    struct digest whole, pieces;
    bool is_framed = read_stream(bytes + 1, size - 1, size, &whole);
    read_stream(bytes + 1, size - 1, 1 + (size_t)bytes[0], &pieces);
    require(digest_equal(&whole, &pieces), "the messages depend on how the bytes arrive");
    return is_framed;
}
