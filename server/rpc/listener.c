// Binds TCP and Unix sockets, and accepts connections on them.
#include "server/rpc/listener.h"

#include "server/base/log.h"
#include "server/rpc/connection.h"

#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

struct listener {
    union socket socket;
    struct server *server;
    listener_callback *accept;
    bool is_stalled; // libuv holds a connection, and listens no more until that is accepted
    LIST_ENTRY(listener) link;
    char file[PATH_MAX]; // the absolute path of a Unix socket that this listener has bound
    struct stat file_status;
};

static void on_connection(uv_stream_t *stream, int status) {
    struct listener *listener = stream->data;
    if (status == 0)
        listener->is_stalled = !listener->accept(listener->server, stream);
    else
        log_line(LEVEL_WARNING, "can't accept a connection: %s", uv_strerror(status));
}

void listeners_tick(struct server *server) {
    for (struct listener *each = LIST_FIRST(&server->listeners); each; each = LIST_NEXT(each, link))
        if (each->is_stalled)
            on_connection(&each->socket.stream, 0);
}

static struct listener *new_listener(struct server *server, listener_callback *accept,
                                     uv_handle_type type) {
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return NULL;
    socket_init(&listener->socket, server->loop, type, listener);
    listener->server = server;
    listener->accept = accept;
    LIST_INSERT_HEAD(&server->listeners, listener, link);
    return listener;
}

static void free_listener(uv_handle_t *handle) {
    free(handle->data);
}

// The path may have passed to another daemon since, if someone removed this one's file.
static bool has_its_file(const struct listener *listener) {
    struct stat status;
    return lstat(listener->file, &status) == 0 && status.st_dev == listener->file_status.st_dev &&
           status.st_ino == listener->file_status.st_ino;
}

bool listeners_are_reachable(const struct server *server) {
    for (struct listener *each = LIST_FIRST(&server->listeners); each; each = LIST_NEXT(each, link))
        if (!each->file[0] || has_its_file(each))
            return true;
    return false;
}

static void close_listener(struct listener *listener) {
    if (has_its_file(listener))
        unlink(listener->file);
    LIST_REMOVE(listener, link);
    uv_close(&listener->socket.handle, free_listener);
}

void listeners_close(struct server *server) {
    while (!LIST_EMPTY(&server->listeners))
        close_listener(LIST_FIRST(&server->listeners));
}

// A socket that a dead daemon left behind refuses connections. A live one, however busy, doesn't.
static bool is_stale(const struct sockaddr_un *file) {
    struct stat status;
    if (lstat(file->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (const struct sockaddr *)file, sizeof *file) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

// Nobody can connect before `listen`, so the mode is set in time.
static int bind_file(struct listener *listener, int descriptor, const char *path) {
    struct sockaddr_un file = {.sun_family = AF_UNIX};
    snprintf(file.sun_path, sizeof file.sun_path, "%.*s", MAX_SOCKET_PATH, path);
    if (is_stale(&file))
        unlink(path);
    if (bind(descriptor, (const struct sockaddr *)&file, sizeof file) != 0)
        return uv_translate_sys_error(errno);
    if (!realpath(path, listener->file))
        snprintf(listener->file, sizeof listener->file, "%s", file.sun_path);
    if (lstat(path, &listener->file_status) != 0 || chmod(path, 0600) != 0)
        return uv_translate_sys_error(errno);
    return 0;
}

static int listen_on_file(struct server *server, listener_callback *accept, const char *path) {
    struct listener *listener = new_listener(server, accept, UV_NAMED_PIPE);
    if (!listener)
        return UV_ENOMEM;
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return uv_translate_sys_error(errno);
    int error = bind_file(listener, descriptor, path);
    error = error ? error : uv_pipe_open(&listener->socket.pipe, descriptor);
    if (error)
        close(descriptor);
    return error ? error : uv_listen(&listener->socket.stream, SOMAXCONN, on_connection);
}

static in_port_t *port_of(struct sockaddr_storage *address) {
    return address->ss_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
                                          : &((struct sockaddr_in *)address)->sin_port;
}

// A `*port` other than 0 replaces the address's own. It becomes the port that was bound.
static int listen_on_tcp(struct server *server, listener_callback *accept,
                         const struct addrinfo *info, in_port_t *port) {
    struct listener *listener = new_listener(server, accept, UV_TCP);
    if (!listener)
        return UV_ENOMEM;
    struct sockaddr_storage address = {0};
    int size = sizeof address;
    memcpy(&address, info->ai_addr, info->ai_addrlen);
    if (*port != 0)
        *port_of(&address) = *port;
    uv_tcp_t *tcp = &listener->socket.tcp;
    int error = uv_tcp_bind(tcp, (struct sockaddr *)&address, 0);
    error = error ? error : uv_listen(&listener->socket.stream, SOMAXCONN, on_connection);
    error = error ? error : uv_tcp_getsockname(tcp, (struct sockaddr *)&address, &size);
    if (error)
        close_listener(listener);
    else
        *port = *port_of(&address);
    return error;
}

static bool is_repeated(const struct addrinfo *first, const struct addrinfo *info) {
    for (; first != info; first = first->ai_next)
        if (first->ai_addrlen == info->ai_addrlen &&
            memcmp(first->ai_addr, info->ai_addr, info->ai_addrlen) == 0)
            return true;
    return false;
}

// A name like localhost may include a family that the machine lacks, so one address is enough.
static int listen_on_host(struct server *server, listener_callback *accept,
                          const struct address *address, in_port_t *port) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    uv_getaddrinfo_t lookup;
    int error = uv_getaddrinfo(server->loop, &lookup, NULL, address->host, address->port, &hints);
    if (error)
        return error;
    for (const struct addrinfo *info = lookup.addrinfo; info && error != UV_EADDRINUSE;
         info = info->ai_next)
        if (!is_repeated(lookup.addrinfo, info))
            error = listen_on_tcp(server, accept, info, port);
    uv_freeaddrinfo(lookup.addrinfo);
    return *port != 0 && error != UV_EADDRINUSE ? 0 : error;
}

int listeners_open(struct server *server, const struct address *address, listener_callback *accept,
                   char name[LISTENER_NAME_SIZE]) {
    if (address->is_unix) {
        snprintf(name, LISTENER_NAME_SIZE, "unix:%.*s", MAX_SOCKET_PATH, address->path);
        return listen_on_file(server, accept, address->path);
    }
    in_port_t bound = 0;
    int error = listen_on_host(server, accept, address, &bound);
    unsigned long port = error ? strtoul(address->port, NULL, 10) : ntohs(bound);
    snprintf(name, LISTENER_NAME_SIZE, strchr(address->host, ':') ? "[%s]:%lu" : "%s:%lu",
             address->host, port);
    return error;
}

bool is_beyond_loopback(const struct address *address) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    if (address->is_unix || getaddrinfo(address->host, NULL, &hints, &found) != 0)
        return !address->is_unix; // a second lookup might find anything
    bool is_beyond = false;
    for (const struct addrinfo *info = found; info; info = info->ai_next) {
        struct sockaddr_storage each = {0};
        memcpy(&each, info->ai_addr, info->ai_addrlen);
        is_beyond |= !address_is_loopback(&each);
    }
    freeaddrinfo(found);
    return is_beyond;
}
