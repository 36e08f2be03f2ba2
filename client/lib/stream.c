// Maps one gRPC call onto nghttp2's callbacks.
#include "client/lib/stream.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "proto/quantity.h"

#include <inttypes.h>
#include <stdlib.h>

// How much sooner than this side a daemon may see a deadline pass.
enum { DEADLINE_SLACK_MILLISECONDS = 1000 };

bool stream_send(struct stream *stream, const pb_msgdesc_t *fields, const void *message) {
    size_t size = 0;
    uint8_t *framed = grpc_frame(fields, message, &size);
    if (!framed)
        return fail(stream->error, KILN_FAILED,
                    "the request's options and file names pass %d MiB, or memory has run out",
                    GRPC_MAX_MESSAGE_SIZE >> 20);
    free(stream->outgoing);
    stream->outgoing = framed;
    stream->outgoing_size = size;
    stream->outgoing_sent = 0;
    return true;
}

void stream_finish(struct stream *stream) {
    stream->finished = true;
}

bool stream_reject(struct stream *stream, const char *fault) {
    return fail(stream->error, KILN_FAILED, "the daemon sent %s", fault);
}

static int abandon(struct stream *stream) {
    stream->failed = true;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static ssize_t on_room_to_send(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                               uint32_t *flags, nghttp2_data_source *source, void *user) {
    (void)source, (void)user;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream || stream->ended)
        return NGHTTP2_ERR_DEFERRED;
    if (stream->outgoing_sent == stream->outgoing_size && !stream->finished &&
        !stream->handler.produce(stream->handler.user))
        return abandon(stream);
    size_t left = stream->outgoing_size - stream->outgoing_sent, size = left < room ? left : room;
    if (stream->finished && size == left)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    else if (size == 0)
        return NGHTTP2_ERR_DEFERRED;
    if (size > 0)
        memcpy(buffer, stream->outgoing + stream->outgoing_sent, size);
    stream->outgoing_sent += size;
    return (ssize_t)size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
    (void)flags, (void)user;
    static const char grpc_type[] = "application/grpc";
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct wire_bytes key = {name, name_size}, text = {value, value_size};
    if (!stream)
        return 0;
    if (wire_equals(key, ":status")) {
        quantity_parse_count((const char *)value, &stream->http_status);
    } else if (wire_equals(key, "content-type")) {
        stream->is_grpc = strncmp((const char *)value, grpc_type, sizeof grpc_type - 1) == 0;
    } else if (wire_equals(key, "grpc-status")) {
        stream->status = grpc_status_parse(text);
        stream->has_status = true;
    } else if (wire_equals(key, "grpc-message")) {
        grpc_message_decode(text, stream->message, sizeof stream->message);
    } else if (wire_equals(key, "grpc-retry-pushback-ms")) {
        quantity_parse_count((const char *)value, &stream->retry_milliseconds);
    }
    return 0;
}

static bool consume_messages(struct stream *stream, struct wire_bytes input) {
    struct wire_bytes message;
    enum grpc_read_result result;
    while ((result = grpc_read(&stream->reader, &input, &message)) == GRPC_READ_MESSAGE) {
        stream->answered = true;
        if (!stream->handler.consume(stream->handler.user, message))
            return false;
    }
    if (result == GRPC_READ_NO_MEMORY)
        return fail_memory(stream->error);
    return result == GRPC_READ_MORE || stream_reject(stream, "a compressed or oversized message");
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user) {
    (void)flags, (void)user;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream || !stream->is_grpc)
        return 0;
    if (!consume_messages(stream, (struct wire_bytes){data, size}))
        return abandon(stream);
    nghttp2_session_resume_data(session, id); // fails, harmlessly, unless sending was deferred
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *user) {
    (void)code, (void)user;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream->ended = true;
    return 0;
}

// The peer's last frame ends the call, even if our side of the stream is still open.
static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    bool carries_end = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    if (carries_end && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return on_close(session, frame->hd.stream_id, NGHTTP2_NO_ERROR, user);
    return 0;
}

void stream_set_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

bool stream_submit(struct stream *stream, nghttp2_session *session,
                   const struct stream_headers *given) {
    char timeout_text[GRPC_TIMEOUT_SIZE];
    grpc_timeout_format(given->timeout, timeout_text);
    nghttp2_nv headers[10] = {
        header(":method", "POST"),
        header(":scheme", given->scheme),
        header(":path", stream->handler.path),
        header(":authority", given->authority),
        header("content-type", "application/grpc"),
        header("te", "trailers"),
        header("user-agent", "libkiln/" KILN_VERSION),
    };
    size_t count = 7;
    if (given->timeout)
        headers[count++] = header("grpc-timeout", timeout_text);
    if (given->authorization)
        headers[count++] = header("authorization", given->authorization);
    if (stream->handler.route)
        headers[count++] = header("kiln-route", stream->handler.route);
    stream->deadline = given->timeout ? clock_milliseconds() + given->timeout : 0;
    nghttp2_data_provider provider = {.read_callback = on_room_to_send};
    stream->id = nghttp2_submit_request(session, NULL, headers, count, &provider, stream);
    return stream->id > 0 || fail(stream->error, KILN_FAILED, "cannot start a call: %s",
                                  nghttp2_strerror(stream->id));
}

static enum kiln_status status_from_grpc(enum grpc_status status) {
    switch (status) {
    case GRPC_INVALID_ARGUMENT:
    case GRPC_NOT_FOUND:
    case GRPC_FAILED_PRECONDITION:
    case GRPC_OUT_OF_RANGE:
    case GRPC_PERMISSION_DENIED:
    case GRPC_UNAUTHENTICATED: return KILN_REFUSED;
    case GRPC_UNAVAILABLE:
    case GRPC_RESOURCE_EXHAUSTED:
    case GRPC_ABORTED:
    case GRPC_CANCELLED:
    case GRPC_DEADLINE_EXCEEDED:
    case GRPC_UNIMPLEMENTED: return KILN_UNAVAILABLE;
    default: return KILN_FAILED;
    }
}

// gRPC reads these four as UNAVAILABLE.
static bool has_gateway_status(const struct stream *stream) {
    return stream->http_status == 429 || (stream->http_status >= 502 && stream->http_status <= 504);
}

static bool explain_missing_status(const struct stream *stream, const char *peer) {
    struct kiln_error *error = stream->error;
    if (has_gateway_status(stream))
        return fail(error, KILN_UNAVAILABLE,
                    "the proxy at '%s' got no answer from a daemon (HTTP %" PRIu64 ")", peer,
                    stream->http_status);
    if (stream->is_grpc || (stream->ended && !stream->http_status))
        return fail(error, KILN_UNAVAILABLE, "the daemon at '%s' hung up in the middle of the call",
                    peer);
    if (stream->http_status)
        return fail(error, KILN_UNAVAILABLE,
                    "'%s' answered with HTTP %" PRIu64
                    ", not gRPC; is a kiln daemon running there?",
                    peer, stream->http_status);
    return fail(error, KILN_UNAVAILABLE,
                "'%s' gave no gRPC answer; is a kiln daemon running there?\n"
                "  the address of one that serves TLS is grpcs://HOST:PORT",
                peer);
}

// Otherwise a limit of the daemon's or a proxy's has passed, such as stall-timeout.
static bool has_met_own_deadline(const struct stream *stream) {
    return stream->status == GRPC_DEADLINE_EXCEEDED && stream->deadline &&
           stream->deadline <= clock_milliseconds() + DEADLINE_SLACK_MILLISECONDS;
}

bool stream_check_outcome(const struct stream *stream, const char *peer) {
    struct kiln_error *error = stream->error;
    if (!stream->has_status)
        return explain_missing_status(stream, peer);
    if (stream->status == GRPC_OK)
        return grpc_reader_is_idle(&stream->reader) ||
               fail(error, KILN_FAILED, "the daemon sent half a message");
    enum kiln_status status = status_from_grpc(stream->status);
    if (stream->status == GRPC_UNIMPLEMENTED)
        return fail(error, status, "the server at '%s' doesn't offer %s", peer,
                    stream->handler.path);
    if (has_met_own_deadline(stream))
        return fail(error, KILN_TIMED_OUT, "timed out");
    if (stream->message[0] == '\0')
        return fail(error, status, "the daemon answered %s", grpc_status_name(stream->status));
    return fail(error, status, "%s", stream->message);
}

enum setback stream_setback(const struct stream *stream) {
    if (stream->error->status != KILN_UNAVAILABLE)
        return SETBACK_FINAL;
    if (stream->retry_milliseconds)
        return SETBACK_BUSY;
    bool is_lost =
        stream->has_status
            ? stream->status == GRPC_UNAVAILABLE || stream->status == GRPC_DEADLINE_EXCEEDED
            : stream->is_grpc || !stream->http_status || has_gateway_status(stream);
    return !is_lost ? SETBACK_FINAL : stream->answered ? SETBACK_BROKEN : SETBACK_TURNED_AWAY;
}

void stream_release(struct stream *stream, nghttp2_session *session) {
    if (stream->id > 0 && nghttp2_session_get_stream_user_data(session, stream->id)) {
        nghttp2_session_set_stream_user_data(session, stream->id, NULL);
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_CANCEL);
    }
    free(stream->outgoing);
    stream->outgoing = NULL;
    grpc_reader_free(&stream->reader);
}
