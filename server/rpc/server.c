// Runs the server's life: signals, idleness and draining.
#include "server/rpc/server.h"

#include "server/base/log.h"
#include "server/rpc/connection.h"
#include "server/rpc/listener.h"
#include "server/rpc/metrics.h"
#include "server/rpc/supervisor.h"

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

static void withdraw(struct server *server, const char *reason) {
    if (server->phase != SERVER_SERVING)
        return;
    server->phase = SERVER_WITHDRAWING;
    server->drain_time = uv_now(server->loop) + 1000 * server->settings.drain_delay;
    each_connection(server, connection_withdraw);
    supervisor_notify("STOPPING=1");
    if (server->settings.drain_delay > 0)
        log_line(LEVEL_INFO, "withdrawing: %s", reason);
}

void server_drain(struct server *server, const char *reason) {
    if (server->phase == SERVER_DRAINING)
        return;
    withdraw(server, reason);
    server->phase = SERVER_DRAINING;
    listeners_close(server);
    each_connection(server, connection_drain);
    log_line(LEVEL_INFO, "stopping: %s", reason);
}

// It reads a few small files, which is too rare and brief to leave the loop for.
static void reload(struct server *server) {
    struct failure failure = {0};
    if (access_load(server->access, &failure)) {
        log_line(LEVEL_INFO, "reloaded tokens and certificates");
        return;
    }
    server->failed_reloads++;
    log_line(LEVEL_ERROR, "keeping the old tokens and certificates: %s", failure.text);
}

// Each signal to stop takes the server a phase further.
static void obey_signal(struct server *server, uint32_t number) {
    const char *name = number == SIGINT ? "SIGINT" : "SIGTERM";
    if (number == SIGHUP) {
        reload(server);
    } else if (server->phase == SERVER_DRAINING) {
        log_line(LEVEL_WARNING, "abandoning the remaining requests");
        each_connection(server, connection_close);
    } else if (server->phase == SERVER_SERVING && server->settings.drain_delay > 0) {
        withdraw(server, name);
    } else {
        server_drain(server, name);
    }
}

static void on_signals(uv_poll_t *watcher, int status, int events) {
    (void)status, (void)events;
    struct server *server = watcher->data;
    struct signalfd_siginfo received;
    while (read(server->signal_descriptor, &received, sizeof received) == sizeof received)
        obey_signal(server, received.ssi_signo);
}

// People empty a cache by removing its folder. A private daemon's socket goes with it, and the next
// client starts another daemon, which this one must leave the new folder to.
static void heed_removals(struct server *server) {
    const struct folder *folder = server->service->settings.folder;
    if (server->settings.idle_exit > 0 && !listeners_are_reachable(server))
        server_drain(server, "its socket has been removed");
    else if (folder_is_lost(folder) && folder_regain(folder))
        log_line(LEVEL_WARNING, "the cache folder's lock file was removed, and is made again");
}

static void on_tick(uv_timer_t *timer) {
    struct server *server = timer->data;
    each_connection(server, connection_tick);
    scrapes_tick(server);
    listeners_tick(server);
    if (server->phase != SERVER_DRAINING)
        heed_removals(server);
    uint64_t now = uv_now(server->loop), idle_exit = 1000 * server->settings.idle_exit;
    if (server->phase == SERVER_WITHDRAWING && now >= server->drain_time)
        server_drain(server, "the drain delay has passed");
    if (idle_exit > 0 && server->call_count == 0 && now - server->last_activity >= idle_exit)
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
    sigaddset(&signals, SIGHUP);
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
                 struct access *access, const struct server_settings *settings) {
    memset(server, 0, sizeof *server);
    server->loop = loop;
    server->service = service;
    server->access = access;
    server->settings = *settings;
    uv_update_time(loop);
    server->start_time = server->last_activity = uv_now(loop);
    uv_random(NULL, NULL, server->request_seed, sizeof server->request_seed, 0, NULL);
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
    scrapes_close(server);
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
