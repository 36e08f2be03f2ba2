// A compile, queued or running, and the requests that wait for it. It goes on for as long as one
// of them does. Only the loop's thread may call.
#ifndef KILN_JOBS_JOB_H
#define KILN_JOBS_JOB_H

#include "server/jobs/artifact.h"
#include "server/jobs/order.h"

struct job;

// Borrowed for the length of a call to `done`.
struct job_result {
    struct artifact *artifact; // null after a failure
    const struct failure *failure;
    uint64_t kernels_compiled, kernels_reused;
};

// Its owner provides the memory and the callbacks, which must not call back into the job.
struct waiter {
    void (*hear)(struct waiter *waiter, const kiln_v1_CompileResponse *message);
    void (*done)(struct waiter *waiter, const struct job_result *result);
    struct job *job; // null unless it is waiting
    LIST_ENTRY(waiter) link;
};

// Queues a compile of an imported order, and takes the order over unless it fails. A full queue
// refuses it, or else ends the newest job of someone who has more there.
bool job_start(struct order *order, struct waiter *waiter, struct failure *failure);
// Whether job_start would take the order now.
bool job_check_room(const struct order *order, struct failure *failure);

// Joins the job that has the order's key, if there is one, and repeats its diagnostics so far.
bool job_join(const struct order *order, struct waiter *waiter);

void job_leave(struct waiter *waiter);

// Those of one tenant, or with null of all, the running ones first. They point into the jobs.
size_t jobs_describe(const struct service *service, const struct tenant *tenant,
                     kiln_v1_StatsResponse_Job *descriptions, size_t capacity);

#endif
