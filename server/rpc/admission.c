// Checks a call's headers and its caller's rights, and keeps the record of calls.
#include "server/rpc/admission.h"

#include "server/base/log.h"
#include "server/rpc/methods.h"

#include <ctype.h>
#include <strings.h>

enum {
    HEADER_OVERHEAD = 32, // as RFC 9113 counts a list's size
    SURPLUS_RETRY_MILLISECONDS = 1000,
};

// Headers.

static bool is_grpc_type(struct wire_bytes type) {
    const uint8_t *parameters = memchr(type.data, ';', type.size);
    if (parameters)
        type.size = (size_t)(parameters - type.data);
    return wire_equals(type, "application/grpc") || wire_equals(type, "application/grpc+proto");
}

// Any other scheme counts as a token that nobody has.
static void note_token(struct call_headers *headers, struct wire_bytes value) {
    static const char scheme[] = "Bearer ";
    size_t start = strlen(scheme);
    bool is_bearer = value.size > start && strncasecmp((char *)value.data, scheme, start) == 0;
    while (start < value.size && value.data[start] == ' ')
        start++;
    headers->has_token = true;
    headers->token =
        is_bearer ? digest_of(value.data + start, value.size - start) : (struct digest){0};
}

static void note_request_id(char id[REQUEST_ID_SIZE], struct wire_bytes value) {
    for (size_t i = 0; i < value.size; i++)
        if (!isalnum(value.data[i]) && !strchr("-_.:", value.data[i]))
            return;
    snprintf(id, REQUEST_ID_SIZE, "%.*s", (int)value.size, value.data);
}

void admission_add_header(struct call *call, struct wire_bytes name, struct wire_bytes value) {
    struct call_headers *headers = &call->headers;
    headers->size += name.size + value.size + HEADER_OVERHEAD;
    if (wire_equals(name, ":method")) {
        headers->is_post = wire_equals(value, "POST");
    } else if (wire_equals(name, ":path")) {
        snprintf(headers->path, sizeof headers->path, "%.*s", (int)value.size, value.data);
    } else if (wire_equals(name, "content-type")) {
        headers->is_grpc = is_grpc_type(value);
    } else if (wire_equals(name, "grpc-timeout")) {
        headers->has_timeout = grpc_timeout_parse(value, &headers->timeout);
        headers->has_bad_timeout |= !headers->has_timeout;
    } else if (wire_equals(name, "authorization")) {
        note_token(headers, value);
    } else if (wire_equals(name, "x-request-id")) {
        note_request_id(call->requester.id, value);
    }
}

// Deciding.

// A plain serial number would tell one team how busy the others are.
static void make_request_id(struct server *server, char id[REQUEST_ID_SIZE]) {
    server->request_seed[0]++;
    struct digest digest = digest_of(server->request_seed, sizeof server->request_seed);
    digest_to_hex(&digest, id)[16] = '\0';
}

static const struct method *find_method(const char *path) {
    const struct method *const services[] = {compiler_methods, cache_methods, health_methods,
                                             reflection_methods};
    for (size_t i = 0; i < sizeof services / sizeof *services; i++)
        for (const struct method *method = services[i]; method->path; method++)
            if (strcmp(method->path, path) == 0)
                return method;
    return NULL;
}

static bool identify(struct call *call, struct failure *failure) {
    const struct connection *connection = call->connection;
    const struct evidence evidence = {call->headers.has_token ? &call->headers.token : NULL,
                                      connection->tls, connection->is_local};
    const char *doubt = access_identify(connection->server->access, &evidence, &call->caller);
    if (doubt)
        return fail(failure, GRPC_UNAUTHENTICATED, "%s", doubt);
    struct requester *requester = &call->requester;
    snprintf(requester->client, sizeof requester->client, "%s",
             call->caller.name[0] ? call->caller.name : connection->peer);
    requester->connection = connection->serial;
    requester->may_compile = caller_has(&call->caller, RIGHT_COMPILE);
    requester->tenant = service_tenant(connection->server->service, call->caller.namespace);
    return requester->tenant || fail_for_memory(failure);
}

static bool authorize(const struct call *call, enum right needed, struct failure *failure) {
    const struct caller *caller = &call->caller;
    if (caller_has(caller, needed))
        return true;
    if (!caller->name[0])
        return fail(failure, GRPC_PERMISSION_DENIED,
                    "without tokens, %s is only for a Unix socket or loopback", call->name);
    return fail(failure, GRPC_PERMISSION_DENIED, "%s needs the right '%s', and '%s' has '%s'",
                call->name, right_name(needed), caller->name, right_name(caller->right));
}

static bool admit(struct call *call, const struct method *method, struct failure *failure) {
    if (!method)
        return fail(failure, GRPC_UNIMPLEMENTED, "this daemon has no method %s",
                    call->headers.path);
    call->name = strrchr(method->path, '/') + 1;
    if (!connection_admit(call->connection))
        return fail_as_busy(failure, SURPLUS_RETRY_MILLISECONDS, "max-connections",
                            call->connection->server->settings.max_connections);
    return method->right == RIGHT_NONE ||
           (identify(call, failure) && authorize(call, method->right, failure));
}

static void open_method(struct call *call) {
    const struct method *method = find_method(call->headers.path);
    struct failure failure = {0};
    if (admit(call, method, &failure))
        call_open(call, method);
    else
        call_fail(call, &failure);
}

// Other HTTP clients would take gRPC's usual status of 200 for a success.
void admission_decide(struct call *call) {
    const struct call_headers *headers = &call->headers;
    if (!call->requester.id[0])
        make_request_id(call->connection->server, call->requester.id);
    if (headers->size > MAX_HEADER_LIST_SIZE)
        call_finish(call, GRPC_RESOURCE_EXHAUSTED, "the request's headers are over 16 KiB");
    else if (!headers->is_post)
        call_finish_as(call, "405", GRPC_INTERNAL, "kilnd speaks gRPC, whose method is POST");
    else if (!headers->is_grpc)
        call_finish_as(call, "415", GRPC_INTERNAL,
                       "kilnd speaks gRPC, whose type is application/grpc");
    else if (headers->has_bad_timeout)
        call_finish(call, GRPC_INVALID_ARGUMENT, "the grpc-timeout header is malformed");
    else
        open_method(call);
}

// Recording.

static void remember_failure(const struct call *call, const char *message) {
    const struct server *server = call->connection->server;
    struct incident incident = {uv_now(server->loop), call->status, .method = call->name};
    memcpy(incident.request, call->requester.id, REQUEST_ID_SIZE);
    memcpy(incident.client, call->requester.client, CLIENT_NAME_SIZE);
    memcpy(incident.message, message,
           valid_text_length(message, strnlen(message, sizeof incident.message - 1)));
    history_add(&server->service->history, &incident);
    history_add(&call->requester.tenant->history, &incident);
}

// Probes and dashboards would drown the rest.
static enum log_level level_of(const struct call *call) {
    bool is_routine = !call->requester.tenant || strcmp(call->name, "Stats") == 0;
    if (call->status == GRPC_OK || call->status == GRPC_CANCELLED)
        return is_routine ? LEVEL_DEBUG : LEVEL_INFO;
    return call->name && (call->status == GRPC_INTERNAL || call->status == GRPC_DATA_LOSS)
               ? LEVEL_ERROR
               : LEVEL_WARNING;
}

void admission_conclude(struct call *call, const char *message) {
    struct server *server = call->connection->server;
    uint64_t nanoseconds = uv_hrtime() - call->start_time;
    char key[DIGEST_HEX_SIZE] = "";
    server->calls_ended[call->status]++;
    if (call->outcome)
        digest_to_hex(&call->key, key)[16] = '\0';
    if (call->outcome && call->status == GRPC_OK && strcmp(call->outcome, "hit") == 0)
        histogram_add(&server->service->hit_times, nanoseconds);
    if (call->requester.tenant && call->status != GRPC_OK && call->status != GRPC_CANCELLED)
        remember_failure(call, message);
    log_event(
        level_of(call), "call ended",
        LOG_FIELDS(LOG_TEXT("request", call->requester.id),
                   LOG_TEXT("method", call->name ? call->name : ""),
                   LOG_TEXT("status", grpc_status_name(call->status)),
                   LOG_TEXT("cache", call->outcome ? call->outcome : ""), LOG_TEXT("key", key),
                   LOG_TEXT("namespace", call->caller.namespace),
                   LOG_TEXT("caller", call->caller.name), LOG_TEXT("peer", call->connection->peer),
                   LOG_NUMBER("microseconds", nanoseconds / 1000), LOG_TEXT("error", message)));
}
