// Moves bytes between the socket and nghttp2, and keeps the connection for the next call.
#include "client/lib/client.h"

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
    nghttp2_session *session;
    bool greeted;                  // the peer has sent something
    bool hung_up, refusing_writes; // a peer that stopped reading may still have a status for us
    size_t queued, written;        // within `output`
    uint8_t output[BUFFER_SIZE], input[BUFFER_SIZE];
};

struct kiln_client {
    char *name;
    struct address address;
    struct waiter waiter;
    struct connection *connection; // or null
};

const char *kiln_version(void) {
    return KILN_VERSION;
}

static void disconnect(kiln_client *client) {
    if (!client->connection)
        return;
    nghttp2_session_del(client->connection->session);
    close(client->connection->socket);
    free(client->connection);
    client->connection = NULL;
}

kiln_client *kiln_client_open(const char *address, struct kiln_error *error) {
    struct address parsed;
    const char *fault = address ? address_parse(address, &parsed) : "it is null";
    if (fault) {
        error_set(error, KILN_MISUSED, "bad address '%s': %s", address ? address : "", fault);
        return NULL;
    }
    kiln_client *client = calloc(1, sizeof *client);
    char *name = strdup(address);
    if (((client && name) || fail_memory(error)) && waiter_open(&client->waiter, error)) {
        client->name = name;
        client->address = parsed;
        return client;
    }
    free(name);
    free(client);
    return NULL;
}

void kiln_client_close(kiln_client *client) {
    if (!client)
        return;
    disconnect(client);
    waiter_close(&client->waiter);
    free(client->name);
    free(client);
}

void kiln_client_set_timeout(kiln_client *client, uint64_t milliseconds) {
    client->waiter.timeout = milliseconds;
}

void kiln_client_cancel(kiln_client *client) {
    waiter_cancel(&client->waiter);
}

const struct waiter *client_waiter(const kiln_client *client) {
    return &client->waiter;
}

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

// Returns whether anything came.
static bool receive(struct connection *connection) {
    ssize_t count = recv(connection->socket, connection->input, BUFFER_SIZE, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    connection->greeted = true;
    if (count <= 0 ||
        nghttp2_session_mem_recv(connection->session, connection->input, (size_t)count) < 0)
        connection->hung_up = true;
    return !connection->hung_up;
}

static void gather_output(struct connection *connection) {
    if (connection->written < connection->queued || connection->refusing_writes)
        return;
    connection->written = connection->queued = 0;
    if (nghttp2_session_send(connection->session) != 0)
        connection->hung_up = true;
}

static void transmit(struct connection *connection) {
    ssize_t count = send(connection->socket, connection->output + connection->written,
                         connection->queued - connection->written, MSG_NOSIGNAL);
    if (count >= 0)
        connection->written += (size_t)count;
    else if (errno != EAGAIN && errno != EINTR)
        connection->refusing_writes = true;
}

// The daemon may have closed a kept connection, or announced that it will.
static bool is_usable(struct connection *connection) {
    while (!connection->hung_up && receive(connection))
        continue;
    return !connection->hung_up && !connection->refusing_writes &&
           nghttp2_session_check_request_allowed(connection->session);
}

static bool connect_if_needed(kiln_client *client, struct kiln_error *error) {
    if (client->connection && is_usable(client->connection))
        return true;
    disconnect(client);
    int peer = dial(&client->address, client->name, &client->waiter, error);
    if (peer < 0)
        return false;
    client->connection = calloc(1, sizeof *client->connection);
    if (!client->connection) {
        close(peer);
        return fail_memory(error);
    }
    client->connection->socket = peer;
    if (start_session(client->connection))
        return true;
    disconnect(client);
    return fail_memory(error);
}

bool client_begin(kiln_client *client, struct kiln_error *error) {
    waiter_begin_call(&client->waiter);
    return waiter_check(&client->waiter, error) && connect_if_needed(client, error);
}

// One turn of the loop: sleeps until the socket can move bytes, and moves them.
static bool pump(kiln_client *client, uint64_t greeting_deadline, struct kiln_error *error) {
    struct connection *connection = client->connection;
    gather_output(connection);
    bool has_output = connection->written < connection->queued && !connection->refusing_writes;
    if (connection->hung_up)
        return true;
    short ready;
    if (!waiter_wait(&client->waiter, connection->socket, has_output ? POLLIN | POLLOUT : POLLIN,
                     connection->greeted ? NEVER : greeting_deadline, &ready, error))
        return false;
    if (!ready)
        return fail(error, KILN_UNAVAILABLE, "'%s' accepts connections but doesn't answer",
                    client->name);
    if (ready & POLLOUT)
        transmit(connection);
    if (ready & ~POLLOUT)
        receive(connection);
    return true;
}

static bool drive(kiln_client *client, struct stream *stream) {
    const struct connection *connection = client->connection;
    uint64_t now = clock_milliseconds(), deadline = client->waiter.deadline;
    uint64_t timeout = deadline == NEVER ? 0 : deadline > now ? deadline - now : 1;
    const char *authority = client->address.is_unix ? "localhost" : client->name;
    if (!stream_submit(stream, connection->session, authority, timeout))
        return false;
    while (!stream->ended && !connection->hung_up && nghttp2_session_want_read(connection->session))
        if (!pump(client, now + CONNECT_MILLISECONDS, stream->error))
            return false;
    return !stream->failed;
}

bool client_call(kiln_client *client, struct stream *stream) {
    if (!connect_if_needed(client, stream->error))
        return false;
    bool driven = drive(client, stream);
    stream_release(stream, client->connection->session);
    // Hanging up is also what tells the daemon to drop a cancelled call's work.
    if (!driven || !stream->has_status)
        disconnect(client);
    return driven && stream_check_outcome(stream, client->name);
}

bool client_await_hangup(kiln_client *client, struct kiln_error *error) {
    bool waited = true;
    while (waited && !client->connection->hung_up)
        waited = pump(client, NEVER, error);
    disconnect(client);
    return waited;
}
