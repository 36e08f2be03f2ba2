// The server's listening sockets.
#ifndef KILN_RPC_LISTENER_H
#define KILN_RPC_LISTENER_H

#include "proto/address.h"
#include "server/rpc/server.h"

enum { LISTENER_NAME_SIZE = 300 };

// Returns false if it has no memory to accept the connection with, and is then called again later.
typedef bool listener_callback(struct server *server, uv_stream_t *listener);

// Listens on a Unix socket, or on every address of a host. It may block on DNS, so it comes before
// the loop runs. Returns 0 or a libuv error, and names the address with its real port.
int listeners_open(struct server *server, const struct address *address, listener_callback *accept,
                   char name[LISTENER_NAME_SIZE]);

// Whether other machines could connect to it. This too may block on DNS.
bool is_beyond_loopback(const struct address *address);

// False if all are Unix sockets whose files have been removed or moved.
bool listeners_are_reachable(const struct server *server);

void listeners_tick(struct server *server);
// Also removes the files of Unix sockets.
void listeners_close(struct server *server);

#endif
