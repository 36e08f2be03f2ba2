// Queues compiles fairly, and shares each among the requests that want its key.
#include "server/jobs/job.h"

#include "server/base/log.h"
#include "server/jobs/build.h"

#include <stdlib.h>

enum { MIN_RETRY_MILLISECONDS = 100, MAX_RETRY_MILLISECONDS = 10000 };

struct job {
    TAILQ_ENTRY(job) link;
    struct lane ticket;
    bool is_joinable;
    LIST_HEAD(, waiter) waiters;
    struct note_list diagnostics; // for those who join later
    char stage[32];
    uint64_t queue_time, start_time, end_time; // in nanoseconds; the worker sets the last two

    struct task task;
    struct build build;
    struct artifact *artifact;
};

// On a worker.

static void log_compile(const struct job *job) {
    const struct build *build = &job->build;
    char key[DIGEST_HEX_SIZE];
    digest_to_hex(&build->order->key, key)[16] = '\0';
    log_event(LEVEL_INFO, job->artifact ? "compiled" : "gave up",
              LOG_FIELDS(LOG_TEXT("key", key), LOG_TEXT("namespace", build->order->namespace),
                         LOG_TEXT("status", grpc_status_name(build->reporter.failure.status)),
                         LOG_NUMBER("milliseconds", (job->end_time - job->start_time) / 1000000),
                         LOG_NUMBER("bytes", job->artifact ? job->artifact->size : 0),
                         LOG_NUMBER("kernels_compiled", build->kernels_compiled),
                         LOG_NUMBER("kernels_reused", build->kernels_reused)));
}

static void compile(struct job *job) {
    const struct order *order = job->build.order;
    order_count(order, COUNT_COMPILES, 1);
    order_count(order, COUNT_COMPILES_RUNNING, 1);
    reporter_start_clock(&job->build.reporter, order->service->settings.limits.compile_time);
    job->artifact = build_artifact(&job->build);
    job->end_time = uv_hrtime();
    order_count(order, COUNT_COMPILES_RUNNING, -1);
    log_compile(job);
}

static void run_job(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    const struct order *order = job->build.order;
    struct service *service = order->service;
    budget_take(&service->budget);
    job->start_time = uv_hrtime();
    order_count(order, COUNT_COMPILES_QUEUED, -1);
    // An equal job may have ended between this one's lookup and its start.
    struct cache_address address = order_address(order);
    job->artifact = order->dump || order->met_damage ? NULL : artifact_find(service, &address);
    order_count(order, job->artifact ? COUNT_HITS : COUNT_MISSES, 1);
    if (!job->artifact && reporter_proceed(&job->build.reporter))
        compile(job);
    budget_return(&service->budget);
}

// Scheduling.

static void end_job(struct job *job) {
    struct build *build = &job->build;
    struct job_result result = {job->artifact, &build->reporter.failure, build->kernels_compiled,
                                build->kernels_reused};
    if (!job->start_time)
        order_count(build->order, COUNT_COMPILES_QUEUED, -1);
    if (job->ticket.parent)
        lanes_remove(&job->ticket);
    TAILQ_REMOVE(&build->order->service->jobs, job, link);
    for (struct waiter *waiter; (waiter = LIST_FIRST(&job->waiters));) {
        LIST_REMOVE(waiter, link);
        waiter->job = NULL;
        waiter->done(waiter, &result);
    }
    artifact_release(job->artifact);
    notes_free(&job->diagnostics);
    reporter_forget_warnings(&build->reporter);
    order_discard(build->order);
    free(job);
}

static void dispatch(struct service *service) {
    for (struct lane *ticket; service->dispatched < service->settings.workers &&
                              (ticket = lanes_take(&service->queue));) {
        service->dispatched++;
        pool_submit(service->workers, &CONTAINER_OF(ticket, struct job, ticket)->task);
    }
}

static void finish_job(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct service *service = job->build.order->service;
    if (job->end_time) {
        uint64_t nanoseconds = job->end_time - job->start_time;
        histogram_add(&service->queue_times, job->start_time - job->queue_time);
        histogram_add(&service->compile_times, nanoseconds);
        service->recent_compile_time = (3 * service->recent_compile_time + nanoseconds) / 4;
    }
    end_job(job);
    service->dispatched--;
    dispatch(service);
}

// The hint is about how long it takes until a place comes free.
static bool refuse(const struct service *service, struct failure *failure) {
    uint64_t hint = service->recent_compile_time / 1000000 / service->settings.workers;
    hint = hint < MIN_RETRY_MILLISECONDS   ? MIN_RETRY_MILLISECONDS
           : hint > MAX_RETRY_MILLISECONDS ? MAX_RETRY_MILLISECONDS
                                           : hint;
    return fail_as_busy(failure, hint, "max-queue", service->settings.limits.queue);
}

static bool enqueue(const struct order *order, struct lane *ticket, struct failure *failure) {
    uint64_t keys[LANE_LEVELS];
    requester_lanes(&order->requester, keys);
    return lanes_add(&order->service->queue, keys, ticket) || fail_for_memory(failure);
}

// The ticket that must go now that `newcomer` has come, or NULL if there is room.
static struct lane *find_surplus(struct service *service, const struct lane *newcomer) {
    bool has_room = service->dispatched < service->settings.workers ||
                    service->queue.tickets <= service->settings.limits.queue;
    return has_room ? NULL : lanes_find_surplus(&service->queue, newcomer);
}

bool job_check_room(const struct order *order, struct failure *failure) {
    struct lane trial;
    if (!enqueue(order, &trial, failure))
        return false;
    bool is_surplus = find_surplus(order->service, &trial) == &trial;
    lanes_remove(&trial);
    return !is_surplus || refuse(order->service, failure);
}

// Sharing.

static void broadcast(struct reporter *reporter, struct note *note) {
    struct job *job = CONTAINER_OF(reporter, struct job, build.reporter);
    const kiln_v1_CompileResponse *message = &note->message;
    for (struct waiter *waiter = LIST_FIRST(&job->waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        waiter->hear(waiter, message);
    if (message->which_kind == kiln_v1_CompileResponse_progress_tag)
        snprintf(job->stage, sizeof job->stage, "%.*s", (int)message->kind.progress.stage.size,
                 message->kind.progress.stage.data);
    if (message->which_kind == kiln_v1_CompileResponse_diagnostic_tag)
        STAILQ_INSERT_TAIL(&job->diagnostics, note, link);
    else
        free(note);
}

static void add_waiter(struct job *job, struct waiter *waiter) {
    waiter->job = job;
    LIST_INSERT_HEAD(&job->waiters, waiter, link);
}

static void displace(struct job *job) {
    refuse(job->build.order->service, &job->build.reporter.failure);
    end_job(job);
}

bool job_start(struct order *order, struct waiter *waiter, struct failure *failure) {
    struct service *service = order->service;
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return fail_for_memory(failure);
    if (!job_check_room(order, failure) || !enqueue(order, &job->ticket, failure)) {
        free(job);
        return false;
    }
    STAILQ_INIT(&job->diagnostics);
    job->task = (struct task){.run = run_job, .done = finish_job, .request = order->requester.id};
    job->build.order = order;
    job->build.reporter.mailbox = &service->mailbox;
    job->build.reporter.receive = broadcast;
    job->is_joinable = !order->dump;
    job->queue_time = uv_hrtime();
    TAILQ_INSERT_TAIL(&service->jobs, job, link);
    add_waiter(job, waiter);
    order_count(order, COUNT_COMPILES_QUEUED, 1);
    struct lane *surplus = find_surplus(service, &job->ticket);
    if (surplus)
        displace(CONTAINER_OF(surplus, struct job, ticket));
    dispatch(service);
    return true;
}

static bool can_join(const struct job *job, const struct order *order) {
    const struct order *own = job->build.order;
    return job->is_joinable && digest_equal(&own->key, &order->key) &&
           own->requester.tenant == order->requester.tenant;
}

bool job_join(const struct order *order, struct waiter *waiter) {
    struct job *job = order->dump ? NULL : TAILQ_FIRST(&order->service->jobs);
    while (job && !can_join(job, order))
        job = TAILQ_NEXT(job, link);
    if (!job)
        return false;
    add_waiter(job, waiter);
    for (const struct note *note = STAILQ_FIRST(&job->diagnostics); note;
         note = STAILQ_NEXT(note, link))
        waiter->hear(waiter, &note->message);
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
    job->is_joinable = false;
    job->build.reporter.cancelled = true;
    if (job->ticket.parent)
        end_job(job);
    else
        pool_withdraw(job->build.order->service->workers, &job->task);
}

// Describing.

static kiln_v1_StatsResponse_Job describe(const struct job *job) {
    const struct order *order = job->build.order;
    kiln_v1_StatsResponse_Job description = {
        .request = wire_string(order->requester.id),
        .namespace = wire_string(order->namespace),
        .client = wire_string(order->requester.client),
        .stage = wire_string(job->stage[0] ? job->stage : "queue"),
        .seconds = (uv_hrtime() - job->queue_time) / 1000000000,
    };
    for (const struct waiter *waiter = LIST_FIRST(&job->waiters); waiter;
         waiter = LIST_NEXT(waiter, link))
        description.waiters++;
    return description;
}

size_t jobs_describe(const struct service *service, const struct tenant *tenant,
                     kiln_v1_StatsResponse_Job *descriptions, size_t capacity) {
    size_t count = 0;
    for (int is_queued = 0; is_queued <= 1; is_queued++)
        for (const struct job *job = TAILQ_FIRST(&service->jobs); job && count < capacity;
             job = TAILQ_NEXT(job, link))
            if ((job->ticket.parent != NULL) == is_queued &&
                (!tenant || job->build.order->requester.tenant == tenant))
                descriptions[count++] = describe(job);
    return count;
}
