// A connection's HTTP/2 session.
#ifndef KILN_RPC_SESSION_H
#define KILN_RPC_SESSION_H

#include "server/rpc/connection.h"

// Sets the connection's `session`, and queues the server's settings. Fails for lack of memory.
bool session_open(struct connection *connection);

#endif
