// Turns nghttp2's events into those of calls.
#include "server/rpc/session.h"

#include "server/rpc/admission.h"

enum { MAX_FRAME_SIZE = 256 << 10 }; // that we accept

static struct call *call_of(nghttp2_session *session, int32_t stream) {
    return nghttp2_session_get_stream_user_data(session, stream);
}

static bool opens_stream(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    if (!opens_stream(frame))
        return 0;
    struct call *call = call_create(user, frame->hd.stream_id);
    if (!call)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, call);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
    (void)flags, (void)user;
    struct call *call = call_of(session, frame->hd.stream_id);
    if (call && opens_stream(frame))
        admission_add_header(call, (struct wire_bytes){name, name_size},
                             (struct wire_bytes){value, value_size});
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *user) {
    (void)flags, (void)user;
    struct call *call = call_of(session, stream);
    if (call)
        call_add_data(call, (struct wire_bytes){data, size});
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    struct connection *connection = user;
    struct call *call = call_of(session, frame->hd.stream_id);
    connection->is_greeted = true;
    if (call && opens_stream(frame))
        admission_decide(call);
    if (call && ends_stream(frame))
        call_end_input(call);
    if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
        connection->phase == CONNECTION_WARNED)
        connection_say_last_goodbye(connection);
    return 0;
}

// The PING waits until now because nghttp2 would send it ahead of the GOAWAY.
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    const struct connection *connection = user;
    if (frame->hd.type == NGHTTP2_GOAWAY && connection->phase == CONNECTION_WARNED)
        return nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL);
    struct call *call = ends_stream(frame) ? call_of(session, frame->hd.stream_id) : NULL;
    if (call)
        call_end_output(call);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *user) {
    (void)code, (void)user;
    struct call *call = call_of(session, stream);
    if (call)
        call_destroy(call);
    return 0;
}

static bool create_session(struct connection *connection) {
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session *session;
    nghttp2_option *option = NULL;
    if (nghttp2_option_new(&option) == 0) {
        nghttp2_option_set_no_closed_streams(option, 1); // they are kept only for priorities
        if (nghttp2_session_server_new2(&session, callbacks, connection, option) == 0)
            connection->session = session;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return connection->session != NULL;
}

// With the default windows of 64 KiB, 10 MB took 2.7 s at a round trip of 10 ms.
static bool send_settings(struct connection *connection) {
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
         (uint32_t)connection->server->settings.max_streams},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEADER_LIST_SIZE},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_SIZE},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, GRPC_STREAM_WINDOW},
    };
    connection_wake(connection);
    return nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings,
                                   sizeof settings / sizeof *settings) == 0 &&
           nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                 GRPC_CONNECTION_WINDOW) == 0;
}

bool session_open(struct connection *connection) {
    return create_session(connection) && send_settings(connection);
}
