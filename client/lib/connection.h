// A connection to a daemon: the socket, its TLS and HTTP/2 sessions, and the loop that drives a
// call.
#ifndef KILN_CLIENT_LIB_CONNECTION_H
#define KILN_CLIENT_LIB_CONNECTION_H

#include "client/lib/stream.h"
#include "client/lib/waiter.h"
#include "proto/tls.h"

struct connection;

// Takes over the socket, and `tls` unless that is null. `name` is borrowed, for messages. A peer
// that is silent in a call for `silence` milliseconds is pinged, and has as long again to answer.
// Returns NULL when memory has run out.
struct connection *connection_open(int socket, SSL *tls, const char *name, uint64_t silence);
void connection_close(struct connection *connection);

// The daemon may have closed a kept connection, or announced that it will.
bool connection_is_usable(struct connection *connection);

// Whether the peer has shown that it speaks HTTP/2.
bool connection_is_established(const struct connection *connection);

// Runs a stream until it or the connection ends. It fails only for a cause on this side, in
// TLS, or for the peer's silence.
bool connection_drive(struct connection *connection, struct stream *stream,
                      const struct stream_headers *headers, const struct waiter *waiter);

bool connection_await_hangup(struct connection *connection, const struct waiter *waiter,
                             struct kiln_error *error);

#endif
