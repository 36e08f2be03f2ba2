// Serves kiln.v1.Compiler.
#include "proto/cache_answer.h"
#include "server/compiler/compiler.h"
#include "server/jobs/request.h"
#include "server/rpc/methods.h"
#include "server/rpc/stats.h"

enum { MAX_TARGETS = 64 };

static void note_artifact(struct call *call, const kiln_v1_CompileResponse_Artifact *artifact) {
    call->outcome = cache_answer_name(artifact->cache);
    if (artifact->key.size == DIGEST_SIZE)
        memcpy(&call->key, artifact->key.data, DIGEST_SIZE);
}

static void send_response(void *call, const kiln_v1_CompileResponse *message) {
    if (message->which_kind == kiln_v1_CompileResponse_artifact_tag)
        note_artifact(call, &message->kind.artifact);
    call_send(call, kiln_v1_CompileResponse_fields, message);
}

static bool has_room(void *call) {
    return call_has_room(call);
}

static void finish(void *call, const struct failure *outcome) {
    call_fail(call, outcome);
}

static void open_request(struct call *call, enum request_kind kind) {
    // Another daemon can take the request at once, so the user is to see no error.
    static const struct failure stopping = {GRPC_UNAVAILABLE, STOPPING_MESSAGE,
                                            .retry_milliseconds = 1};
    const struct server *server = call->connection->server;
    struct request_peer peer = {call, send_response, has_room, finish};
    call->state = request_open(server->service, kind, &call->requester, &peer);
    if (!call->state)
        call_finish(call, GRPC_RESOURCE_EXHAUSTED, NO_MEMORY_MESSAGE);
    else if (server->phase == SERVER_DRAINING)
        request_fail(call->state, &stopping);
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

static void open_link(struct call *call) {
    open_request(call, REQUEST_LINK);
}

static void open_resolve(struct call *call) {
    open_request(call, REQUEST_RESOLVE);
}

static void open_convert(struct call *call) {
    open_request(call, REQUEST_CONVERT);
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

static bool awaits_input(const struct call *call) {
    return request_awaits_input(call->state);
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
    connection_make_witness(call->connection);
    call_reply(call, kiln_v1_StopResponse_fields, &(kiln_v1_StopResponse){0});
    server_drain(call->connection->server, "a client asked");
}

#define EXCHANGE(name, opener, needed)                                                      \
    {                                                                                       \
        "/kiln.v1.Compiler/" name, opener, receive, end_input, resume, NULL, close_request, \
            awaits_input, needed                                                            \
    }

// With only the right to read, a request gets no further than the lookup.
const struct method compiler_methods[] = {
    EXCHANGE("Compile", open_compile, RIGHT_READ),
    EXCHANGE("Hash", open_hash, RIGHT_READ),
    EXCHANGE("Check", open_check, RIGHT_COMPILE),
    EXCHANGE("Analyze", open_analyze, RIGHT_COMPILE),
    EXCHANGE("Link", open_link, RIGHT_COMPILE),
    EXCHANGE("Resolve", open_resolve, RIGHT_COMPILE),
    EXCHANGE("Convert", open_convert, RIGHT_COMPILE),
    {.path = "/kiln.v1.Compiler/Stats", .receive = answer_stats, .right = RIGHT_READ},
    {.path = "/kiln.v1.Compiler/Targets", .receive = answer_targets, .right = RIGHT_READ},
    {.path = "/kiln.v1.Compiler/Stop", .receive = answer_stop, .right = RIGHT_OPERATE},
    {0},
};
