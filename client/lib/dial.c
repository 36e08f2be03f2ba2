// Connects over TCP or a Unix socket, without blocking past a deadline or a cancellation.
#include "client/lib/dial.h"

#include "client/base/clock.h"
#include "client/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { FULL_BACKLOG_PAUSE_MILLISECONDS = 5 };

struct dialing {
    const char *name;
    const struct waiter *waiter;
    struct kiln_error *error;
};

static bool fail_to_reach(const struct dialing *dialing) {
    return fail_errno(dialing->error, KILN_UNAVAILABLE, "reach the daemon at", dialing->name);
}

static bool await_connection(const struct dialing *dialing, int peer, uint64_t until) {
    short ready;
    if (!waiter_wait(dialing->waiter, peer, POLLOUT, until, &ready, dialing->error))
        return false;
    int result = ETIMEDOUT;
    socklen_t size = sizeof result;
    if (ready && getsockopt(peer, SOL_SOCKET, SO_ERROR, &result, &size) != 0)
        return fail_to_reach(dialing);
    errno = result;
    return result == 0 || fail_to_reach(dialing);
}

static bool connect_socket(const struct dialing *dialing, int peer, const struct sockaddr *address,
                           socklen_t size) {
    uint64_t until = clock_milliseconds() + CONNECT_MILLISECONDS;
    while (connect(peer, address, size) != 0) {
        if (errno == EINPROGRESS || errno == EINTR)
            return await_connection(dialing, peer, until);
        // A Unix socket with a full backlog says EAGAIN, and can't be polled for room.
        if (errno != EAGAIN || clock_milliseconds() >= until)
            return fail_to_reach(dialing);
        short ready;
        if (!waiter_wait(dialing->waiter, -1, 0,
                         clock_milliseconds() + FULL_BACKLOG_PAUSE_MILLISECONDS, &ready,
                         dialing->error))
            return false;
    }
    return true;
}

static int open_socket(const struct dialing *dialing, const struct sockaddr *address,
                       socklen_t size) {
    int peer = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (peer < 0) {
        fail_to_reach(dialing);
    } else if (!connect_socket(dialing, peer, address, size)) {
        close(peer);
        peer = -1;
    }
    return peer;
}

static int dial_file(const struct dialing *dialing, const char *folder, const char *name) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    if (snprintf(local.sun_path, sizeof local.sun_path, "%s%s", folder, name) <= MAX_SOCKET_PATH)
        return open_socket(dialing, (struct sockaddr *)&local, sizeof local);
    errno = ENAMETOOLONG;
    fail_to_reach(dialing);
    return -1;
}

// A path too long for a socket's address is reached through a descriptor for its folder.
static int dial_unix(const struct dialing *dialing, const struct address *address) {
    const char *name = strrchr(address->path, '/');
    if (!name || strlen(address->path) <= MAX_SOCKET_PATH)
        return dial_file(dialing, "", address->path);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/", (int)(name - address->path), address->path);
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        fail_to_reach(dialing);
        return -1;
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
    int peer = dial_file(dialing, path, name);
    close(folder);
    return peer;
}

// A compile can be silent for minutes. Probes notice within two that the host has gone.
static void tune_tcp(int peer) {
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},   {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 60}, {IPPROTO_TCP, TCP_KEEPINTVL, 10},
        {IPPROTO_TCP, TCP_KEEPCNT, 6},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        setsockopt(peer, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

static int dial_tcp(const struct dialing *dialing, const struct address *address) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int result = getaddrinfo(address->host, address->port, &hints, &found);
    if (result != 0) {
        error_set(dialing->error, KILN_UNAVAILABLE, "cannot reach the daemon at '%s': %s",
                  dialing->name, gai_strerror(result));
        return -1;
    }
    int peer = -1;
    for (const struct addrinfo *next = found; next; next = next->ai_next) {
        peer = open_socket(dialing, next->ai_addr, next->ai_addrlen);
        if (peer >= 0 || dialing->error->status != KILN_UNAVAILABLE)
            break;
    }
    freeaddrinfo(found);
    if (peer >= 0)
        tune_tcp(peer);
    return peer;
}

int dial(const struct address *address, const char *name, const struct waiter *waiter,
         struct kiln_error *error) {
    struct dialing dialing = {name, waiter, error};
    return address->is_unix ? dial_unix(&dialing, address) : dial_tcp(&dialing, address);
}
