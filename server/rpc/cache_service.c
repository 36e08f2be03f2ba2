// Serves kiln.v1.Cache. A call is a chore: steps on a keeper's thread, each followed by a message.
#include "proto/cache.pb.h"
#include "server/base/scratch.h"
#include "server/rpc/methods.h"
#include "storage/care.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct chore {
    struct task task;
    struct call *call; // null once that has closed
    struct service *service;
    bool (*step)(struct chore *chore);
    void (*answer)(struct chore *chore);
    bool is_running, has_failed;
    atomic_bool cancelled;
    struct storage_error error;

    char namespace[CACHE_NAMESPACE_SIZE];
    struct cache_scope scope;
    struct cache_tally tally;
    struct cache_page page;
    int64_t used_before;
    uint64_t kept_bytes;
    int backup; // a nameless file, or -1
    uint64_t backup_size, backup_sent;
    uint8_t block[]; // for a backup
};

// Running.

static void free_chore(struct chore *chore) {
    if (chore->backup >= 0)
        close(chore->backup);
    free(chore);
}

static void run_step(struct task *task) {
    struct chore *chore = CONTAINER_OF(task, struct chore, task);
    chore->has_failed = !chore->step(chore);
}

static void resume(struct call *call) {
    struct chore *chore = call->state;
    if (!chore || chore->is_running || call->is_finished || !call_has_room(call))
        return;
    chore->is_running = true;
    pool_submit(chore->service->keepers, &chore->task);
}

static void end_step(struct task *task) {
    struct chore *chore = CONTAINER_OF(task, struct chore, task);
    chore->is_running = false;
    if (!chore->call) {
        free_chore(chore);
    } else if (chore->has_failed) {
        struct failure failure = {0};
        fail(&failure, GRPC_INTERNAL, "the daemon's cache failed: %s", chore->error.text);
        call_fail(chore->call, &failure);
    } else {
        chore->answer(chore);
        resume(chore->call);
    }
}

static void close_chore(struct call *call) {
    struct chore *chore = call->state;
    if (chore && chore->is_running) {
        chore->call = NULL;
        chore->cancelled = true;
        pool_withdraw(chore->service->keepers, &chore->task);
    } else if (chore) {
        free_chore(chore);
    }
}

// Steps and answers.

static kiln_v1_Tally describe_tally(const struct cache_tally *tally) {
    return (kiln_v1_Tally){tally->entries, tally->bytes, tally->damaged_entries,
                           tally->damaged_file};
}

static void send_tally(struct chore *chore) {
    kiln_v1_Tally tally = describe_tally(&chore->tally);
    call_reply(chore->call, kiln_v1_Tally_fields, &tally);
}

static bool read_page(struct chore *chore) {
    return cache_list(chore->service->settings.cache, chore->scope, &chore->page, &chore->error);
}

static void send_page(struct chore *chore) {
    kiln_v1_Page_Entry entries[CACHE_PAGE_ITEMS];
    for (size_t i = 0; i < chore->page.count; i++) {
        const struct cache_item *item = &chore->page.items[i];
        bool is_known = item->kind >= 0 && item->kind < CACHE_KIND_COUNT;
        entries[i] = (kiln_v1_Page_Entry){
            .namespace = wire_string(is_plain_name(item->namespace) ? item->namespace : "?"),
            .kind = wire_string(is_known ? cache_kind_name(item->kind) : "?"),
            .key = {item->key.bytes, DIGEST_SIZE},
            .bytes = item->bytes,
            .last_used = (uint64_t)item->used / 1000000,
        };
    }
    if (chore->page.count == 0)
        call_finish(chore->call, GRPC_OK, "");
    call_send(chore->call, kiln_v1_Page_fields,
              &(kiln_v1_Page){WIRE_LIST(entries, chore->page.count)});
}

static bool verify(struct chore *chore) {
    return cache_verify(chore->service->settings.cache, chore->scope, &chore->cancelled,
                        &chore->tally, &chore->error);
}

static bool prune(struct chore *chore) {
    return cache_prune(chore->service->settings.cache, chore->scope, chore->used_before,
                       chore->kept_bytes, &chore->tally, &chore->error);
}

static bool make_backup(struct chore *chore) {
    const struct service_settings *settings = &chore->service->settings;
    char scratch[SCRATCH_PATH_SIZE];
    struct failure failure = {0};
    uint64_t size = cache_measure(settings->cache, chore->scope.namespace).bytes;
    if (!folder_make_scratch(settings->folder, size, scratch, &chore->error))
        return false;
    if (cache_copy(settings->cache, chore->scope, scratch, &chore->cancelled, &chore->tally,
                   &chore->error) &&
        (chore->backup = scratch_open(scratch, CACHE_FILE, &chore->backup_size, &failure)) < 0)
        storage_fail(&chore->error, "%.512s", failure.text);
    folder_remove_scratch(scratch);
    return chore->backup >= 0;
}

static bool read_backup(struct chore *chore) {
    if (chore->backup < 0 && !make_backup(chore))
        return false;
    return scratch_read(chore->backup, chore->backup_sent, chore->block,
                        cache_chunk_size(chore->backup_size, chore->backup_sent)) ||
           storage_fail(&chore->error, "can't read the copy: %m");
}

static void send_backup(struct chore *chore) {
    kiln_v1_BackupResponse response = {
        .data = {chore->block, cache_chunk_size(chore->backup_size, chore->backup_sent)},
        .tally = describe_tally(&chore->tally),
    };
    chore->backup_sent += response.data.size;
    response.has_tally = chore->backup_sent == chore->backup_size;
    call_send(chore->call, kiln_v1_BackupResponse_fields, &response);
    if (response.has_tally)
        call_finish(chore->call, GRPC_OK, "");
}

// Starting.

static bool choose_scope(struct chore *chore, const kiln_v1_Scope *asked, struct failure *failure) {
    const struct tenant *view = call_view(chore->call);
    struct wire_bytes namespace = view ? wire_string(view->name) : asked->namespace;
    if (view && asked->namespace.size > 0 && !wire_equals(asked->namespace, view->name))
        return fail(failure, GRPC_PERMISSION_DENIED, "'%s' has rights only in the namespace '%s'",
                    chore->call->requester.client, view->name);
    if (namespace.size > 0) {
        snprintf(chore->namespace, CACHE_NAMESPACE_SIZE, "%.*s", (int)namespace.size,
                 namespace.data);
        chore->scope.namespace = chore->namespace;
        if (!wire_equals(namespace, chore->namespace) || !is_plain_name(chore->namespace))
            return fail(failure, GRPC_INVALID_ARGUMENT, "that is not a namespace's name");
    }
    for (int kind = 0; kind < CACHE_KIND_COUNT; kind++)
        if (wire_equals(asked->kind, cache_kind_name(kind)))
            chore->scope.kind = kind;
    return asked->kind.size == 0 || chore->scope.kind != CACHE_ANY_KIND ||
           fail(failure, GRPC_INVALID_ARGUMENT, "the kind must be artifact, kernel or graph-hash");
}

static void set_bounds(struct chore *chore, const kiln_v1_PruneRequest *request) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    chore->kept_bytes = request->has_kept_bytes ? request->kept_bytes : UINT64_MAX;
    if (request->has_unused_seconds && request->unused_seconds < (uint64_t)now.tv_sec)
        chore->used_before =
            (now.tv_sec - (int64_t)request->unused_seconds) * 1000000 + now.tv_nsec / 1000;
}

// `request` is null if the message was malformed.
static void start(struct call *call, const kiln_v1_PruneRequest *request,
                  bool (*step)(struct chore *), void (*answer)(struct chore *)) {
    struct failure failure = {0};
    if (call->has_received || !request) {
        call_finish(call, GRPC_INVALID_ARGUMENT, "the request must be one well-formed message");
        return;
    }
    struct chore *chore = malloc(sizeof *chore + (step == read_backup ? CACHE_CHUNK_SIZE : 0));
    if (chore) {
        *chore = (struct chore){
            .task = {.run = run_step, .done = end_step},
            .call = call,
            .service = call->connection->server->service,
            .step = step,
            .answer = answer,
            .scope.kind = CACHE_ANY_KIND,
            .backup = -1,
        };
        set_bounds(chore, request);
    }
    call->state = chore;
    if (chore ? choose_scope(chore, &request->scope, &failure) : fail_for_memory(&failure))
        resume(call);
    else
        call_fail(call, &failure);
}

static void start_in_scope(struct call *call, struct wire_bytes message,
                           bool (*step)(struct chore *), void (*answer)(struct chore *)) {
    kiln_v1_PruneRequest request = {.has_kept_bytes = true}; // which is what Clear means
    bool is_sound = wire_decode(message, kiln_v1_Scope_fields, &request.scope);
    start(call, is_sound ? &request : NULL, step, answer);
}

static void start_list(struct call *call, struct wire_bytes message) {
    start_in_scope(call, message, read_page, send_page);
}

static void start_verify(struct call *call, struct wire_bytes message) {
    start_in_scope(call, message, verify, send_tally);
}

static void start_prune(struct call *call, struct wire_bytes message) {
    kiln_v1_PruneRequest request;
    bool is_sound = wire_decode(message, kiln_v1_PruneRequest_fields, &request);
    start(call, is_sound ? &request : NULL, prune, send_tally);
}

static void start_clear(struct call *call, struct wire_bytes message) {
    start_in_scope(call, message, prune, send_tally);
}

static void start_backup(struct call *call, struct wire_bytes message) {
    start_in_scope(call, message, read_backup, send_backup);
}

#define CHORE(name, starter, needed)                                            \
    {                                                                           \
        .path = "/kiln.v1.Cache/" name, .receive = (starter), .resume = resume, \
        .close = close_chore, .right = (needed),                                \
    }

const struct method cache_methods[] = {
    CHORE("List", start_list, RIGHT_READ),      CHORE("Verify", start_verify, RIGHT_ADMIN),
    CHORE("Prune", start_prune, RIGHT_ADMIN),   CHORE("Clear", start_clear, RIGHT_ADMIN),
    CHORE("Backup", start_backup, RIGHT_ADMIN), {0},
};
