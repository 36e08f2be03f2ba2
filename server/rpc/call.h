// One gRPC call: an HTTP/2 stream, as messages in and messages and a status out.
#ifndef KILN_RPC_CALL_H
#define KILN_RPC_CALL_H

#include "proto/grpc.h"
#include "server/rpc/connection.h"

struct call;

// What a method does at each event. All but `receive` may be null. After call_finish only `close`
// is called, exactly once, and never from within a function of this header that a method calls.
struct method {
    const char *path;
    void (*open)(struct call *call);
    void (*receive)(struct call *call, struct wire_bytes message);
    void (*end_input)(struct call *call); // if null, a call needs at least one message
    void (*resume)(struct call *call);    // it has room again
    void (*drain)(struct call *call);     // the server is stopping
    void (*close)(struct call *call);
    // Whether it can't go on until the client sends more. If null, that is until one message.
    bool (*awaits_input)(const struct call *call);
    enum right right; // the least that a caller needs
};

// What the request's headers said.
struct call_headers {
    size_t size;
    bool is_post, is_grpc, has_timeout, has_bad_timeout;
    uint64_t timeout;
    char path[128];
    bool has_token;
    struct digest token; // so that the token itself is kept nowhere
};

struct call {
    struct connection *connection;
    const struct method *method;
    void *state; // the method's own
    // A method keeps to the requester's tenant, unless the caller has RIGHT_OPERATE.
    struct caller caller;
    struct requester requester;
    const char *name;    // the method's, or null if there is no such
    const char *outcome; // null, or a constant word for the log
    struct digest key;   // zero, or the artifact's for the log

    LIST_ENTRY(call) link;
    int32_t stream;
    struct call_headers headers;
    uv_timer_t deadline;
    struct grpc_reader reader;
    bool has_received;
    uint64_t start_time;              // in nanoseconds
    uint64_t progress_time, progress; // when the peer last kept up, and the bytes moved since

    STAILQ_HEAD(, outgoing) queue;
    size_t queued_bytes;
    bool has_responded, is_finished, has_sent_status;
    enum grpc_status status;
    uint64_t retry_milliseconds;
    char message[1024]; // percent-encoded; stock clients lose a much longer one
};

// For methods. Messages are encoded at once, and sent in order. If one can't be, the call fails.
void call_send(struct call *call, const pb_msgdesc_t *fields, const void *message);
void call_finish(struct call *call, enum grpc_status status, const char *message);
// The same with the hint, if it has one, that tells a client when to try again.
void call_fail(struct call *call, const struct failure *failure);
// Sends the only message of a unary call.
void call_reply(struct call *call, const pb_msgdesc_t *fields, const void *message);
// Whether the client is keeping up with what has been sent.
bool call_has_room(const struct call *call);

// The only namespace that the caller may see, or null for all.
const struct tenant *call_view(const struct call *call);

// For the connection.
struct call *call_create(struct connection *connection, int32_t stream);

void call_add_data(struct call *call, struct wire_bytes data);
void call_end_input(struct call *call);
void call_end_output(struct call *call); // the status has been sent
void call_drain(struct call *call);
void call_tick(struct call *call);
void call_destroy(struct call *call);

// For admission.
void call_open(struct call *call, const struct method *method);
void call_finish_as(struct call *call, const char *http_status, enum grpc_status status,
                    const char *message);

#endif
