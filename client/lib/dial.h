// Connects a socket to a daemon.
#ifndef KILN_CLIENT_LIB_DIAL_H
#define KILN_CLIENT_LIB_DIAL_H

#include "client/lib/waiter.h"
#include "proto/address.h"

// How long a peer has to accept a connection, and again to greet, whatever the call's deadline.
enum { CONNECT_MILLISECONDS = 20000 };

// Returns a non-blocking socket that the caller closes, or -1. `name` is the address for messages.
// `error` is not null.
int dial(const struct address *address, const char *name, const struct waiter *waiter,
         struct kiln_error *error);

#endif
