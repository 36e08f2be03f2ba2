// Takes a request through its phases: look up, upload, import, wait for a job, deliver.
#include "server/base/log.h"
#include "server/jobs/request_state.h"

#include <stdlib.h>

enum { INSPECTION_RETRY_MILLISECONDS = 1000 };

static void count(const struct request *request, enum counter counter) {
    request->requester.tenant->counters[counter] += request->kind == REQUEST_COMPILE;
}

static void hear_own_task(struct reporter *reporter, struct note *note) {
    reply_send(CONTAINER_OF(reporter, struct request, reporter), &note->message);
    free(note);
}

static void hear_job(struct waiter *waiter, const kiln_v1_CompileResponse *message) {
    reply_send(CONTAINER_OF(waiter, struct request, waiter), message);
}

// Ending.

static void discard_order(struct request *request) {
    order_discard(request->order);
    request->order = NULL;
}

// Lets go of everything. What a running task still owns goes when that task is done.
static void wind_up(struct request *request) {
    request->phase = FINISHED;
    fetch_leave(&request->fetch_waiter);
    job_leave(&request->waiter);
    if (request->pool) {
        request->reporter.cancelled = true;
        pool_withdraw(request->pool, &request->task);
        return;
    }
    discard_order(request);
    delivery_free(&request->delivery);
    reporter_forget_warnings(&request->reporter);
    if (request->is_closed)
        free(request);
}

void request_succeed(struct request *request) {
    static const struct failure none;
    request->peer.finish(request->peer.user, &none);
    wind_up(request);
}

void request_fail(struct request *request, const struct failure *failure) {
    if (request->phase == FINISHED)
        return;
    struct failure outcome = *failure;
    if (!failure->retry_milliseconds) {
        if (failure->text[0])
            reply_with_diagnostic(request, kiln_v1_CompileResponse_Diagnostic_Severity_ERROR,
                                  wire_string(failure->text));
        memcpy(outcome.text, request->headline, HEADLINE_SIZE);
    }
    count(request, failure->retry_milliseconds ? COUNT_REJECTIONS : COUNT_FAILURES);
    request->peer.finish(request->peer.user, &outcome);
    wind_up(request);
}

static void reject(struct request *request, enum grpc_status status, const char *text) {
    struct failure failure = {0};
    fail(&failure, status, "%s", text);
    request_fail(request, &failure);
}

void request_close(struct request *request) {
    if (request->phase != FINISHED)
        count(request, COUNT_CANCELLATIONS);
    request->is_closed = true;
    wind_up(request);
}

// Work off the loop.

static void task_done(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    request->pool = NULL;
    if (task->was_displaced)
        fail_as_busy(&request->reporter.failure, INSPECTION_RETRY_MILLISECONDS, "max-queue",
                     request->service->settings.limits.queue);
    if (request->phase == FINISHED)
        wind_up(request);
    else if (request->reporter.failure.status != GRPC_OK)
        request_fail(request, &request->reporter.failure);
    else
        request->after_task(request);
}

static void run_timed(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    reporter_start_clock(&request->reporter, request->service->settings.limits.compile_time);
    request->run_task(task);
}

static void prepare_task(struct request *request, struct pool *pool, void (*run)(struct task *),
                         void (*after)(struct request *)) {
    request->task =
        (struct task){.run = run_timed, .done = task_done, .request = request->requester.id};
    request->run_task = run;
    request->pool = pool;
    request->after_task = after;
}

void request_submit(struct request *request, struct pool *pool, void (*run)(struct task *),
                    void (*after)(struct request *)) {
    prepare_task(request, pool, run, after);
    pool_submit(pool, &request->task);
}

// For work whose length a client decides. A full queue refuses no import, which may be a hit.
static void submit_in_turn(struct request *request, struct pool *pool, void (*run)(struct task *),
                           void (*after)(struct request *)) {
    const struct service *service = request->service;
    size_t limit = pool == service->importers ? SIZE_MAX : (size_t)service->settings.limits.queue;
    uint64_t keys[LANE_LEVELS];
    requester_lanes(&request->requester, keys);
    prepare_task(request, pool, run, after);
    if (pool_submit_in_turn(pool, &request->task, keys, limit))
        return;
    request->pool = NULL;
    fail_for_memory(&request->reporter.failure);
    request_fail(request, &request->reporter.failure);
}

// It reads the first block as well, so that damage there is still in time to be a plain miss.
static void find_artifact(struct request *request, bool may_probe) {
    struct order *order = request->order;
    if (request->kind == REQUEST_HASH || !order->has_graph_hash)
        return;
    order_make_key(order, may_probe, &request->reporter);
    if (!order->has_key || order->dump)
        return;
    struct cache_address address = order_address(order);
    delivery_set_artifact(&request->delivery, artifact_find(request->service, &address));
    struct failure failure = {0};
    if (request->delivery.artifact && !delivery_read(&request->delivery, &failure)) {
        log_line(LEVEL_ERROR, "%.*s", (int)strcspn(failure.text, "\n"), failure.text);
        delivery_set_artifact(&request->delivery, NULL);
        order->met_damage = true;
    }
}

static bool has_use_for_cache(const struct request *request) {
    return request->kind == REQUEST_COMPILE || request->kind == REQUEST_HASH;
}

static void run_recall(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    if (!request->order->dump && has_use_for_cache(request))
        order_recall(request->order);
    find_artifact(request, false);
}

static void run_lookup(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    if (order_open(request->order, &request->reporter) && !wants_document(request) &&
        order_configure(request->order, &request->reporter))
        run_recall(task);
}

static void run_probing_lookup(struct task *task) {
    find_artifact(CONTAINER_OF(task, struct request, task), true);
}

static void run_import(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    if (order_import(request->order, &request->reporter))
        find_artifact(request, true);
}

static void run_check(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    order_check(request->order, &request->reporter);
}

static void run_analysis(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    order_analyze(request->order, &request->reporter, &request->report.report);
}

static void run_writing(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    order_write(request->order, &request->reporter,
                request->kind == REQUEST_LINK      ? COMPILER_LINKED_MODEL
                : request->kind == REQUEST_RESOLVE ? COMPILER_RESOLUTION
                                                   : COMPILER_CONVERTED_LIBRARY,
                &request->document);
}

static void job_done(struct waiter *waiter, const struct job_result *result) {
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);
    if (!result->artifact) {
        request_fail(request, result->failure);
        return;
    }
    if (result->artifact->entry && request->outcome == kiln_v1_CompileResponse_Artifact_Cache_MISS)
        request->outcome = kiln_v1_CompileResponse_Artifact_Cache_HIT; // the job had nothing to do
    delivery_set_artifact(&request->delivery, artifact_retain(result->artifact));
    reply_with_artifact(request, result->kernels_compiled, result->kernels_reused);
}

// Deciding.

static void answer_from_cache(struct request *request) {
    bool is_fetched = request->delivery.artifact->is_fetched;
    request->outcome = is_fetched ? kiln_v1_CompileResponse_Artifact_Cache_SHARED
                                  : kiln_v1_CompileResponse_Artifact_Cache_HIT;
    count(request, is_fetched ? COUNT_SHARED_HITS : COUNT_HITS);
    reply_with_warnings(request, order_recalled_warnings(request->order));
    discard_order(request);
    reply_with_artifact(request, 0, 0);
}

static void wait_as_joiner(struct request *request) {
    request->outcome = kiln_v1_CompileResponse_Artifact_Cache_JOINED;
    count(request, COUNT_JOINED);
    reply_with_warnings(request, order_recalled_warnings(request->order));
    request->phase = WAITING;
    discard_order(request);
    reply_with_progress(request, "join");
}

static void start_job(struct request *request) {
    if (!job_start(request->order, &request->waiter, &request->reporter.failure)) {
        request_fail(request, &request->reporter.failure);
        return;
    }
    request->outcome = kiln_v1_CompileResponse_Artifact_Cache_MISS;
    request->phase = WAITING;
    request->order = NULL;
    reply_with_progress(request, "queue");
}

static void answer_inspection(struct request *request) {
    if (!order_keep_compilation(request->order, &request->reporter.failure))
        request_fail(request, &request->reporter.failure);
    else if (wants_document(request))
        reply_with_document(request);
    else
        reply_with_report(request);
}

static void decide(struct request *request);

static void import_if_uploaded(struct request *request) {
    if (request->phase != UPLOADING ||
        (request->order->inputs.incomplete > 0 && !request->input_has_ended))
        return;
    request->phase = IMPORTING;
    if (request->kind == REQUEST_CHECK)
        submit_in_turn(request, request->service->inspectors, run_check, request_succeed);
    else if (request->kind == REQUEST_ANALYZE)
        submit_in_turn(request, request->service->inspectors, run_analysis, answer_inspection);
    else if (wants_document(request))
        submit_in_turn(request, request->service->inspectors, run_writing, answer_inspection);
    else
        submit_in_turn(request, request->service->importers, run_import, decide);
}

static bool ask_for_files(struct request *request, struct failure *failure) {
    const struct inputs *inputs = &request->order->inputs;
    if (!inputs_check_size(inputs, failure))
        return false;
    if (inputs->incomplete == 0 || request->input_has_ended)
        return true;
    uint32_t *wanted = calloc(inputs->incomplete, sizeof *wanted);
    if (!wanted)
        return fail_for_memory(failure);
    size_t count = 0;
    for (uint32_t i = 0; i < inputs->file_count; i++)
        if (!input_is_complete(&inputs->files[i]))
            wanted[count++] = i;
    reply_send(request, &(kiln_v1_CompileResponse){
                            .which_kind = kiln_v1_CompileResponse_upload_tag,
                            .kind.upload.files = WIRE_LIST(wanted, count),
                        });
    free(wanted);
    return true;
}

// Spares an upload that could only end in a refusal.
static bool may_upload(const struct request *request, struct failure *failure) {
    if (!request->requester.may_compile)
        return fail(failure, GRPC_PERMISSION_DENIED,
                    "the cache has no answer, and '%s' has only the right 'read'\n"
                    "  use a token with the right 'compile'",
                    request->requester.client);
    return !request->order->has_key || job_check_room(request->order, failure);
}

static void await_upload(struct request *request) {
    request->phase = UPLOADING;
    if (may_upload(request, &request->reporter.failure) &&
        ask_for_files(request, &request->reporter.failure))
        import_if_uploaded(request);
    else
        request_fail(request, &request->reporter.failure);
}

// Takes the cheapest way on from what is known, after each lookup, fetch and import.
static void decide(struct request *request) {
    const struct order *order = request->order;
    if (order->has_graph_hash && request->kind == REQUEST_HASH)
        reply_with_hash(request);
    else if (order->has_graph_hash && !order->has_key)
        submit_in_turn(request, request->service->importers, run_probing_lookup, decide);
    else if (request->delivery.artifact)
        answer_from_cache(request);
    else if (order->has_key && job_join(order, &request->waiter))
        wait_as_joiner(request);
    else if (order->is_imported &&
             !order_keep_compilation(request->order, &request->reporter.failure))
        request_fail(request, &request->reporter.failure);
    else if (has_use_for_cache(request) && fetch_await(request->order, &request->fetch_waiter))
        reply_with_progress(request, "fetch");
    else if (order->is_imported)
        start_job(request);
    else
        await_upload(request);
}

static void fetch_done(struct fetch_waiter *waiter, struct artifact *artifact,
                       const char *trouble) {
    struct request *request = CONTAINER_OF(waiter, struct request, fetch_waiter);
    if (trouble)
        reply_with_shared_trouble(request, trouble);
    if (!request->order->has_key) {
        request_submit(request, request->service->readers, run_recall, decide);
        return;
    }
    if (artifact)
        delivery_set_artifact(&request->delivery, artifact_retain(artifact));
    else
        count(request, COUNT_SHARED_MISSES);
    decide(request);
}

// Receiving.

static void receive_start(struct request *request, const kiln_v1_CompileRequest_Start *start) {
    struct failure *failure = &request->reporter.failure;
    request->order = order_create(request->service, &request->requester, start, failure);
    if (!request->order || !delivery_note_held(&request->delivery, start->held_digests, failure)) {
        request_fail(request, failure);
        return;
    }
    request->phase = LOOKING_UP;
    request_submit(request, request->service->readers, run_lookup, decide);
}

// Chunks that were sent unasked may still be arriving when there is no more use for them.
static void receive_chunk(struct request *request, const kiln_v1_Chunk *chunk) {
    struct failure failure = {0};
    request->requester.tenant->counters[COUNT_UPLOADED_BYTES] += chunk->data.size;
    if (!request->requester.may_compile ||
        (request->phase != LOOKING_UP && request->phase != UPLOADING))
        return;
    if (order_add_chunk(request->order, chunk, &failure))
        import_if_uploaded(request);
    else
        request_fail(request, &failure);
}

void request_receive(struct request *request, struct wire_bytes encoded) {
    kiln_v1_CompileRequest message;
    bool is_first = request->phase == STARTING;
    if (!wire_decode(encoded, kiln_v1_CompileRequest_fields, &message))
        reject(request, GRPC_INVALID_ARGUMENT, "a CompileRequest message is malformed");
    else if (is_first && message.which_kind == kiln_v1_CompileRequest_start_tag)
        receive_start(request, &message.kind.start);
    else if (!is_first && message.which_kind == kiln_v1_CompileRequest_chunk_tag)
        receive_chunk(request, &message.kind.chunk);
    else
        reject(request, GRPC_INVALID_ARGUMENT, "a request is one 'start', and then only 'chunk's");
}

bool request_awaits_input(const struct request *request) {
    return request->phase == STARTING || request->phase == UPLOADING;
}

void request_end_input(struct request *request) {
    request->input_has_ended = true;
    if (request->phase == STARTING)
        reject(request, GRPC_INVALID_ARGUMENT, "the request ended before its 'start'");
    else
        import_if_uploaded(request);
}

struct request *request_open(struct service *service, enum request_kind kind,
                             const struct requester *requester, const struct request_peer *peer) {
    struct request *request = malloc(sizeof *request);
    if (!request)
        return NULL;
    *request = (struct request){
        .service = service,
        .kind = kind,
        .requester = *requester,
        .peer = *peer,
        .reporter = {.mailbox = &service->mailbox, .receive = hear_own_task},
        .fetch_waiter.done = fetch_done,
        .waiter = {.hear = hear_job, .done = job_done},
    };
    count(request, COUNT_REQUESTS);
    return request;
}
