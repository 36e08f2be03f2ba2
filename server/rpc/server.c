// Runs the server's life: signals, idleness and draining.
#include "server/rpc/server.h"

#include "server/jobs/log.h"
#include "server/rpc/connection.h"
#include "server/rpc/listener.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TICK_MILLISECONDS = 250 };

static void each_connection(struct server *server, void (*visit)(struct connection *)) {
    for (struct connection *connection = LIST_FIRST(&server->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        visit(connection);
    }
}

void server_drain(struct server *server, const char *reason) {
    if (server->is_draining)
        return;
    server->is_draining = true;
    listeners_close(server);
    each_connection(server, connection_drain);
    log_line("stopping: %s", reason);
}

static void obey_signal(struct server *server, uint32_t number) {
    if (server->is_draining) {
        log_line("abandoning the remaining requests");
        each_connection(server, connection_close);
    }
    server_drain(server, number == SIGINT ? "SIGINT" : "SIGTERM");
}

static void on_signals(uv_poll_t *watcher, int status, int events) {
    (void)status, (void)events;
    struct server *server = watcher->data;
    struct signalfd_siginfo received;
    while (read(server->signal_descriptor, &received, sizeof received) == sizeof received)
        obey_signal(server, received.ssi_signo);
}

static void on_tick(uv_timer_t *timer) {
    struct server *server = timer->data;
    each_connection(server, connection_tick);
    if (server->idle_exit > 0 && server->call_count == 0 &&
        uv_now(server->loop) - server->last_activity >= server->idle_exit)
        server_drain(server, "idle");
}

// Sending waits until the loop is about to sleep. That batches writes, and keeps nghttp2 from
// closing a call underneath the code that has just answered it.
static void flush_connections(uv_prepare_t *handle) {
    struct server *server = handle->data;
    while (!TAILQ_EMPTY(&server->unflushed))
        connection_flush(TAILQ_FIRST(&server->unflushed));
}

static sigset_t obeyed_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

void server_block_signals(void) {
    sigset_t signals = obeyed_signals();
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

static bool watch_signals(struct server *server) {
    sigset_t signals = obeyed_signals();
    uv_poll_t *watcher = &server->signal_watcher;
    server->signal_descriptor = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (server->signal_descriptor < 0 ||
        uv_poll_init(server->loop, watcher, server->signal_descriptor) != 0)
        return false;
    watcher->data = server;
    uv_unref((uv_handle_t *)watcher);
    return uv_poll_start(watcher, UV_READABLE, on_signals) == 0;
}

bool server_open(struct server *server, uv_loop_t *loop, struct service *service,
                 uint64_t idle_exit_seconds) {
    memset(server, 0, sizeof *server);
    server->loop = loop;
    server->service = service;
    uv_update_time(loop);
    server->start_time = server->last_activity = uv_now(loop);
    server->idle_exit = idle_exit_seconds * 1000;
    TAILQ_INIT(&server->unflushed);

    uv_prepare_init(loop, &server->flusher);
    uv_timer_init(loop, &server->ticker);
    server->flusher.data = server->ticker.data = server;
    uv_prepare_start(&server->flusher, flush_connections);
    uv_timer_start(&server->ticker, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
    uv_unref((uv_handle_t *)&server->flusher);
    uv_unref((uv_handle_t *)&server->ticker);
    return watch_signals(server);
}

void server_close(struct server *server) {
    listeners_close(server);
    uv_close((uv_handle_t *)&server->flusher, NULL);
    uv_close((uv_handle_t *)&server->ticker, NULL);
    if (server->signal_watcher.data)
        uv_close((uv_handle_t *)&server->signal_watcher, NULL);
    if (server->signal_descriptor >= 0)
        close(server->signal_descriptor);
}

// Closing a socket that has unread bytes would reset it instead of ending it.
void server_dismiss_witnesses(struct server *server) {
    while (server->witness_count > 0) {
        int socket = server->witnesses[--server->witness_count];
        recv(socket, server->read_buffer, sizeof server->read_buffer, MSG_DONTWAIT);
        close(socket);
    }
}
