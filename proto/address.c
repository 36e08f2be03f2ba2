// Parses a daemon's address, and tells a local peer from a remote one.
#include "proto/address.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static const char *parse_path(const char *path, struct address *address) {
    if (strncmp(path, "///", 3) == 0)
        path += 2;
    size_t length = strlen(path);
    if (length == 0)
        return "the socket's path is empty";
    if (length >= sizeof address->path)
        return "the socket's path is too long";
    address->is_unix = true;
    memcpy(address->path, path, length);
    return NULL;
}

static const char *parse_host(const char *host, size_t length, struct address *address) {
    if (length >= 2 && host[0] == '[' && host[length - 1] == ']') {
        host++;
        length -= 2;
    } else if (strcspn(host, ":/[]") < length) {
        return "expected HOST:PORT, [IPV6]:PORT or unix:PATH";
    }
    if (length == 0)
        return "the host is missing";
    if (length >= sizeof address->host)
        return "the host's name is too long";
    memcpy(address->host, host, length);
    return NULL;
}

static const char *parse_port(const char *port, struct address *address) {
    size_t length = strlen(port);
    if (length == 0 || length >= sizeof address->port || strspn(port, "0123456789") != length ||
        strtol(port, NULL, 10) > 65535)
        return "the port must be a number up to 65535";
    memcpy(address->port, port, length);
    return NULL;
}

const char *address_parse(const char *text, struct address *address) {
    *address = (struct address){0};
    if (strncmp(text, "unix:", 5) == 0)
        return parse_path(text + 5, address);
    address->is_secure = strncmp(text, "grpcs://", 8) == 0;
    if (address->is_secure || strncmp(text, "grpc://", 7) == 0)
        text = strstr(text, "//") + 2;
    const char *colon = strrchr(text, ':');
    if (!colon)
        return "expected HOST:PORT, [IPV6]:PORT or unix:PATH";
    const char *problem = parse_host(text, (size_t)(colon - text), address);
    return problem ? problem : parse_port(colon + 1, address);
}

bool address_is_loopback(const struct sockaddr_storage *peer) {
    if (peer->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)peer)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (peer->ss_family != AF_INET6)
        return false;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}
