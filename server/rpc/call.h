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
};

// What the request's headers said.
struct call_headers {
    size_t size;
    bool is_post, is_grpc, has_timeout, has_bad_timeout;
    uint64_t timeout;
    char path[128];
};

struct call {
    struct connection *connection;
    const struct method *method;
    void *state; // the method's own

    LIST_ENTRY(call) link;
    int32_t stream;
    struct call_headers headers;
    uv_timer_t deadline;
    struct grpc_reader reader;
    bool has_received;

    STAILQ_HEAD(, outgoing) queue;
    size_t queued_bytes;
    bool has_responded, is_finished;
    enum grpc_status status;
    char message[1024]; // percent-encoded; stock clients lose a much longer one
};

// For methods. Messages are encoded at once, and sent in order. If one can't be, the call fails.
void call_send(struct call *call, const pb_msgdesc_t *fields, const void *message);
void call_finish(struct call *call, enum grpc_status status, const char *message);
// Sends the only message of a unary call.
void call_reply(struct call *call, const pb_msgdesc_t *fields, const void *message);
// Whether the client is keeping up with what has been sent.
bool call_has_room(const struct call *call);

// For the connection.
struct call *call_create(struct connection *connection, int32_t stream);
void call_add_header(struct call *call, struct wire_bytes name, struct wire_bytes value);
void call_begin(struct call *call);
void call_add_data(struct call *call, struct wire_bytes data);
void call_end_input(struct call *call);
void call_drain(struct call *call);
void call_destroy(struct call *call);

#endif
