// Drives nghttp2 over a libuv stream, and ends the connection without losing what was sent.
#include "server/rpc/connection.h"

#include "proto/address.h"
#include "server/rpc/call.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    WRITE_SIZE = 256 << 10,
    MAX_FRAME_SIZE = 256 << 10, // that we accept
    KEEPALIVE_SECONDS = 60,
    PING_WAIT_MILLISECONDS = 1000,
    LINGER_MILLISECONDS = 1000,
    STALL_MILLISECONDS = 30000,
};

void socket_init(union socket *socket, uv_loop_t *loop, uv_handle_type type, void *owner) {
    // Neither can fail: they make no system call.
    if (type == UV_TCP)
        uv_tcp_init(loop, &socket->tcp);
    else
        uv_pipe_init(loop, &socket->pipe, 0);
    socket->handle.data = owner;
}

static void mark_flushed(struct connection *connection) {
    if (connection->is_unflushed)
        TAILQ_REMOVE(&connection->server->unflushed, connection, unflushed_link);
    connection->is_unflushed = false;
}

void connection_wake(struct connection *connection) {
    if (connection->is_unflushed || connection->phase >= CONNECTION_LINGERING)
        return;
    connection->is_unflushed = true;
    TAILQ_INSERT_TAIL(&connection->server->unflushed, connection, unflushed_link);
}

// Closing.

static void end_session(struct connection *connection, enum connection_phase phase) {
    connection->phase = phase;
    mark_flushed(connection);
    nghttp2_session_del(connection->session);
    connection->session = NULL;
    while (!LIST_EMPTY(&connection->calls))
        call_destroy(LIST_FIRST(&connection->calls));
}

static void free_connection(uv_handle_t *handle) {
    free(handle->data);
}

void connection_close(struct connection *connection) {
    if (connection->phase == CONNECTION_CLOSED)
        return;
    end_session(connection, CONNECTION_CLOSED);
    LIST_REMOVE(connection, link);
    uv_close(&connection->socket.handle, free_connection);
}

// If the peer's last frames met a closed socket, the reset could wipe out what it has yet to read.
static void linger(struct connection *connection) {
    end_session(connection, CONNECTION_LINGERING);
    if (connection->is_witness ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, NULL) != 0)
        connection_close(connection);
}

static void say_last_goodbye(struct connection *connection) {
    connection->phase = CONNECTION_LEAVING;
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(connection->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    connection_wake(connection);
}

// RFC 9113, section 6.8: warn, let a round trip pass, and only then name the last stream.
void connection_drain(struct connection *connection) {
    if (connection->phase != CONNECTION_OPEN)
        return;
    connection->phase = CONNECTION_WARNED;
    connection->warning_time = uv_now(connection->server->loop);
    connection->was_in_use = !LIST_EMPTY(&connection->calls);
    for (struct call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        call_drain(call);
    nghttp2_submit_shutdown_notice(connection->session);
    connection_wake(connection);
}

void connection_make_witness(struct connection *connection) {
    struct server *server = connection->server;
    uv_os_fd_t descriptor;
    if (connection->is_witness || server->witness_count == SERVER_MAX_WITNESSES ||
        uv_fileno(&connection->socket.handle, &descriptor) != 0)
        return;
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    connection->is_witness = copy >= 0;
    if (copy >= 0)
        server->witnesses[server->witness_count++] = copy;
}

// A peer that had calls may need a while for the end of a download. An idle one may never look.
static uint64_t patience(const struct connection *connection) {
    bool is_done = connection->phase == CONNECTION_LINGERING && !connection->was_in_use;
    return is_done ? LINGER_MILLISECONDS : STALL_MILLISECONDS;
}

void connection_tick(struct connection *connection) {
    uint64_t now = uv_now(connection->server->loop);
    if (connection->phase == CONNECTION_LEAVING && service_is_busy(connection->server->service))
        connection->last_activity = now; // it may well be waiting for us
    bool is_ending = connection->phase > CONNECTION_WARNED;
    if (is_ending && now - connection->last_activity >= patience(connection))
        connection_close(connection);
    else if (connection->phase == CONNECTION_WARNED &&
             now - connection->warning_time >= PING_WAIT_MILLISECONDS)
        say_last_goodbye(connection);
}

// Writing.

static void on_written(uv_write_t *write, int status) {
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    free(connection->output);
    connection->output = NULL;
    connection->last_activity = uv_now(connection->server->loop);
    if (status == 0)
        connection_wake(connection);
    else
        connection_close(connection);
}

// Gathers frames for one write, and returns their size or a negative error. A frame of ours is at
// most 16 KiB, so the buffer has room for the one that crosses WRITE_SIZE.
static ssize_t gather_frames(struct connection *connection) {
    size_t filled = 0, capacity = 2 * (size_t)WRITE_SIZE;
    while (filled < WRITE_SIZE) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(connection->session, &frame);
        if (size <= 0)
            return size < 0 ? size : (ssize_t)filled;
        if (!connection->output)
            connection->output = malloc(capacity);
        if (!connection->output || (size_t)size > capacity - filled)
            return NGHTTP2_ERR_NOMEM;
        memcpy(connection->output + filled, frame, (size_t)size);
        filled += (size_t)size;
    }
    return (ssize_t)filled;
}

static bool write_frames(struct connection *connection) {
    ssize_t size = gather_frames(connection);
    if (size == 0)
        return true;
    uv_buf_t buffer = {.base = (char *)connection->output, .len = (size_t)size};
    if (size > 0 &&
        uv_write(&connection->write, &connection->socket.stream, &buffer, 1, on_written) == 0)
        return true;
    free(connection->output);
    connection->output = NULL;
    return false;
}

void connection_flush(struct connection *connection) {
    mark_flushed(connection);
    if (connection->output)
        return; // on_written comes back here
    if (!write_frames(connection))
        connection_close(connection);
    else if (!connection->output && !nghttp2_session_want_read(connection->session) &&
             !nghttp2_session_want_write(connection->session))
        linger(connection);
}

// Reading.

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    const struct connection *connection = handle->data;
    *buffer = uv_buf_init(connection->server->read_buffer, SERVER_READ_SIZE);
}

// nghttp2 answers most violations itself, with a GOAWAY. An error here is past that: a flood, or
// not HTTP/2 at all.
static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (size >= 0 && connection->session)
        size = nghttp2_session_mem_recv(connection->session, (uint8_t *)buffer->base, (size_t)size);
    if (size < 0) {
        connection_close(connection);
        return;
    }
    connection->last_activity = uv_now(connection->server->loop);
    connection_wake(connection);
}

// nghttp2's callbacks.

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
        call_add_header(call, (struct wire_bytes){name, name_size},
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
    if (call && opens_stream(frame))
        call_begin(call);
    if (call && ends_stream(frame))
        call_end_input(call);
    if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
        connection->phase == CONNECTION_WARNED)
        say_last_goodbye(connection);
    return 0;
}

// Both follow-ups wait until now because nghttp2 sends PING and RST_STREAM ahead of other frames.
// A reset that overtook the status would lose it.
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    const struct connection *connection = user;
    int32_t stream = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_GOAWAY && connection->phase == CONNECTION_WARNED)
        return nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL);
    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(session, stream) == 0)
        return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *user) {
    (void)code, (void)user;
    struct call *call = call_of(session, stream);
    if (call)
        call_destroy(call);
    return 0;
}

// Opening.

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
    if (nghttp2_session_server_new(&session, callbacks, connection) == 0)
        connection->session = session;
    nghttp2_session_callbacks_del(callbacks);
    return connection->session != NULL;
}

// With the default windows of 64 KiB, 10 MB took 2.7 s at a round trip of 10 ms.
static bool send_settings(struct connection *connection) {
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_CONCURRENT_STREAMS},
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

static bool peer_is_loopback(const uv_tcp_t *tcp) {
    struct sockaddr_storage peer;
    int size = sizeof peer;
    return uv_tcp_getpeername(tcp, (struct sockaddr *)&peer, &size) == 0 &&
           address_is_loopback(&peer);
}

static bool start(struct connection *connection, uv_stream_t *listener) {
    if (uv_accept(listener, &connection->socket.stream) != 0)
        return false;
    connection->is_local = listener->type != UV_TCP || peer_is_loopback(&connection->socket.tcp);
    if (listener->type == UV_TCP) {
        uv_tcp_nodelay(&connection->socket.tcp, true);
        uv_tcp_keepalive(&connection->socket.tcp, true, KEEPALIVE_SECONDS);
    }
    return create_session(connection) && send_settings(connection) &&
           uv_read_start(&connection->socket.stream, lend_buffer, on_read) == 0;
}

void connection_accept(struct server *server, uv_stream_t *listener) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        // libuv stops listening until this connection is accepted, so the server can't go on.
        server_drain(server, "out of memory");
        return;
    }
    connection->server = server;
    connection->last_activity = server->last_activity = uv_now(server->loop);
    socket_init(&connection->socket, server->loop, listener->type, connection);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    if (!start(connection, listener))
        connection_close(connection);
}
