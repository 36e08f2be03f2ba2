// A daemon's address: HOST:PORT, [IPV6]:PORT or unix:PATH. Any thread may call.
#ifndef KILN_PROTO_ADDRESS_H
#define KILN_PROTO_ADDRESS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/socket.h>

// What fits a sockaddr_un. A client can reach a longer path, but a daemon can't listen on it.
enum { MAX_SOCKET_PATH = 107 };

struct address {
    bool is_unix, is_secure;
    char path[PATH_MAX];
    char host[256], port[6]; // as getaddrinfo takes them
};

// Returns NULL, or a constant phrase that says what is wrong. It accepts port 0, gRPC's
// spelling unix:///PATH, and grpc:// or, for TLS, grpcs:// before a host.
const char *address_parse(const char *text, struct address *address);

// Whether an IPv4 or IPv6 peer is on this machine's loopback interface.
bool address_is_loopback(const struct sockaddr_storage *peer);

#endif
