// Queues compiles, and shares each among the requests that want its key.
#include "server/jobs/job.h"

#include "server/jobs/build.h"
#include "server/jobs/log.h"

#include <inttypes.h>
#include <stdlib.h>

struct job {
    LIST_ENTRY(job) link;
    bool is_joinable;
    LIST_HEAD(, waiter) waiters;
    struct note_list diagnostics; // for those who join later

    struct task task;
    struct build build;
    bool has_started;
    struct artifact *artifact;
};

static void log_compile(const struct job *job, uint64_t nanoseconds) {
    const struct build *build = &job->build;
    char hex[DIGEST_HEX_SIZE];
    digest_to_hex(&build->order->key, hex);
    if (job->artifact)
        log_line("compiled %.16s in %" PRIu64 " ms: %" PRIu64 " bytes, %" PRIu64
                 " kernels compiled, %" PRIu64 " reused",
                 hex, nanoseconds / 1000000, job->artifact->size, build->kernels_compiled,
                 build->kernels_reused);
    else
        log_line("gave up on %.16s: %s", hex, grpc_status_name(build->reporter.failure.status));
}

static void compile(struct job *job) {
    struct service_counters *counters = &job->build.order->service->counters;
    uint64_t start = uv_hrtime();
    counters->compiles++;
    counters->compiles_running++;
    job->artifact = build_artifact(&job->build);
    counters->compiles_running--;
    log_compile(job, uv_hrtime() - start);
}

static void run_job(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    const struct order *order = job->build.order;
    struct service *service = order->service;
    budget_take(&service->budget);
    job->has_started = true;
    service->counters.compiles_queued--;
    // An equal job may have ended between this one's lookup and its start.
    struct cache_address address = order_address(order);
    job->artifact = order->dump ? NULL : artifact_find(service, &address);
    if (!job->artifact && reporter_proceed(&job->build.reporter))
        compile(job);
    budget_return(&service->budget);
}

static void close_to_joiners(struct job *job) {
    if (job->is_joinable)
        LIST_REMOVE(job, link);
    job->is_joinable = false;
}

static void finish_job(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct build *build = &job->build;
    struct job_result result = {job->artifact, &build->reporter.failure, build->kernels_compiled,
                                build->kernels_reused};
    build->order->service->counters.compiles_queued -= !job->has_started;
    close_to_joiners(job);
    for (struct waiter *waiter; (waiter = LIST_FIRST(&job->waiters));) {
        LIST_REMOVE(waiter, link);
        waiter->job = NULL;
        waiter->done(waiter, &result);
    }
    artifact_release(job->artifact);
    notes_free(&job->diagnostics);
    order_discard(build->order);
    free(job);
}

static void broadcast(struct reporter *reporter, struct note *note) {
    struct job *job = CONTAINER_OF(reporter, struct job, build.reporter);
    for (struct waiter *waiter = LIST_FIRST(&job->waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        waiter->hear(waiter, &note->message);
    if (note->message.which_kind == kiln_v1_CompileResponse_diagnostic_tag)
        STAILQ_INSERT_TAIL(&job->diagnostics, note, link);
    else
        free(note);
}

static void add_waiter(struct job *job, struct waiter *waiter) {
    waiter->job = job;
    LIST_INSERT_HEAD(&job->waiters, waiter, link);
}

bool job_start(struct order *order, struct waiter *waiter) {
    struct service *service = order->service;
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return false;
    STAILQ_INIT(&job->diagnostics);
    job->task = (struct task){.run = run_job, .done = finish_job};
    job->build.order = order;
    job->build.reporter.mailbox = &service->mailbox;
    job->build.reporter.receive = broadcast;
    job->is_joinable = !order->dump;
    if (job->is_joinable)
        LIST_INSERT_HEAD(&service->jobs, job, link);
    add_waiter(job, waiter);
    service->counters.compiles_queued++;
    pool_submit(service->workers, &job->task);
    return true;
}

static bool same_artifact(const struct order *a, const struct order *b) {
    return digest_equal(&a->key, &b->key) && strcmp(a->namespace, b->namespace) == 0;
}

static void repeat(const struct note_list *notes, struct waiter *waiter) {
    for (const struct note *note = STAILQ_FIRST(notes); note; note = STAILQ_NEXT(note, link))
        waiter->hear(waiter, &note->message);
}

bool job_join(const struct order *order, struct waiter *waiter) {
    struct job *job = order->dump ? NULL : LIST_FIRST(&order->service->jobs);
    while (job && !same_artifact(job->build.order, order))
        job = LIST_NEXT(job, link);
    if (!job)
        return false;
    add_waiter(job, waiter);
    if (!order->is_imported)
        repeat(&job->build.order->import_warnings, waiter);
    repeat(&job->diagnostics, waiter);
    return true;
}

void job_leave(struct waiter *waiter) {
    struct job *job = waiter->job;
    if (!job)
        return;
    LIST_REMOVE(waiter, link);
    waiter->job = NULL;
    if (!LIST_EMPTY(&job->waiters))
        return;
    close_to_joiners(job);
    job->build.reporter.cancelled = true;
    pool_withdraw(job->build.order->service->workers, &job->task);
}
