// One gRPC call on an HTTP/2 session, without I/O: messages out, messages in, and a status.
#ifndef KILN_CLIENT_LIB_STREAM_H
#define KILN_CLIENT_LIB_STREAM_H

#include "client/lib/kiln.h"
#include "client/lib/retry.h"
#include "proto/grpc.h"

#include <nghttp2/nghttp2.h>

// What a method's caller supplies. A callback that returns false has filled the stream's error.
struct stream_handler {
    const char *path;
    void *user;
    // Called whenever there is room to send. It may call stream_send once, and stream_finish. If it
    // does neither, it is next asked after a message has arrived.
    bool (*produce)(void *user);
    // The message lasts until this returns.
    bool (*consume)(void *user, struct wire_bytes message);
    // Prepares to send everything again, and forgets what has arrived. Returns false, with the
    // error untouched, if that can't be undone.
    bool (*rewind)(void *user);
    const char *route;      // the value of the routing header, or null
    bool is_for_one_daemon; // no other may get the call in its place
};

// Set `handler` and `error`, and zero the rest.
struct stream {
    struct stream_handler handler;
    struct kiln_error *error;
    int32_t id;
    uint64_t deadline; // the one that the daemon was told, or 0
    uint8_t *outgoing;
    size_t outgoing_size, outgoing_sent;
    struct grpc_reader reader;
    bool finished;        // we have no more to send
    bool ended;           // the peer has no more to send
    bool failed;          // on this side; `error` says how
    bool answered;        // a message has arrived
    uint64_t http_status; // or 0
    bool is_grpc;         // by the response's content type
    bool has_status;      // and so the next two
    enum grpc_status status;
    char message[KILN_MESSAGE_SIZE];
    uint64_t retry_milliseconds; // if not 0, the daemon is busy and asks for this pause
};

struct stream_headers {
    const char *scheme, *authority;
    const char *authorization; // or null
    uint64_t timeout;          // in milliseconds, or 0 for none
};

// Routes a session's events to the streams that stream_submit starts on it.
void stream_set_callbacks(nghttp2_session_callbacks *callbacks);

bool stream_submit(struct stream *stream, nghttp2_session *session,
                   const struct stream_headers *given);

bool stream_send(struct stream *stream, const pb_msgdesc_t *fields, const void *message);
void stream_finish(struct stream *stream);

// Fails the stream for a response that breaks the protocol.
bool stream_reject(struct stream *stream, const char *fault);

// Turns the way that the stream ended into an error. `peer` is the address for messages.
bool stream_check_outcome(const struct stream *stream, const char *peer);

// For a stream whose outcome was a failure, on a connection that did speak HTTP/2.
enum setback stream_setback(const struct stream *stream);

// Detaches the stream from its session, which may then carry another.
void stream_release(struct stream *stream, nghttp2_session *session);

#endif
