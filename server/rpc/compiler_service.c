// Serves kiln.v1.Compiler.
#include "server/compiler/compiler.h"
#include "server/jobs/request.h"
#include "server/rpc/methods.h"

enum { MAX_TARGETS = 64 };

static const char default_namespace[] = "default";

static void send_response(void *call, const kiln_v1_CompileResponse *message) {
    call_send(call, kiln_v1_CompileResponse_fields, message);
}

static bool has_room(void *call) {
    return call_has_room(call);
}

static void finish(void *call, enum grpc_status status, const char *message) {
    call_finish(call, status, message);
}

static void open_request(struct call *call, enum request_kind kind) {
    const struct server *server = call->connection->server;
    struct request_peer peer = {call, send_response, has_room, finish};
    call->state = request_open(server->service, kind, default_namespace, &peer);
    if (!call->state)
        call_finish(call, GRPC_RESOURCE_EXHAUSTED, "the daemon is out of memory");
    else if (server->is_draining)
        request_fail(call->state, &(struct failure){GRPC_UNAVAILABLE, STOPPING_MESSAGE});
}

static void open_compile(struct call *call) {
    open_request(call, REQUEST_COMPILE);
}

static void open_hash(struct call *call) {
    open_request(call, REQUEST_HASH);
}

static void open_check(struct call *call) {
    open_request(call, REQUEST_CHECK);
}

static void open_analyze(struct call *call) {
    open_request(call, REQUEST_ANALYZE);
}

static void receive(struct call *call, struct wire_bytes message) {
    request_receive(call->state, message);
}

static void end_input(struct call *call) {
    request_end_input(call->state);
}

static void resume(struct call *call) {
    request_resume(call->state);
}

static void close_request(struct call *call) {
    if (call->state)
        request_close(call->state);
}

static kiln_v1_StatsResponse_Counter counter(const char *name, uint64_t value) {
    return (kiln_v1_StatsResponse_Counter){wire_string(name), value};
}

static void answer_stats(struct call *call, struct wire_bytes message) {
    (void)message;
    const struct server *server = call->connection->server;
    const struct service_counters *counters = &server->service->counters;
    struct cache_totals cache = cache_measure(server->service->settings.cache);
    const kiln_v1_StatsResponse_Counter list[] = {
        counter("requests", counters->requests),
        counter("hits", counters->hits),
        counter("misses", counters->misses),
        counter("joined", counters->joined),
        counter("failures", counters->failures),
        counter("cancellations", counters->cancellations),
        counter("uploaded_bytes", counters->uploaded_bytes),
        counter("workers", server->service->settings.workers),
        counter("compiles", counters->compiles),
        counter("compiles_running", counters->compiles_running),
        counter("compiles_queued", counters->compiles_queued),
        counter("kernels_compiled", counters->kernels_compiled),
        counter("kernels_reused", counters->kernels_reused),
        counter("cache_artifacts", cache.entries[CACHE_ARTIFACT]),
        counter("cache_kernels", cache.entries[CACHE_KERNEL]),
        counter("cache_graph_hashes", cache.entries[CACHE_GRAPH_HASH]),
        counter("cache_bytes", cache.bytes),
        counter("cache_limit_bytes", cache.limit),
        counter("evictions", cache.evictions),
        counter("uptime_seconds", (uv_now(server->loop) - server->start_time) / 1000),
    };
    kiln_v1_StatsResponse response = {
        .version = wire_string(KILN_VERSION),
        .counters = WIRE_LIST(list, sizeof list / sizeof *list),
    };
    call_reply(call, kiln_v1_StatsResponse_fields, &response);
}

static void answer_targets(struct call *call, struct wire_bytes message) {
    (void)message;
    kiln_v1_TargetsResponse_Target targets[MAX_TARGETS];
    size_t count = 0;
    for (const char *name, *description;
         count < MAX_TARGETS && compiler_describe_target(count, &name, &description); count++)
        targets[count] =
            (kiln_v1_TargetsResponse_Target){wire_string(name), wire_string(description)};
    kiln_v1_TargetsResponse response = {.targets = WIRE_LIST(targets, count)};
    call_reply(call, kiln_v1_TargetsResponse_fields, &response);
}

static void answer_stop(struct call *call, struct wire_bytes message) {
    (void)message;
    if (!call->connection->is_local) {
        call_finish(call, GRPC_PERMISSION_DENIED,
                    "the daemon can be stopped only over a Unix socket or loopback");
        return;
    }
    connection_make_witness(call->connection);
    call_reply(call, kiln_v1_StopResponse_fields, &(kiln_v1_StopResponse){0});
    server_drain(call->connection->server, "a client asked");
}

const struct method compiler_methods[] = {
    {"/kiln.v1.Compiler/Compile", open_compile, receive, end_input, resume, NULL, close_request},
    {"/kiln.v1.Compiler/Hash", open_hash, receive, end_input, resume, NULL, close_request},
    {"/kiln.v1.Compiler/Check", open_check, receive, end_input, resume, NULL, close_request},
    {"/kiln.v1.Compiler/Analyze", open_analyze, receive, end_input, resume, NULL, close_request},
    {.path = "/kiln.v1.Compiler/Stats", .receive = answer_stats},
    {.path = "/kiln.v1.Compiler/Targets", .receive = answer_targets},
    {.path = "/kiln.v1.Compiler/Stop", .receive = answer_stop},
    {0},
};
