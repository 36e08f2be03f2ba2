// A client as its calls see it.
//
// Inside the library `error` is never null.
#ifndef KILN_CLIENT_LIB_CLIENT_H
#define KILN_CLIENT_LIB_CLIENT_H

#include "client/lib/stream.h"
#include "client/lib/waiter.h"

// Starts the deadline's clock and connects, so that a missing daemon is noticed before any hashing.
bool client_begin(kiln_client *client, struct kiln_error *error);

const struct waiter *client_waiter(const kiln_client *client);

// Runs a stream to its end, and succeeds if that was the status OK. It starts over if the
// daemon is busy or has gone, within the client's patience and the bounds in retry.c.
bool client_call(kiln_client *client, struct stream *stream);

// Waits until the daemon has closed the connection.
bool client_await_hangup(kiln_client *client, struct kiln_error *error);

#endif
