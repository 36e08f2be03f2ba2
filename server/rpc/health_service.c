// Serves grpc.health.v1.Health.
#include "proto/health.pb.h"
#include "server/rpc/methods.h"

static void send_status(struct call *call,
                        grpc_health_v1_HealthCheckResponse_ServingStatus status) {
    call_send(call, grpc_health_v1_HealthCheckResponse_fields,
              &(grpc_health_v1_HealthCheckResponse){status});
}

// Returns false, and ends the call, if the message is malformed.
static bool look_up(struct call *call, struct wire_bytes message,
                    grpc_health_v1_HealthCheckResponse_ServingStatus *status) {
    grpc_health_v1_HealthCheckRequest request;
    if (!wire_decode(message, grpc_health_v1_HealthCheckRequest_fields, &request)) {
        call_finish(call, GRPC_INVALID_ARGUMENT, "the HealthCheckRequest is malformed");
        return false;
    }
    if (request.service.size > 0 && !wire_equals(request.service, "kiln.v1.Compiler") &&
        !wire_equals(request.service, "kiln.v1.Cache"))
        *status = grpc_health_v1_HealthCheckResponse_ServingStatus_SERVICE_UNKNOWN;
    else if (call->connection->server->phase != SERVER_SERVING)
        *status = grpc_health_v1_HealthCheckResponse_ServingStatus_NOT_SERVING;
    else
        *status = grpc_health_v1_HealthCheckResponse_ServingStatus_SERVING;
    return true;
}

static void answer_check(struct call *call, struct wire_bytes message) {
    grpc_health_v1_HealthCheckResponse response;
    if (!look_up(call, message, &response.status))
        return;
    if (response.status == grpc_health_v1_HealthCheckResponse_ServingStatus_SERVICE_UNKNOWN)
        call_finish(call, GRPC_NOT_FOUND, "the daemon has no such service");
    else
        call_reply(call, grpc_health_v1_HealthCheckResponse_fields, &response);
}

// A watch never ends by itself, so it would hold up the daemon's exit.
static void end_watch(struct call *call) {
    bool was_serving = call->state != NULL;
    if (was_serving)
        send_status(call, grpc_health_v1_HealthCheckResponse_ServingStatus_NOT_SERVING);
    call_finish(call, GRPC_UNAVAILABLE, STOPPING_MESSAGE);
}

static void start_watch(struct call *call, struct wire_bytes message) {
    grpc_health_v1_HealthCheckResponse_ServingStatus status;
    if (call->has_received || !look_up(call, message, &status))
        return;
    send_status(call, status);
    if (status == grpc_health_v1_HealthCheckResponse_ServingStatus_SERVING)
        call->state = call;
    if (call->connection->server->phase != SERVER_SERVING)
        end_watch(call);
}

const struct method health_methods[] = {
    {.path = "/grpc.health.v1.Health/Check", .receive = answer_check, .right = RIGHT_NONE},
    {.path = "/grpc.health.v1.Health/Watch",
     .receive = start_watch,
     .drain = end_watch,
     .right = RIGHT_NONE},
    {0},
};
