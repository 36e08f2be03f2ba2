// Drives nghttp2 over a libuv stream, and ends the connection without losing what was sent.
#include "server/rpc/connection.h"

#include "proto/address.h"
#include "server/base/log.h"
#include "server/rpc/call.h"
#include "server/rpc/session.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    SURPLUS_MILLISECONDS = 5000,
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
    struct connection *connection = handle->data;
    SSL_free(connection->tls);
    free(connection);
}

void connection_close(struct connection *connection) {
    if (connection->phase == CONNECTION_CLOSED)
        return;
    end_session(connection, CONNECTION_CLOSED);
    LIST_REMOVE(connection, link);
    connection->server->surplus_count -= connection->is_surplus;
    connection->server->connection_count -= !connection->is_surplus;
    uv_close(&connection->socket.handle, free_connection);
}

// Sends an alert or a close_notify, if the socket takes it at once.
static void end_tls(struct connection *connection) {
    uint8_t *farewell;
    if (SSL_is_init_finished(connection->tls))
        SSL_shutdown(connection->tls);
    ssize_t size = tls_send(connection->tls, (struct wire_bytes){0}, &farewell);
    if (size > 0)
        uv_try_write(&connection->socket.stream, &(uv_buf_t){(char *)farewell, (size_t)size}, 1);
    free(farewell);
}

// If the peer's last frames met a closed socket, the reset could wipe out what it has yet to read.
static void linger(struct connection *connection) {
    end_session(connection, CONNECTION_LINGERING);
    if (connection->tls && !connection->is_witness)
        end_tls(connection);
    if (connection->is_witness ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, NULL) != 0)
        connection_close(connection);
}

void connection_say_last_goodbye(struct connection *connection) {
    connection->phase = CONNECTION_LEAVING;
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(connection->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    connection_wake(connection);
}

void connection_withdraw(struct connection *connection) {
    for (struct call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        call_drain(call);
}

static bool owes_an_answer(const struct connection *connection) {
    for (struct call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        if (!call->has_sent_status)
            return true;
    return false;
}

// RFC 9113, section 6.8: warn, let a round trip pass, and only then name the last stream.
void connection_drain(struct connection *connection) {
    if (connection->phase != CONNECTION_OPEN)
        return;
    connection->phase = CONNECTION_WARNED;
    connection->warning_time = uv_now(connection->server->loop);
    connection->was_in_use = owes_an_answer(connection);
    connection_withdraw(connection);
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

// Waiting.

static bool has_waited(const struct connection *connection, uint64_t since, uint64_t milliseconds) {
    return uv_now(connection->server->loop) - since >= milliseconds;
}

// A peer that had calls may need a while for the end of a download. An idle one may never look, and
// can't put off its end by talking.
static bool outstays_its_end(struct connection *connection) {
    if (connection->phase == CONNECTION_LEAVING && !LIST_EMPTY(&connection->calls) &&
        service_is_busy(connection->server->service))
        connection->last_activity = uv_now(connection->server->loop); // it may be waiting for us
    bool is_done = connection->phase == CONNECTION_LINGERING && !connection->was_in_use;
    return has_waited(connection, connection->last_activity,
                      is_done ? LINGER_MILLISECONDS : STALL_MILLISECONDS);
}

static bool has_stalled(const struct connection *connection) {
    uint64_t patience = 1000 * connection->server->settings.stall_timeout;
    return (!connection->is_greeted && has_waited(connection, connection->idle_time, patience)) ||
           (connection->output && has_waited(connection, connection->write_time, patience));
}

static bool is_idle(const struct connection *connection) {
    uint64_t patience = connection->is_surplus ? SURPLUS_MILLISECONDS
                                               : 1000 * connection->server->settings.idle_timeout;
    return LIST_EMPTY(&connection->calls) &&
           has_waited(connection, connection->idle_time, patience);
}

static void log_loss(const struct connection *connection, const char *cause) {
    log_event(LEVEL_INFO, "dropped a connection",
              LOG_FIELDS(LOG_TEXT("peer", connection->peer), LOG_TEXT("cause", cause)));
}

void connection_tick(struct connection *connection) {
    for (struct call *call = LIST_FIRST(&connection->calls); call; call = LIST_NEXT(call, link))
        call_tick(call);
    if (has_stalled(connection)) {
        log_loss(connection, "stall-timeout");
        connection_close(connection);
    } else if (connection->phase > CONNECTION_WARNED && outstays_its_end(connection)) {
        connection_close(connection);
    } else if (connection->phase == CONNECTION_WARNED &&
               has_waited(connection, connection->warning_time, PING_WAIT_MILLISECONDS)) {
        connection_say_last_goodbye(connection);
    } else if (is_idle(connection)) {
        connection_drain(connection);
    }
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
// most 16 KiB, so the buffer has room for the one that crosses SERVER_WRITE_SIZE.
static ssize_t gather_frames(struct connection *connection) {
    struct server *server = connection->server;
    size_t filled = 0;
    while (filled < SERVER_WRITE_SIZE) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(connection->session, &frame);
        if (size <= 0)
            return size < 0 ? size : (ssize_t)filled;
        if ((size_t)size > sizeof server->write_buffer - filled)
            return NGHTTP2_ERR_NOMEM;
        memcpy(server->write_buffer + filled, frame, (size_t)size);
        filled += (size_t)size;
    }
    connection_wake(connection); // there may be more
    return (ssize_t)filled;
}

static bool write_bytes(struct connection *connection, uint8_t *bytes, size_t size) {
    uv_stream_t *stream = &connection->socket.stream;
    connection->last_activity = connection->write_time = uv_now(connection->server->loop);
    int result = uv_try_write(stream, &(uv_buf_t){(char *)bytes, size}, 1);
    size_t written = result > 0 ? (size_t)result : 0;
    if (written == size || (result < 0 && result != UV_EAGAIN))
        return written == size;
    connection->output = malloc(size - written);
    if (!connection->output)
        return false;
    uv_buf_t rest = {memcpy(connection->output, bytes + written, size - written), size - written};
    if (uv_write(&connection->write, stream, &rest, 1, on_written) == 0)
        return true;
    free(connection->output);
    connection->output = NULL;
    return false;
}

// Under TLS frames wait for the handshake, whose own messages go out the same way.
static bool write_frames(struct connection *connection) {
    SSL *tls = connection->tls;
    uint8_t *frames = connection->server->write_buffer, *records = NULL;
    ssize_t size = !tls || SSL_is_init_finished(tls) ? gather_frames(connection) : 0;
    if (tls && size >= 0)
        size = tls_send(tls, (struct wire_bytes){frames, (size_t)size}, &records);
    bool written =
        size == 0 || (size > 0 && write_bytes(connection, tls ? records : frames, (size_t)size));
    free(records);
    return written;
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
static bool take_frames(void *user, struct wire_bytes frames) {
    const struct connection *connection = user;
    return nghttp2_session_mem_recv(connection->session, frames.data, frames.size) >= 0;
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (size == 0 || (size > 0 && !connection->session))
        return;
    struct wire_bytes input = {(uint8_t *)buffer->base, (size_t)size};
    const char *fault = NULL;
    connection->last_activity = uv_now(connection->server->loop);
    if (size > 0 &&
        (connection->tls ? tls_receive(connection->tls, input, take_frames, connection, &fault)
                         : take_frames(connection, input))) {
        connection_wake(connection);
    } else if (fault) {
        log_loss(connection, fault);
        linger(connection);
    } else {
        connection_close(connection);
    }
}

// Opening.

static bool start_tcp(struct connection *connection) {
    uv_tcp_t *tcp = &connection->socket.tcp;
    struct sockaddr_storage peer;
    int size = sizeof peer;
    if (uv_tcp_getpeername(tcp, (struct sockaddr *)&peer, &size) != 0)
        return false;
    connection->is_local = address_is_loopback(&peer);
    uv_ip_name((struct sockaddr *)&peer, connection->peer, sizeof connection->peer);
    uv_tcp_nodelay(tcp, true);
    uv_tcp_keepalive(tcp, true, KEEPALIVE_SECONDS);
    SSL_CTX *context = connection->server->access->tls;
    connection->tls = context ? tls_new_session(context) : NULL;
    return connection->tls || !context;
}

bool connection_admit(struct connection *connection) {
    struct server *server = connection->server;
    if (connection->is_surplus && server->connection_count < server->settings.max_connections) {
        connection->is_surplus = false;
        server->surplus_count--;
        server->connection_count++;
    }
    return !connection->is_surplus;
}

static bool start(struct connection *connection, uv_stream_t *listener) {
    return uv_accept(listener, &connection->socket.stream) == 0 &&
           (connection_admit(connection) ||
            connection->server->surplus_count <= connection->server->settings.max_surplus) &&
           (listener->type != UV_TCP || start_tcp(connection)) && session_open(connection) &&
           uv_read_start(&connection->socket.stream, lend_buffer, on_read) == 0;
}

bool connection_accept(struct server *server, uv_stream_t *listener) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return false;
    server->last_activity = uv_now(server->loop);
    server->surplus_count++;
    *connection = (struct connection){
        .server = server,
        .serial = ++server->last_connection,
        .peer = "unix",
        .is_local = true,
        .is_surplus = true,
        .last_activity = server->last_activity,
        .idle_time = server->last_activity,
    };
    socket_init(&connection->socket, server->loop, listener->type, connection);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    if (!start(connection, listener))
        connection_close(connection);
    return true;
}
