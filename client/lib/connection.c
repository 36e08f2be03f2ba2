// Moves bytes between the socket, TLS and nghttp2.
#include "client/lib/connection.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/lib/dial.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BUFFER_SIZE = 256 << 10 };

struct connection {
    int socket;
    const char *name;
    SSL *tls;              // or null
    const char *tls_fault; // or null
    nghttp2_session *session;
    uint64_t silence;              // in milliseconds
    bool greeted;                  // the peer has sent a frame
    bool is_pinging;               // and none since we sent a PING
    bool hung_up, refusing_writes; // a peer that stopped reading may still have a status for us
    size_t queued, written;        // within `records` under TLS, and otherwise within `output`
    uint8_t *records;
    uint8_t output[BUFFER_SIZE], input[BUFFER_SIZE];
};

// Frames are gathered, so that a whole small request takes one system call.
static ssize_t on_frame_bytes(nghttp2_session *session, const uint8_t *bytes, size_t size,
                              int flags, void *user) {
    (void)session, (void)flags;
    struct connection *connection = user;
    size_t room = BUFFER_SIZE - connection->queued, taken = size < room ? size : room;
    memcpy(connection->output + connection->queued, bytes, taken);
    connection->queued += taken;
    return taken ? (ssize_t)taken : NGHTTP2_ERR_WOULDBLOCK;
}

static bool start_session(struct connection *connection) {
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, GRPC_STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, BUFFER_SIZE},
    };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_send_callback(callbacks, on_frame_bytes);
    stream_set_callbacks(callbacks);
    nghttp2_session *session;
    int result = nghttp2_session_client_new(&session, callbacks, connection);
    nghttp2_session_callbacks_del(callbacks);
    if (result != 0)
        return false;
    connection->session = session;
    return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings,
                                   sizeof settings / sizeof *settings) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                                 GRPC_CONNECTION_WINDOW) == 0;
}

static bool take_frames(void *user, struct wire_bytes frames) {
    struct connection *connection = user;
    connection->greeted = true;
    connection->is_pinging = false;
    return nghttp2_session_mem_recv(connection->session, frames.data, frames.size) >= 0;
}

static bool take_input(struct connection *connection, size_t size) {
    struct wire_bytes input = {connection->input, size};
    return connection->tls ? tls_receive(connection->tls, input, take_frames, connection,
                                         &connection->tls_fault)
                           : take_frames(connection, input);
}

// Reading nothing makes TLS write its first message.
struct connection *connection_open(int socket, SSL *tls, const char *name, uint64_t silence) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        SSL_free(tls);
        close(socket);
        return NULL;
    }
    connection->socket = socket;
    connection->tls = tls;
    connection->name = name;
    connection->silence = silence;
    if (start_session(connection) && (!tls || take_input(connection, 0)))
        return connection;
    connection_close(connection);
    return NULL;
}

void connection_close(struct connection *connection) {
    if (!connection)
        return;
    nghttp2_session_del(connection->session);
    SSL_free(connection->tls);
    close(connection->socket);
    free(connection->records);
    free(connection);
}

// Returns whether anything came.
static bool receive(struct connection *connection) {
    ssize_t count = recv(connection->socket, connection->input, BUFFER_SIZE, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (count <= 0 || !take_input(connection, (size_t)count))
        connection->hung_up = true;
    return !connection->hung_up;
}

static bool encrypt_output(struct connection *connection) {
    free(connection->records);
    ssize_t size =
        tls_send(connection->tls, (struct wire_bytes){connection->output, connection->queued},
                 &connection->records);
    connection->queued = size > 0 ? (size_t)size : 0;
    return size >= 0;
}

// No frame leaves before the daemon has proved who it is.
static void gather_output(struct connection *connection) {
    if (connection->written < connection->queued || connection->refusing_writes)
        return;
    connection->written = connection->queued = 0;
    bool may_speak = !connection->tls || SSL_is_init_finished(connection->tls);
    if ((may_speak && nghttp2_session_send(connection->session) != 0) ||
        (connection->tls && !encrypt_output(connection)))
        connection->hung_up = true;
}

static bool has_output(const struct connection *connection) {
    return connection->written < connection->queued && !connection->refusing_writes;
}

static void transmit(struct connection *connection) {
    const uint8_t *bytes = connection->tls ? connection->records : connection->output;
    ssize_t count = send(connection->socket, bytes + connection->written,
                         connection->queued - connection->written, MSG_NOSIGNAL);
    if (count >= 0)
        connection->written += (size_t)count;
    else if (errno != EAGAIN && errno != EINTR)
        connection->refusing_writes = true;
}

bool connection_is_usable(struct connection *connection) {
    while (!connection->hung_up && receive(connection))
        continue;
    return !connection->hung_up && !connection->refusing_writes &&
           nghttp2_session_check_request_allowed(connection->session);
}

// A setting of ours takes effect when the peer acknowledges it.
bool connection_is_established(const struct connection *connection) {
    return nghttp2_session_get_local_settings(connection->session, NGHTTP2_SETTINGS_ENABLE_PUSH) ==
           0;
}

// A compile can be silent for long, but its daemon answers a PING. One that is frozen doesn't,
// though its host goes on answering TCP's probes.
static bool heed_silence(struct connection *connection, struct kiln_error *error) {
    if (!connection->greeted)
        return fail(error, KILN_UNAVAILABLE, "'%s' accepts connections but doesn't answer",
                    connection->name);
    if (connection->is_pinging)
        return fail(error, KILN_UNAVAILABLE, "the daemon at '%s' has stopped answering",
                    connection->name);
    connection->is_pinging = true;
    return nghttp2_submit_ping(connection->session, NGHTTP2_FLAG_NONE, NULL) == 0 ||
           fail_memory(error);
}

// One turn of the loop: sleeps until the socket can move bytes, and moves them.
static bool pump(struct connection *connection, const struct waiter *waiter, uint64_t until,
                 struct kiln_error *error) {
    gather_output(connection);
    if (connection->hung_up)
        return true;
    short wanted = has_output(connection) ? POLLIN | POLLOUT : POLLIN, ready;
    if (!waiter_wait(waiter, connection->socket, wanted, until, &ready, error))
        return false;
    if (!ready)
        return heed_silence(connection, error);
    if (ready & POLLOUT)
        transmit(connection);
    if (ready & ~POLLOUT)
        receive(connection);
    return true;
}

static const char *advise_on_tls(const SSL *tls) {
    if (!SSL_get0_peer_certificate(tls))
        return "if the daemon doesn't serve TLS, leave out grpcs://";
    if (!SSL_get_certificate(tls))
        return "if the daemon wants a client certificate, set KILN_TLS_CERT and KILN_TLS_KEY";
    return "the client's certificate, KILN_TLS_CERT, must be current and from an authority in the "
           "daemon's --tls-client-ca";
}

static bool check_tls(const struct connection *connection, struct kiln_error *error) {
    if (!connection->tls_fault)
        return true;
    long verdict = SSL_get_verify_result(connection->tls);
    if (verdict != X509_V_OK)
        return fail(error, KILN_UNAVAILABLE,
                    "cannot trust the certificate of '%s': %s\n"
                    "  it must name that host, and KILN_TLS_CA can name the file of its authority",
                    connection->name, X509_verify_cert_error_string(verdict));
    return fail(error, KILN_UNAVAILABLE, "TLS with '%s' failed: %s\n  %s", connection->name,
                connection->tls_fault, advise_on_tls(connection->tls));
}

// Sends what the socket takes at once. A program may then leave its client idle for long, and a
// stream that stayed open would hold up a daemon that is stopping.
static void flush(struct connection *connection) {
    gather_output(connection);
    if (has_output(connection))
        transmit(connection);
}

bool connection_drive(struct connection *connection, struct stream *stream,
                      const struct stream_headers *headers, const struct waiter *waiter) {
    uint64_t greeting_deadline = clock_milliseconds() + CONNECT_MILLISECONDS;
    bool driven = stream_submit(stream, connection->session, headers);
    while (driven && !stream->ended && !connection->hung_up &&
           nghttp2_session_want_read(connection->session)) {
        uint64_t until =
            connection->greeted ? clock_milliseconds() + connection->silence : greeting_deadline;
        driven = pump(connection, waiter, until, stream->error);
    }
    stream_release(stream, connection->session);
    if (stream->ended && !connection->hung_up)
        flush(connection);
    return driven && !stream->failed && (stream->ended || check_tls(connection, stream->error));
}

bool connection_await_hangup(struct connection *connection, const struct waiter *waiter,
                             struct kiln_error *error) {
    bool waited = true;
    while (waited && !connection->hung_up)
        waited = pump(connection, waiter, NEVER, error);
    return waited;
}
