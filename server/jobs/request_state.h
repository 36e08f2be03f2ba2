// The inside of a request, shared by the file that leads it and the one that replies.
#ifndef KILN_JOBS_REQUEST_STATE_H
#define KILN_JOBS_REQUEST_STATE_H

#include "server/jobs/delivery.h"
#include "server/jobs/fetch.h"
#include "server/jobs/job.h"
#include "server/jobs/report.h"
#include "server/jobs/request.h"

enum phase { STARTING, LOOKING_UP, UPLOADING, IMPORTING, WAITING, DELIVERING, REPORTING, FINISHED };

enum { HEADLINE_SIZE = 256 };

struct request {
    struct service *service;
    enum request_kind kind;
    struct requester requester;
    struct request_peer peer;
    enum phase phase;
    bool input_has_ended, is_closed;
    char headline[HEADLINE_SIZE]; // the first line of the first error

    // While the task is with a pool, it owns the order, the delivery and the reporter's failure.
    struct task task;
    struct pool *pool;
    void (*run_task)(struct task *task);
    void (*after_task)(struct request *request);
    struct reporter reporter;
    struct order *order;
    struct delivery delivery;
    struct report_reader report;
    struct wire_bytes document; // what is left to send of it

    struct fetch_waiter fetch_waiter;
    bool has_heard_of_trouble; // with the shared cache
    struct waiter waiter;
    kiln_v1_CompileResponse_Artifact_Cache outcome;
};

static inline bool wants_document(const struct request *request) {
    return request->kind >= REQUEST_LINK;
}

// Runs `run` on a pool, and then, unless it has failed, `after` on the loop.
void request_submit(struct request *request, struct pool *pool, void (*run)(struct task *),
                    void (*after)(struct request *));
void request_succeed(struct request *request);

// These send nothing once the request has finished.
void reply_send(struct request *request, const kiln_v1_CompileResponse *message);
void reply_with_progress(struct request *request, const char *stage);
void reply_with_diagnostic(struct request *request,
                           kiln_v1_CompileResponse_Diagnostic_Severity severity,
                           struct wire_bytes text);
// `warnings` are as reporter_warnings gives them.
void reply_with_warnings(struct request *request, struct wire_bytes warnings);
// It warns once, however often it is called.
void reply_with_shared_trouble(struct request *request, const char *trouble);

// These end the request, once all is sent.
void reply_with_hash(struct request *request);
void reply_with_report(struct request *request);
void reply_with_document(struct request *request);
void reply_with_artifact(struct request *request, uint64_t kernels_compiled,
                         uint64_t kernels_reused);

#endif
