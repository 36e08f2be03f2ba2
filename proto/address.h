// A daemon's address: HOST:PORT, [IPV6]:PORT or unix:PATH. Any thread may call.
#ifndef KILN_PROTO_ADDRESS_H
#define KILN_PROTO_ADDRESS_H

#include <stdbool.h>

struct address {
    bool is_unix;
    char path[108];          // fits sockaddr_un with its terminator
    char host[256], port[6]; // as getaddrinfo takes them
};

// Returns NULL, or a constant phrase that says what is wrong. It accepts port 0, and gRPC's
// spelling unix:///PATH.
const char *address_parse(const char *text, struct address *address);

#endif
