// The gRPC server as a whole: its listeners and connections, and how it comes to an end.
//
// Everything in rpc/ runs on the loop's thread, and never blocks once the loop is running.
#ifndef KILN_RPC_SERVER_H
#define KILN_RPC_SERVER_H

#include "server/access/access.h"
#include "server/jobs/service.h"

enum { SERVER_READ_SIZE = 256 << 10, SERVER_WRITE_SIZE = 256 << 10, SERVER_MAX_WITNESSES = 64 };

// Times are in seconds.
struct server_settings {
    uint64_t idle_exit; // 0 for never
    uint64_t drain_delay;
    uint64_t max_connections, max_streams, idle_timeout, stall_timeout;
    uint64_t max_surplus; // further connections, accepted only to be told that the daemon is busy
};

enum server_phase {
    SERVER_SERVING,
    SERVER_WITHDRAWING, // it still serves, but its health tells balancers to go elsewhere
    SERVER_DRAINING,
};

struct server {
    struct server_settings settings;
    uv_loop_t *loop;
    struct service *service;
    struct access *access;
    uint64_t start_time;
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, connection) connections;
    LIST_HEAD(, scrape) scrapes;
    TAILQ_HEAD(, connection) unflushed; // those with something to send
    size_t connection_count, surplus_count, scrape_count, call_count;
    uint64_t last_connection; // a serial number
    uint64_t request_seed[3]; // random, and counted up for each id
    uint64_t calls_ended[GRPC_UNAUTHENTICATED + 1];
    uint64_t failed_reloads;

    uint64_t last_activity; // a connection opened, or a call began or ended
    enum server_phase phase;
    uint64_t drain_time;                 // while it is withdrawing
    int witnesses[SERVER_MAX_WITNESSES]; // the sockets that asked for Stop
    size_t witness_count;

    uv_prepare_t flusher;
    uv_timer_t ticker;
    int signal_descriptor;
    uv_poll_t signal_watcher;
    char read_buffer[SERVER_READ_SIZE];          // shared, because a read is consumed at once
    uint8_t write_buffer[2 * SERVER_WRITE_SIZE]; // and what the socket doesn't take is copied
};

// Call it before there is a second thread. The loop reads the signals from a descriptor, so no
// handler ever runs, and one that comes while the daemon starts or ends just waits.
void server_block_signals(void);

// Once it has listeners, the loop runs until the server has drained. Whatever the result,
// server_close follows.
bool server_open(struct server *server, uv_loop_t *loop, struct service *service,
                 struct access *access, const struct server_settings *settings);
// The loop must run once more before the memory goes.
void server_close(struct server *server);

// Takes no new work, and closes each connection once its calls have ended.
void server_drain(struct server *server, const char *reason);

// Closes the sockets that asked for Stop, which tells their clients that all else is released.
void server_dismiss_witnesses(struct server *server);

#endif
