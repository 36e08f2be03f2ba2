// Speaks gRPC on one stream: frames its messages and sends its status.
#include "server/rpc/call.h"

#include "server/rpc/admission.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    QUEUE_LIMIT = 2 << 20,
    LEAST_PROGRESS = 64 << 10, // within each stall-timeout, so that a trickle doesn't pass
    CLOSING_MILLISECONDS = 5000,
};

// The texts of the status's headers.
struct status_text {
    char code[4], retry[24];
};

struct outgoing {
    STAILQ_ENTRY(outgoing) link;
    uint8_t *frame;
    size_t size, sent;
};

// Responding.

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static size_t describe_response(const struct call *call, nghttp2_nv *headers,
                                const char *http_status) {
    headers[0] = header(":status", http_status);
    headers[1] = header("content-type", "application/grpc");
    headers[2] = header("grpc-accept-encoding", "identity");
    headers[3] = header("x-request-id", call->requester.id);
    return 4;
}

static size_t describe_status(const struct call *call, nghttp2_nv *headers,
                              struct status_text *text) {
    snprintf(text->code, sizeof text->code, "%u", (uint8_t)call->status);
    snprintf(text->retry, sizeof text->retry, "%" PRIu64, call->retry_milliseconds);
    headers[0] = header("grpc-status", text->code);
    headers[1] = header("grpc-message", call->message);
    headers[2] = header("grpc-retry-pushback-ms", text->retry);
    return call->retry_milliseconds ? 3 : call->message[0] ? 2 : 1;
}

static void drop_first_message(struct call *call) {
    struct outgoing *first = STAILQ_FIRST(&call->queue);
    STAILQ_REMOVE_HEAD(&call->queue, link);
    free(first->frame);
    free(first);
}

static size_t take_queued(struct call *call, uint8_t *buffer, size_t capacity) {
    size_t filled = 0;
    while (filled < capacity && !STAILQ_EMPTY(&call->queue)) {
        struct outgoing *first = STAILQ_FIRST(&call->queue);
        size_t rest = first->size - first->sent;
        size_t size = rest < capacity - filled ? rest : capacity - filled;
        memcpy(buffer + filled, first->frame + first->sent, size);
        filled += size;
        first->sent += size;
        if (first->sent == first->size)
            drop_first_message(call);
    }
    call->queued_bytes -= filled;
    call->progress += filled;
    return filled;
}

static bool is_active(const struct call *call) {
    return call->method && !call->is_finished;
}

static ssize_t provide_data(nghttp2_session *session, int32_t stream, uint8_t *buffer,
                            size_t capacity, uint32_t *flags, nghttp2_data_source *source,
                            void *user) {
    (void)user;
    struct call *call = source->ptr;
    bool was_full = !call_has_room(call);
    size_t size = take_queued(call, buffer, capacity);
    if (was_full && call_has_room(call) && is_active(call) && call->method->resume)
        call->method->resume(call);
    if (call->is_finished && STAILQ_EMPTY(&call->queue)) {
        nghttp2_nv trailers[3];
        struct status_text text;
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, stream, trailers,
                                   describe_status(call, trailers, &text)))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        return (ssize_t)size;
    }
    return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
}

// A call that ends without a message gets its status in the only header block.
static void respond(struct call *call, const char *http_status) {
    nghttp2_session *session = call->connection->session;
    nghttp2_nv headers[7];
    struct status_text text;
    size_t count = describe_response(call, headers, http_status);
    if (call->is_finished)
        count += describe_status(call, headers + count, &text);
    nghttp2_data_provider provider = {.source.ptr = call, .read_callback = provide_data};
    call->has_responded = true;
    if (nghttp2_submit_response(session, call->stream, headers, count,
                                call->is_finished ? NULL : &provider) != 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, call->stream, NGHTTP2_INTERNAL_ERROR);
}

static void push(struct call *call, const char *http_status) {
    if (call->has_responded)
        nghttp2_session_resume_data(call->connection->session, call->stream);
    else
        respond(call, http_status);
    connection_wake(call->connection);
}

void call_finish_as(struct call *call, const char *http_status, enum grpc_status status,
                    const char *message) {
    if (call->is_finished)
        return;
    call->is_finished = true;
    call->status = status;
    grpc_message_encode(message, call->message, sizeof call->message);
    admission_conclude(call, message);
    push(call, http_status);
}

void call_finish(struct call *call, enum grpc_status status, const char *message) {
    call_finish_as(call, "200", status, message);
}

void call_fail(struct call *call, const struct failure *failure) {
    if (!call->is_finished)
        call->retry_milliseconds = failure->retry_milliseconds;
    call_finish(call, failure->status, failure->text);
}

void call_send(struct call *call, const pb_msgdesc_t *fields, const void *message) {
    if (call->is_finished)
        return;
    struct outgoing *outgoing = calloc(1, sizeof *outgoing);
    if (outgoing)
        outgoing->frame = grpc_frame(fields, message, &outgoing->size);
    if (!outgoing || !outgoing->frame) {
        free(outgoing);
        call_finish(call, GRPC_RESOURCE_EXHAUSTED, "the daemon has no room for its reply");
        return;
    }
    STAILQ_INSERT_TAIL(&call->queue, outgoing, link);
    call->queued_bytes += outgoing->size;
    push(call, "200");
}

void call_reply(struct call *call, const pb_msgdesc_t *fields, const void *message) {
    call_send(call, fields, message);
    call_finish(call, GRPC_OK, "");
}

bool call_has_room(const struct call *call) {
    return call->queued_bytes < QUEUE_LIMIT;
}

// Ending.

static void close_method(struct call *call) {
    if (call->method && call->method->close)
        call->method->close(call);
    call->method = NULL;
}

// Ends the call over the method's head. Its work stops now, not when the client has read the
// status.
static void abort_call(struct call *call, enum grpc_status status, const char *message) {
    call_finish(call, status, message);
    close_method(call);
}

static void on_deadline(uv_timer_t *timer) {
    abort_call(timer->data, GRPC_DEADLINE_EXCEEDED, "the deadline has passed");
}

static void reset(struct call *call, uint32_t code) {
    nghttp2_submit_rst_stream(call->connection->session, NGHTTP2_FLAG_NONE, call->stream, code);
    connection_wake(call->connection);
}

static void on_left_open(uv_timer_t *timer) {
    reset(timer->data, NGHTTP2_NO_ERROR);
}

// The client gets time to close its side. HAProxy 2.6 passes a reset on as CANCEL, and gRPC's own
// clients then drop the part of the answer that they haven't read.
void call_end_output(struct call *call) {
    call->has_sent_status = true;
    close_method(call);
    uv_timer_start(&call->deadline, on_left_open, CLOSING_MILLISECONDS, 0);
}

void call_drain(struct call *call) {
    if (is_active(call) && call->method->drain)
        call->method->drain(call);
}

static bool awaits_peer(const struct call *call) {
    if (!is_active(call) || call->queued_bytes > 0)
        return true;
    return call->method->awaits_input ? call->method->awaits_input(call) : !call->has_received;
}

// The first stall ends the call with a status. A peer that doesn't read even that gets a reset.
void call_tick(struct call *call) {
    struct connection *connection = call->connection;
    uint64_t now = uv_now(connection->server->loop);
    uint64_t seconds = connection->server->settings.stall_timeout;
    bool keeps_up = call->has_sent_status || call->progress >= LEAST_PROGRESS || !awaits_peer(call);
    if (!keeps_up && now - call->progress_time < 1000 * seconds)
        return;
    call->progress_time = now;
    call->progress = 0;
    if (keeps_up)
        return;
    struct failure failure = {0};
    fail(&failure, GRPC_DEADLINE_EXCEEDED,
         "the client moved too little data for the daemon's stall-timeout of %" PRIu64 " seconds",
         seconds);
    if (call->is_finished)
        reset(call, NGHTTP2_CANCEL);
    abort_call(call, failure.status, failure.text);
    connection_wake(connection);
}

static void free_call(uv_handle_t *deadline) {
    free(deadline->data);
}

void call_destroy(struct call *call) {
    struct server *server = call->connection->server;
    if (!call->is_finished) {
        call->status = GRPC_CANCELLED;
        admission_conclude(call, "");
    }
    call->is_finished = true;
    close_method(call);
    while (!STAILQ_EMPTY(&call->queue))
        drop_first_message(call);
    grpc_reader_free(&call->reader);
    LIST_REMOVE(call, link);
    server->call_count--;
    server->last_activity = uv_now(server->loop);
    if (!call->connection->is_surplus)
        call->connection->idle_time = server->last_activity;
    uv_close((uv_handle_t *)&call->deadline, free_call);
}

// Receiving.

struct call *call_create(struct connection *connection, int32_t stream) {
    struct call *call = calloc(1, sizeof *call);
    if (!call)
        return NULL;
    call->connection = connection;
    call->stream = stream;
    call->caller.right = RIGHT_NONE;
    call->start_time = uv_hrtime();
    call->progress_time = uv_now(connection->server->loop);
    STAILQ_INIT(&call->queue);
    uv_timer_init(connection->server->loop, &call->deadline);
    call->deadline.data = call;
    LIST_INSERT_HEAD(&connection->calls, call, link);
    connection->server->call_count++;
    return call;
}

void call_open(struct call *call, const struct method *method) {
    call->method = method;
    if (call->headers.has_timeout)
        uv_timer_start(&call->deadline, on_deadline, call->headers.timeout, 0);
    if (method->open)
        method->open(call);
}

const struct tenant *call_view(const struct call *call) {
    return caller_has(&call->caller, RIGHT_OPERATE) ? NULL : call->requester.tenant;
}

static void abort_reading(struct call *call, enum grpc_read_result result) {
    if (result == GRPC_READ_COMPRESSED)
        abort_call(call, GRPC_UNIMPLEMENTED, "the daemon takes no compressed messages");
    else if (result == GRPC_READ_TOO_LARGE)
        abort_call(call, GRPC_RESOURCE_EXHAUSTED, "a message is over 4 MiB; send smaller chunks");
    else
        abort_call(call, GRPC_RESOURCE_EXHAUSTED, NO_MEMORY_MESSAGE);
}

void call_add_data(struct call *call, struct wire_bytes data) {
    call->progress += data.size;
    while (is_active(call)) {
        struct wire_bytes message;
        enum grpc_read_result result = grpc_read(&call->reader, &data, &message);
        if (result == GRPC_READ_MORE)
            return;
        if (result != GRPC_READ_MESSAGE) {
            abort_reading(call, result);
            return;
        }
        call->method->receive(call, message);
        call->has_received = true;
    }
}

void call_end_input(struct call *call) {
    if (!is_active(call))
        return;
    if (!grpc_reader_is_idle(&call->reader))
        abort_call(call, GRPC_INVALID_ARGUMENT, "the request ended in the middle of a message");
    else if (call->method->end_input)
        call->method->end_input(call);
    else if (!call->has_received)
        abort_call(call, GRPC_INVALID_ARGUMENT, "the request has no message");
}
