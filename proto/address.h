// A daemon's address: HOST:PORT, [IPV6]:PORT or unix:PATH. Any thread may call.
#ifndef KILN_PROTO_ADDRESS_H
#define KILN_PROTO_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>

struct address {
    bool is_unix, is_secure;
    char path[108];          // fits sockaddr_un with its terminator
    char host[256], port[6]; // as getaddrinfo takes them
};

// Returns NULL, or a constant phrase that says what is wrong. It accepts port 0, gRPC's
// spelling unix:///PATH, and grpc:// or, for TLS, grpcs:// before a host.
const char *address_parse(const char *text, struct address *address);

// Whether an IPv4 or IPv6 peer is on this machine's loopback interface.
bool address_is_loopback(const struct sockaddr_storage *peer);

#endif
