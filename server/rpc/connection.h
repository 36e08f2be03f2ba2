// One HTTP/2 connection: moves bytes between its socket, TLS and nghttp2.
#ifndef KILN_RPC_CONNECTION_H
#define KILN_RPC_CONNECTION_H

#include "server/rpc/server.h"

#include <nghttp2/nghttp2.h>

enum { MAX_HEADER_LIST_SIZE = 16 << 10 };

union socket {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
};

// `type` is UV_TCP or UV_NAMED_PIPE.
void socket_init(union socket *socket, uv_loop_t *loop, uv_handle_type type, void *owner);

enum connection_phase {
    CONNECTION_OPEN,
    CONNECTION_WARNED,    // the first GOAWAY is out; streams already on their way may still begin
    CONNECTION_LEAVING,   // so is the second, and the last calls are ending
    CONNECTION_LINGERING, // all is sent, and the peer has yet to close
    CONNECTION_CLOSED,
};

struct connection {
    union socket socket;
    struct server *server;
    LIST_ENTRY(connection) link;
    enum connection_phase phase;
    uint64_t serial;
    char peer[INET6_ADDRSTRLEN]; // its host's address, or "unix"
    uint64_t warning_time, last_activity;
    uint64_t idle_time, write_time; // when it opened or its last call ended; when a write began
    bool is_greeted;                // a frame has come
    bool is_surplus;                // it came past max-connections, and is only here to be told so
    bool was_in_use;                // it had calls when the server began to drain
    bool is_local;                  // a Unix socket, or loopback
    bool is_witness;                // it has asked for Stop
    SSL *tls;                       // or null
    nghttp2_session *session;
    LIST_HEAD(, call) calls;

    TAILQ_ENTRY(connection) unflushed_link;
    bool is_unflushed;
    uint8_t *output; // while it is writing
    uv_write_t write;
    uv_shutdown_t shutdown;
};

// The connection frees itself some time after it has closed.
bool connection_accept(struct server *server, uv_stream_t *listener);
// Cancels its calls. Not from within one of nghttp2's callbacks.
void connection_close(struct connection *connection);

// Asks for a connection_flush before the loop next sleeps.
void connection_wake(struct connection *connection);
void connection_flush(struct connection *connection);

// Whether it is within max-connections, which a surplus one may have become since it opened.
bool connection_admit(struct connection *connection);

// Tells its calls that the server is going to stop.
void connection_withdraw(struct connection *connection);
void connection_drain(struct connection *connection);
// Sends the second GOAWAY.
void connection_say_last_goodbye(struct connection *connection);
// Keeps the socket open, from the client's point of view, until server_dismiss_witnesses.
void connection_make_witness(struct connection *connection);
// Gives up on a peer that is idle or stalled, or holds up the connection's end.
void connection_tick(struct connection *connection);

#endif
