// Turns the compiler's callbacks into messages for clients.
#include "server/jobs/reporter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_KEPT_WARNINGS = 64 << 10 }; // in bytes

void notes_free(struct note_list *notes) {
    for (struct note *note = STAILQ_FIRST(notes), *next; note; note = next) {
        next = STAILQ_NEXT(note, link);
        free(note);
    }
    STAILQ_INIT(notes);
}

static void hand_over(struct task *task) {
    struct note *note = CONTAINER_OF(task, struct note, task);
    note->reporter->receive(note->reporter, note);
}

static struct note *new_note(struct reporter *reporter, pb_size_t kind, size_t text_size) {
    struct note *note = malloc(sizeof *note + text_size);
    if (!note) {
        fail_for_memory(&reporter->failure);
        return NULL;
    }
    *note = (struct note){.task.done = hand_over, .reporter = reporter, .message.which_kind = kind};
    return note;
}

static struct wire_bytes copy_text(uint8_t *place, const char *text, size_t size) {
    return (struct wire_bytes){memcpy(place, text, size), size};
}

void reporter_progress(struct reporter *reporter, const char *stage, uint64_t done,
                       uint64_t total) {
    struct note *note = new_note(reporter, kiln_v1_CompileResponse_progress_tag, strlen(stage));
    if (!note)
        return;
    note->message.kind.progress = (kiln_v1_CompileResponse_Progress){
        .stage = copy_text(note->text, stage, strlen(stage)),
        .done = done,
        .total = total,
    };
    mailbox_post(reporter->mailbox, &note->task);
}

static void on_progress(void *user, const char *stage) {
    reporter_progress(user, stage, 0, 0);
}

static void keep_warning(struct reporter *reporter, const char *text, size_t size) {
    size_t total = reporter->warnings_size + size + 1;
    char *warnings =
        size > 0 && total <= MAX_KEPT_WARNINGS ? realloc(reporter->warnings, total) : NULL;
    if (!warnings)
        return;
    memcpy(warnings + reporter->warnings_size, text, size);
    warnings[total - 1] = '\0';
    reporter->warnings = warnings;
    reporter->warnings_size = total;
}

struct wire_bytes reporter_warnings(const struct reporter *reporter) {
    return (struct wire_bytes){(const uint8_t *)(reporter->warnings ? reporter->warnings : ""),
                               reporter->warnings_size};
}

void reporter_forget_warnings(struct reporter *reporter) {
    free(reporter->warnings);
    reporter->warnings = NULL;
    reporter->warnings_size = 0;
}

static void on_report(void *user, enum compiler_severity severity, const char *text) {
    struct reporter *reporter = user;
    size_t size = valid_text_length(text, strnlen(text, GRPC_CHUNK_SIZE));
    if (severity == COMPILER_WARNING)
        keep_warning(reporter, text, size);
    struct note *note = new_note(reporter, kiln_v1_CompileResponse_diagnostic_tag, size);
    if (!note)
        return;
    note->message.kind.diagnostic = (kiln_v1_CompileResponse_Diagnostic){
        .severity = severity == COMPILER_ERROR
                        ? kiln_v1_CompileResponse_Diagnostic_Severity_ERROR
                        : kiln_v1_CompileResponse_Diagnostic_Severity_WARNING,
        .text = copy_text(note->text, text, size),
    };
    mailbox_post(reporter->mailbox, &note->task);
}

static void on_dump(void *user, const char *stage, const char *text, size_t size) {
    struct reporter *reporter = user;
    size_t sent = 0, stage_size = strlen(stage);
    do {
        size_t part = size - sent < GRPC_CHUNK_SIZE ? size - sent : GRPC_CHUNK_SIZE;
        struct note *note = new_note(reporter, kiln_v1_CompileResponse_dump_tag, stage_size + part);
        if (!note)
            return;
        note->message.kind.dump = (kiln_v1_CompileResponse_Dump){
            .stage = copy_text(note->text, stage, stage_size),
            .text = copy_text(note->text + stage_size, part > 0 ? text + sent : "", part),
        };
        mailbox_post(reporter->mailbox, &note->task);
        sent += part;
    } while (sent < size);
}

static bool is_cancelled(void *user) {
    return !reporter_proceed(user);
}

struct compiler_host reporter_host(struct reporter *reporter, const struct job_limits *limits,
                                   bool dump) {
    return (struct compiler_host){
        .user = reporter,
        .memory_limit = (size_t)limits->compile_memory,
        .limits = &limits->compiler,
        .report = on_report,
        .progress = on_progress,
        .cancelled = is_cancelled,
        .dump = dump ? on_dump : NULL,
    };
}

// The compiler asks at every node, so it is the cheap clock.
static uint64_t coarse_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void reporter_start_clock(struct reporter *reporter, uint64_t seconds) {
    reporter->seconds = seconds;
    reporter->deadline = coarse_nanoseconds() + seconds * 1000000000;
}

bool reporter_proceed(struct reporter *reporter) {
    if (reporter->deadline && coarse_nanoseconds() >= reporter->deadline)
        return fail(&reporter->failure, GRPC_RESOURCE_EXHAUSTED,
                    "the work took longer than the daemon's max-compile-time of %" PRIu64
                    " seconds\n"
                    "  raise it, or see whether the daemon's C compiler hangs",
                    reporter->seconds);
    if (reporter->cancelled)
        return fail(&reporter->failure, GRPC_CANCELLED, "the request was cancelled");
    return reporter->failure.status == GRPC_OK;
}

bool reporter_accept(struct reporter *reporter, enum compiler_status status) {
    static const enum grpc_status statuses[] = {
        [COMPILER_REFUSED] = GRPC_INVALID_ARGUMENT,
        [COMPILER_CANCELLED] = GRPC_CANCELLED,
        [COMPILER_EXHAUSTED] = GRPC_RESOURCE_EXHAUSTED,
        [COMPILER_FAILED] = GRPC_INTERNAL,
    };
    if (status != COMPILER_OK)
        return fail(&reporter->failure, statuses[status], "%s", "");
    return reporter_proceed(reporter);
}
