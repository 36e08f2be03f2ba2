// Sends a request's messages, and its answer as fast as the client takes it.
#include "server/jobs/request_state.h"

#include <stdio.h>

// Messages.

static void note_headline(struct request *request, struct wire_bytes text) {
    size_t size =
        valid_text_length(text.data, text.size < HEADLINE_SIZE ? text.size : HEADLINE_SIZE - 1);
    memcpy(request->headline, text.data, size);
    request->headline[size] = '\0';
    request->headline[strcspn(request->headline, "\n")] = '\0';
}

void reply_send(struct request *request, const kiln_v1_CompileResponse *message) {
    if (request->phase == FINISHED)
        return;
    if (message->which_kind == kiln_v1_CompileResponse_diagnostic_tag && !request->headline[0] &&
        message->kind.diagnostic.severity == kiln_v1_CompileResponse_Diagnostic_Severity_ERROR)
        note_headline(request, message->kind.diagnostic.text);
    request->peer.send(request->peer.user, message);
}

void reply_with_progress(struct request *request, const char *stage) {
    reply_send(request, &(kiln_v1_CompileResponse){
                            .which_kind = kiln_v1_CompileResponse_progress_tag,
                            .kind.progress.stage = wire_string(stage),
                        });
}

void reply_with_diagnostic(struct request *request,
                           kiln_v1_CompileResponse_Diagnostic_Severity severity,
                           struct wire_bytes text) {
    reply_send(request, &(kiln_v1_CompileResponse){
                            .which_kind = kiln_v1_CompileResponse_diagnostic_tag,
                            .kind.diagnostic = {severity, text},
                        });
}

void reply_with_warnings(struct request *request, struct wire_bytes warnings) {
    for (size_t at = 0, size; at < warnings.size; at += size + 1) {
        size = strnlen((const char *)warnings.data + at, warnings.size - at);
        reply_with_diagnostic(request, kiln_v1_CompileResponse_Diagnostic_Severity_WARNING,
                              (struct wire_bytes){warnings.data + at, size});
    }
}

void reply_with_shared_trouble(struct request *request, const char *trouble) {
    char text[FAILURE_TEXT_SIZE];
    snprintf(text, sizeof text, "going on without the shared cache: %s", trouble);
    if (!request->has_heard_of_trouble)
        reply_with_diagnostic(
            request, kiln_v1_CompileResponse_Diagnostic_Severity_WARNING,
            (struct wire_bytes){(uint8_t *)text, valid_text_length(text, strlen(text))});
    request->has_heard_of_trouble = true;
}

// Answers.

void reply_with_hash(struct request *request) {
    kiln_v1_CompileResponse message = {.which_kind = kiln_v1_CompileResponse_graph_hash_tag};
    memcpy(message.kind.graph_hash, &request->order->graph_hash, DIGEST_SIZE);
    reply_with_warnings(request, order_recalled_warnings(request->order));
    reply_send(request, &message);
    request_succeed(request);
}

static void run_read(struct task *task) {
    struct request *request = CONTAINER_OF(task, struct request, task);
    delivery_read(&request->delivery, &request->reporter.failure);
}

static void deliver(struct request *request) {
    kiln_v1_CompileResponse message = {.which_kind = kiln_v1_CompileResponse_chunk_tag};
    while (delivery_next_chunk(&request->delivery, &message.kind.chunk))
        reply_send(request, &message);
    if (delivery_is_complete(&request->delivery))
        request_succeed(request);
    else if (request->peer.has_room(request->peer.user))
        request_submit(request, request->service->readers, run_read, deliver);
}

void reply_with_report(struct request *request) {
    kiln_v1_Cell cells[REPORT_PART_CELLS];
    kiln_v1_CompileResponse message = {.which_kind = kiln_v1_CompileResponse_column_tag};
    request->phase = REPORTING;
    while (request->phase == REPORTING && request->peer.has_room(request->peer.user)) {
        if (report_next_part(&request->report, cells, &message.kind.column))
            reply_send(request, &message);
        else
            request_succeed(request);
    }
}

void reply_with_document(struct request *request) {
    struct wire_bytes *rest = &request->document;
    request->phase = REPORTING;
    while (request->phase == REPORTING && request->peer.has_room(request->peer.user)) {
        size_t size = rest->size < GRPC_CHUNK_SIZE ? rest->size : GRPC_CHUNK_SIZE;
        reply_send(request, &(kiln_v1_CompileResponse){
                                .which_kind = kiln_v1_CompileResponse_chunk_tag,
                                .kind.chunk.data = {rest->data, size},
                            });
        *rest = (struct wire_bytes){rest->data + size, rest->size - size};
        if (rest->size == 0)
            request_succeed(request);
    }
}

void request_resume(struct request *request) {
    if (request->phase == REPORTING)
        (wants_document(request) ? reply_with_document : reply_with_report)(request);
    if (request->phase == DELIVERING && !request->pool)
        deliver(request);
}

void reply_with_artifact(struct request *request, uint64_t kernels_compiled,
                         uint64_t kernels_reused) {
    if (request->delivery.artifact->entry || request->delivery.artifact->is_fetched)
        reply_with_warnings(request, request->delivery.artifact->warnings);
    kiln_v1_CompileResponse message = {
        .which_kind = kiln_v1_CompileResponse_artifact_tag,
        .kind.artifact = request->delivery.artifact->manifest,
    };
    message.kind.artifact.cache = request->outcome;
    message.kind.artifact.kernels_compiled = kernels_compiled;
    message.kind.artifact.kernels_reused = kernels_reused;
    reply_send(request, &message);
    request->phase = DELIVERING;
    deliver(request);
}
