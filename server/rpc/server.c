// Runs the server's life: signals, idleness and draining.
#include "server/rpc/server.h"

#include "server/jobs/log.h"
#include "server/rpc/connection.h"
#include "server/rpc/listener.h"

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

static void on_signal(uv_signal_t *handle, int number) {
    struct server *server = handle->data;
    if (server->is_draining) {
        log_line("abandoning the remaining requests");
        each_connection(server, connection_close);
    }
    server_drain(server, number == SIGINT ? "SIGINT" : "SIGTERM");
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

static bool watch_signal(struct server *server, uv_signal_t *handle, int number) {
    if (uv_signal_init(server->loop, handle) != 0)
        return false;
    handle->data = server;
    uv_unref((uv_handle_t *)handle);
    return uv_signal_start(handle, on_signal, number) == 0;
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
    return watch_signal(server, &server->signals[0], SIGTERM) &&
           watch_signal(server, &server->signals[1], SIGINT);
}

void server_close(struct server *server) {
    listeners_close(server);
    uv_close((uv_handle_t *)&server->flusher, NULL);
    uv_close((uv_handle_t *)&server->ticker, NULL);
    for (size_t i = 0; i < sizeof server->signals / sizeof *server->signals; i++)
        if (server->signals[i].data)
            uv_close((uv_handle_t *)&server->signals[i], NULL);
}

// Closing a socket that has unread bytes would reset it instead of ending it.
void server_dismiss_witnesses(struct server *server) {
    while (server->witness_count > 0) {
        int socket = server->witnesses[--server->witness_count];
        recv(socket, server->read_buffer, sizeof server->read_buffer, MSG_DONTWAIT);
        close(socket);
    }
}
