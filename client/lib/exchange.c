// Sends a request's digests and, when the daemon asks, its files.
#include "client/lib/exchange.h"

#include "client/base/error.h"

#include <stdlib.h>

struct upload {
    struct digest digest;
    bool asked, sent;
};

struct conversation {
    struct exchange *exchange;
    struct stream stream;
    kiln_v1_File *files;    // one for each of the request's
    struct upload *uploads; // likewise
    char route[DIGEST_HEX_SIZE];
    bool started, answered, has_dumped;
    size_t current;       // the file being sent, or where to look for the next
    bool reading;         // `source` is the current file
    struct source source; // and `offset` is how much of it has gone
    uint64_t offset, asked_bytes;
    char *first_error;
    struct digest *diagnostics; // of the texts that the caller has had
    size_t diagnostic_count;
    size_t earlier_diagnostic_count; // those that came in earlier tries
};

void exchange_report_progress(const kiln_request *request, const char *stage, uint64_t done,
                              uint64_t total) {
    if (request->on_progress)
        request->on_progress(request->progress_user, stage, done, total);
}

static bool describe_file(struct conversation *conversation, size_t index,
                          const struct waiter *waiter) {
    const kiln_request *request = conversation->exchange->request;
    struct kiln_error *error = conversation->stream.error;
    struct digest *digest = &conversation->uploads[index].digest;
    struct source source;
    exchange_report_progress(request, "hash", index, request->file_count);
    if (!request_open_file(request, index, &source, error))
        return false;
    conversation->files[index] = (kiln_v1_File){
        .role = request->files[index].role,
        .name = wire_string(request->files[index].name),
        .size = source.size,
        .digest = {digest->bytes, DIGEST_SIZE},
    };
    bool hashed = source_digest(&source, waiter, digest, error);
    source_close(&source);
    return hashed;
}

static bool describe_files(struct conversation *conversation, const struct waiter *waiter) {
    size_t count = conversation->exchange->request->file_count;
    if (count == 0)
        return fail(conversation->stream.error, KILN_MISUSED,
                    "the request has no model or library");
    conversation->files = calloc(count, sizeof *conversation->files);
    conversation->uploads = calloc(count, sizeof *conversation->uploads);
    if (!conversation->files || !conversation->uploads)
        return fail_memory(conversation->stream.error);
    for (size_t i = 0; i < count; i++)
        if (!describe_file(conversation, i, waiter))
            return false;
    // The model's alone, so that every call about it reaches one daemon, whatever the options.
    digest_to_hex(&conversation->uploads[0].digest, conversation->route);
    return true;
}

static bool send_start(struct conversation *conversation) {
    const struct exchange *exchange = conversation->exchange;
    const kiln_request *request = exchange->request;
    kiln_v1_Option *options = calloc(request->option_count + 1, sizeof *options);
    if (!options)
        return fail_memory(conversation->stream.error);
    size_t count = 0;
    for (; count < request->option_count; count++)
        options[count] = (kiln_v1_Option){wire_string(request->options[count].name),
                                          wire_string(request->options[count].value)};
    if (exchange->default_target)
        options[count++] =
            (kiln_v1_Option){wire_string("target"), wire_string(exchange->default_target)};
    kiln_v1_CompileRequest message = {
        .which_kind = kiln_v1_CompileRequest_start_tag,
        .kind.start = {.files = WIRE_LIST(conversation->files, request->file_count),
                       .options = WIRE_LIST(options, count),
                       .held_digests = exchange->held_digests,
                       .dump = request->on_dump != NULL,
                       .analyses = exchange->analyses},
    };
    conversation->started =
        stream_send(&conversation->stream, kiln_v1_CompileRequest_fields, &message);
    free(options);
    return conversation->started;
}

static bool open_current(struct conversation *conversation) {
    const kiln_request *request = conversation->exchange->request;
    struct kiln_error *error = conversation->stream.error;
    if (!request_open_file(request, conversation->current, &conversation->source, error))
        return false;
    conversation->reading = true;
    conversation->offset = 0;
    // A change that keeps the size is caught by the daemon, which checks the digest.
    return conversation->source.size == conversation->files[conversation->current].size ||
           fail(error, KILN_REFUSED, "'%s' changed while it was being read",
                conversation->source.path);
}

static bool send_chunk(struct conversation *conversation) {
    struct exchange *exchange = conversation->exchange;
    kiln_v1_CompileRequest message = {.which_kind = kiln_v1_CompileRequest_chunk_tag,
                                      .kind.chunk.file = (uint32_t)conversation->current};
    struct wire_bytes *part = &message.kind.chunk.data;
    if (!source_read(&conversation->source, conversation->offset, part,
                     conversation->stream.error) ||
        !stream_send(&conversation->stream, kiln_v1_CompileRequest_fields, &message))
        return false;
    conversation->offset += part->size;
    exchange->uploaded_bytes += part->size;
    exchange_report_progress(exchange->request, "upload", exchange->uploaded_bytes,
                             conversation->asked_bytes);
    if (conversation->offset == conversation->source.size) {
        source_close(&conversation->source);
        conversation->reading = false;
        conversation->uploads[conversation->current].sent = true;
        conversation->current++;
    }
    return true;
}

static bool find_waiting_file(struct conversation *conversation) {
    size_t count = conversation->exchange->request->file_count;
    for (size_t step = 0; step < count; step++) {
        size_t i = (conversation->current + step) % count;
        const struct upload *upload = &conversation->uploads[i];
        if (upload->asked && !upload->sent && conversation->files[i].size > 0) {
            conversation->current = i;
            return true;
        }
    }
    return false;
}

static bool produce(void *user) {
    struct conversation *conversation = user;
    if (!conversation->started)
        return send_start(conversation);
    if (conversation->answered) {
        stream_finish(&conversation->stream);
        return true;
    }
    if (conversation->reading)
        return send_chunk(conversation);
    return !find_waiting_file(conversation) ||
           (open_current(conversation) && send_chunk(conversation));
}

static bool on_upload(struct conversation *conversation, struct wire_list files) {
    for (uint32_t index; wire_next_number(&files, &index);) {
        if (index >= conversation->exchange->request->file_count ||
            conversation->uploads[index].asked)
            return stream_reject(&conversation->stream, "a demand for a file that isn't on offer");
        conversation->uploads[index].asked = true;
        conversation->asked_bytes += conversation->files[index].size;
    }
    return true;
}

static char *copy_text(struct conversation *conversation, struct wire_bytes bytes) {
    char *text = wire_copy_text(bytes);
    if (!text)
        fail_memory(conversation->stream.error);
    return text;
}

static bool on_progress(struct conversation *conversation,
                        const kiln_v1_CompileResponse_Progress *progress) {
    char *stage = copy_text(conversation, progress->stage);
    if (!stage)
        return false;
    exchange_report_progress(conversation->exchange->request, stage, progress->done,
                             progress->total);
    free(stage);
    return true;
}

// A try repeats what the one before it said, which the caller needs only once.
static bool report_diagnostic(struct conversation *conversation, enum kiln_severity severity,
                              const char *text) {
    const kiln_request *request = conversation->exchange->request;
    struct digest digest = digest_of(text, strlen(text));
    for (size_t i = 0; i < conversation->earlier_diagnostic_count; i++)
        if (digest_equal(&conversation->diagnostics[i], &digest))
            return true;
    struct digest *digests =
        reallocarray(conversation->diagnostics, conversation->diagnostic_count + 1, sizeof digest);
    if (!digests)
        return fail_memory(conversation->stream.error);
    conversation->diagnostics = digests;
    digests[conversation->diagnostic_count++] = digest;
    request->on_diagnostic(request->diagnostic_user, severity, text);
    return true;
}

static bool on_diagnostic(struct conversation *conversation,
                          const kiln_v1_CompileResponse_Diagnostic *diagnostic) {
    bool is_error = diagnostic->severity == kiln_v1_CompileResponse_Diagnostic_Severity_ERROR;
    char *text = copy_text(conversation, diagnostic->text);
    if (!text)
        return false;
    bool reported = !conversation->exchange->request->on_diagnostic ||
                    report_diagnostic(conversation,
                                      is_error ? KILN_SEVERITY_ERROR : KILN_SEVERITY_WARNING, text);
    if (is_error && !conversation->first_error)
        conversation->first_error = text;
    else
        free(text);
    return reported;
}

static bool on_dump(struct conversation *conversation, const kiln_v1_CompileResponse_Dump *dump) {
    const kiln_request *request = conversation->exchange->request;
    char *stage = copy_text(conversation, dump->stage);
    if (!stage)
        return false;
    conversation->has_dumped = true;
    if (request->on_dump)
        request->on_dump(request->dump_user, stage,
                         dump->text.size ? (const char *)dump->text.data : "", dump->text.size);
    free(stage);
    return true;
}

static bool consume(void *user, struct wire_bytes bytes) {
    struct conversation *conversation = user;
    const struct exchange *exchange = conversation->exchange;
    kiln_v1_CompileResponse response;
    if (!wire_decode(bytes, kiln_v1_CompileResponse_fields, &response))
        return stream_reject(&conversation->stream, "a malformed message");
    switch (response.which_kind) {
    case 0: // a kind from a newer daemon
        return true;
    case kiln_v1_CompileResponse_upload_tag:
        return on_upload(conversation, response.kind.upload.files);
    case kiln_v1_CompileResponse_progress_tag:
        return on_progress(conversation, &response.kind.progress);
    case kiln_v1_CompileResponse_diagnostic_tag:
        return on_diagnostic(conversation, &response.kind.diagnostic);
    case kiln_v1_CompileResponse_dump_tag: return on_dump(conversation, &response.kind.dump);
    default:
        conversation->answered = true;
        return !exchange->on_answer ||
               exchange->on_answer(exchange->user, &response, conversation->stream.error);
    }
}

// The digests stay. A dump that the caller has had can't be taken back.
static bool start_over(void *user) {
    struct conversation *conversation = user;
    if (conversation->has_dumped)
        return false;
    if (conversation->answered && conversation->exchange->forget_answers)
        conversation->exchange->forget_answers(conversation->exchange->user);
    for (size_t i = 0; i < conversation->exchange->request->file_count; i++)
        conversation->uploads[i].asked = conversation->uploads[i].sent = false;
    source_close(&conversation->source);
    free(conversation->first_error);
    conversation->first_error = NULL;
    conversation->earlier_diagnostic_count = conversation->diagnostic_count;
    conversation->started = conversation->answered = conversation->reading = false;
    conversation->current = 0;
    conversation->asked_bytes = conversation->exchange->uploaded_bytes;
    return true;
}

// The status's own message is a summary, cut to fit a header.
static void prefer_diagnostic(const struct conversation *conversation, struct kiln_error *error) {
    const struct stream *stream = &conversation->stream;
    if (!conversation->first_error || !stream->has_status || stream->status == GRPC_OK)
        return;
    // A request that passed a limit would do so again. A daemon that is only busy reports no error.
    if (stream->status == GRPC_RESOURCE_EXHAUSTED)
        error->status = KILN_REFUSED;
    error_set(error, error->status, "%s", conversation->first_error);
}

bool exchange_run(struct exchange *exchange, kiln_client *client, struct kiln_error *error) {
    struct conversation conversation = {
        .exchange = exchange,
        .stream = {.handler = {exchange->path, &conversation, produce, consume, start_over,
                               .route = conversation.route},
                   .error = error},
    };
    // The last check keeps a cancellation from a callback out of the next call.
    bool done = describe_files(&conversation, client_waiter(client)) &&
                client_call(client, &conversation.stream) &&
                waiter_check(client_waiter(client), error);
    if (!done)
        prefer_diagnostic(&conversation, error);
    exchange->met_damage = conversation.stream.status == GRPC_DATA_LOSS;
    source_close(&conversation.source);
    free(conversation.files);
    free(conversation.uploads);
    free(conversation.first_error);
    free(conversation.diagnostics);
    return done;
}
