// One exchange about a model or a library, from its first message to its status. It knows the
// messages, but nothing of how they travel. Only the loop's thread may call.
#ifndef KILN_JOBS_REQUEST_H
#define KILN_JOBS_REQUEST_H

#include "proto/kiln.pb.h"
#include "server/jobs/service.h"

enum request_kind {
    REQUEST_COMPILE,
    REQUEST_HASH,
    REQUEST_CHECK,
    REQUEST_ANALYZE,
    // These answer with a document.
    REQUEST_LINK,
    REQUEST_RESOLVE,
    REQUEST_CONVERT,
};

// Where a request's answers go. None of these may call back into the request, and none is called
// after `finish` or request_close.
struct request_peer {
    void *user;
    void (*send)(void *user, const kiln_v1_CompileResponse *message);
    bool (*has_room)(void *user); // if not, the request pauses until request_resume
    void (*finish)(void *user, const struct failure *outcome); // which may be GRPC_OK
};

struct request;

// Returns NULL when memory has run out.
struct request *request_open(struct service *service, enum request_kind kind,
                             const struct requester *requester, const struct request_peer *peer);
// Cancels whatever only this request still wants.
void request_close(struct request *request);

void request_receive(struct request *request, struct wire_bytes encoded);
void request_end_input(struct request *request);
void request_resume(struct request *request);
// Whether it can't go on until the client sends more.
bool request_awaits_input(const struct request *request);
// Ends the request with a diagnostic, unless the daemon is only busy.
void request_fail(struct request *request, const struct failure *failure);

#endif
