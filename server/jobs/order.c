// Derives a request's graph hash and key.
#include "server/jobs/order.h"

#include "server/jobs/link.h"

#include <stdlib.h>

enum { UPLOAD_RETRY_MILLISECONDS = 1000 };

struct order *order_create(struct service *service, const struct requester *requester,
                           const kiln_v1_CompileRequest_Start *start, struct failure *failure) {
    struct order *order = malloc(sizeof *order);
    if (!order) {
        fail_for_memory(failure);
        return NULL;
    }
    *order = (struct order){.service = service,
                            .requester = *requester,
                            .namespace = requester->tenant->name,
                            .dump = start->dump};
    order->analyses = strndup(start->analyses.size ? (const char *)start->analyses.data : "",
                              start->analyses.size);
    if ((order->analyses || fail_for_memory(failure)) &&
        inputs_parse(&order->inputs, start, service->settings.limits.model_size, failure))
        return order;
    order_discard(order);
    return NULL;
}

static void empty_order(struct task *task) {
    struct order *order = CONTAINER_OF(task, struct order, disposal);
    if (order->compilation)
        compiler_close(order->compilation);
    free(order->compiler_files);
    free(order->analyses);
    inputs_free(&order->inputs);
    toolchain_release(order->toolchain);
}

static void free_order(struct task *task) {
    free(CONTAINER_OF(task, struct order, disposal));
}

void order_discard(struct order *order) {
    if (!order)
        return;
    cache_release(order->recalled);
    order->service->upload_memory -= order->held_memory;
    if (order->inputs.received > 0) {
        order->disposal = (struct task){.run = empty_order, .done = free_order};
        pool_submit(order->service->importers, &order->disposal);
    } else {
        empty_order(&order->disposal);
        free(order);
    }
}

// An order that is alone may pass the limit, or it could never be served.
static bool hold_memory(struct order *order, uint64_t size, struct failure *failure) {
    struct service *service = order->service;
    uint64_t others = service->upload_memory - order->held_memory;
    uint64_t limit = service->settings.limits.upload_memory;
    if (others > 0 && size > order->held_memory && others + size > limit)
        return fail_as_busy(failure, UPLOAD_RETRY_MILLISECONDS, "max-upload-memory", limit);
    order->held_memory = size;
    service->upload_memory = others + size;
    return true;
}

bool order_add_chunk(struct order *order, const kiln_v1_Chunk *chunk, struct failure *failure) {
    return hold_memory(order, order->inputs.received + chunk->data.size, failure) &&
           inputs_add_chunk(&order->inputs, chunk, failure);
}

bool order_keep_compilation(struct order *order, struct failure *failure) {
    return hold_memory(order, order->inputs.received + compiler_memory(order->compilation),
                       failure);
}

void order_count(const struct order *order, enum counter counter, int64_t amount) {
    order->requester.tenant->counters[counter] += (uint64_t)amount;
}

bool order_open(struct order *order, struct reporter *reporter) {
    struct compiler_host host =
        reporter_host(reporter, &order->service->settings.limits, order->dump);
    order->compilation = compiler_open(&host);
    return order->compilation || fail_for_memory(&reporter->failure);
}

bool order_configure(struct order *order, struct reporter *reporter) {
    return reporter_accept(reporter,
                           compiler_configure(order->compilation, order->inputs.options,
                                              order->inputs.option_count, &order->settings));
}

static void digest_files(struct digester *digester, const struct inputs *inputs,
                         enum compiler_role role) {
    for (size_t i = 0; i < inputs->file_count; i++) {
        const struct input_file *file = inputs->sorted[i];
        if (file->role != role)
            continue;
        digester_add_number(digester, role);
        digester_add_string(digester,
                            role == COMPILER_LIBRARY || role == COMPILER_BACKEND ? "" : file->name);
        digester_add(digester, &file->digest, sizeof file->digest);
    }
}

struct cache_address order_graph_hash_address(const struct order *order) {
    struct digest compiler = compiler_identity();
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, "kiln files");
    digester_add(&digester, &compiler, sizeof compiler);
    digest_files(&digester, &order->inputs, COMPILER_MODEL);
    digest_files(&digester, &order->inputs, COMPILER_EXTERNAL_DATA);
    digest_files(&digester, &order->inputs, COMPILER_LIBRARY);
    return (struct cache_address){order->namespace, CACHE_GRAPH_HASH, digester_finish(&digester)};
}

void order_recall(struct order *order) {
    if (!order->inputs.have_digests)
        return;
    struct cache_address address = order_graph_hash_address(order);
    cache_release(order->recalled);
    order->recalled = service_find(order->service, &address);
    order->has_graph_hash = order->recalled && order->recalled->record_size >= DIGEST_SIZE;
    if (order->has_graph_hash)
        memcpy(&order->graph_hash, order->recalled->record, DIGEST_SIZE);
}

struct wire_bytes order_recalled_warnings(const struct order *order) {
    if (!order->has_graph_hash || order->is_imported)
        return (struct wire_bytes){0};
    return (struct wire_bytes){order->recalled->record + DIGEST_SIZE,
                               order->recalled->record_size - DIGEST_SIZE};
}

// The record is the graph hash, and then the import's warnings. A hit may follow, so this doesn't
// wait for the cache's writer.
static void remember_import(const struct order *order, struct wire_bytes warnings) {
    struct cache_address address = order_graph_hash_address(order);
    size_t size = DIGEST_SIZE + warnings.size;
    uint8_t *record = malloc(size);
    if (!record)
        return;
    memcpy(record, &order->graph_hash, DIGEST_SIZE);
    memcpy(record + DIGEST_SIZE, warnings.data, warnings.size);
    cache_store_later(order->service->settings.cache, &address, record, size);
    service_share(order->service, &address, &(struct cache_source){.record = record, size}, NULL);
    free(record);
}

// Verifies the uploaded files, and lists them for the compiler.
static bool accept_files(struct order *order, struct failure *failure) {
    const struct inputs *inputs = &order->inputs;
    if (!inputs_verify(&order->inputs, failure))
        return false;
    order->compiler_files = calloc(inputs->file_count, sizeof *order->compiler_files);
    if (!order->compiler_files)
        return fail_for_memory(failure);
    for (size_t i = 0; i < inputs->file_count; i++) {
        const struct input_file *file = inputs->sorted[i];
        const uint8_t *bytes = file->bytes ? file->bytes : (const uint8_t *)"";
        order->compiler_files[i] =
            (struct compiler_file){file->role, file->name, bytes, file->received};
    }
    return true;
}

bool order_import(struct order *order, struct reporter *reporter) {
    cache_release(order->recalled);
    order->recalled = NULL;
    reporter_forget_warnings(reporter); // those about the options
    if (!accept_files(order, &reporter->failure) ||
        !reporter_accept(reporter, compiler_load(order->compilation, order->compiler_files,
                                                 order->inputs.file_count, &order->graph_hash)))
        return false;
    order->has_graph_hash = order->is_imported = true;
    remember_import(order, reporter_warnings(reporter));
    return true;
}

void order_check(struct order *order, struct reporter *reporter) {
    if (accept_files(order, &reporter->failure))
        reporter_accept(reporter, compiler_check(order->compilation, order->compiler_files,
                                                 order->inputs.file_count));
}

void order_analyze(struct order *order, struct reporter *reporter, struct compiler_report *report) {
    if (accept_files(order, &reporter->failure))
        reporter_accept(reporter,
                        compiler_analyze(order->compilation, order->compiler_files,
                                         order->inputs.file_count, order->analyses, report));
}

void order_write(struct order *order, struct reporter *reporter, enum compiler_document document,
                 struct wire_bytes *contents) {
    const struct inputs *inputs = &order->inputs;
    if (accept_files(order, &reporter->failure))
        reporter_accept(reporter,
                        compiler_write(order->compilation, document, inputs->options,
                                       inputs->option_count, order->compiler_files,
                                       inputs->file_count, &contents->data, &contents->size));
}

static bool choose_toolchain(struct order *order, bool may_probe, struct failure *failure) {
    toolchain_release(order->toolchain);
    enum compiler_architecture architecture = order->settings.architecture;
    order->toolchain = toolchains_recall(&order->service->toolchains, architecture);
    if (!order->toolchain && may_probe)
        order->toolchain = toolchains_probe(&order->service->toolchains, architecture, failure);
    return order->toolchain != NULL;
}

void order_make_key(struct order *order, bool may_probe, struct reporter *reporter) {
    bool is_binary = order->settings.form != COMPILER_C_SOURCE;
    order->has_key = !is_binary || choose_toolchain(order, may_probe, &reporter->failure);
    if (!order->has_key)
        return;
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, "kiln artifact");
    digester_add(&digester, &order->graph_hash, DIGEST_SIZE);
    digester_add(&digester, &order->settings.identity, DIGEST_SIZE);
    digest_files(&digester, &order->inputs, COMPILER_BOUND_INPUT);
    digest_files(&digester, &order->inputs, COMPILER_BACKEND);
    if (is_binary) {
        link_digest_recipe(&digester);
        digester_add(&digester, &order->toolchain->identity, DIGEST_SIZE);
    }
    order->key = digester_finish(&digester);
}

struct cache_address order_address(const struct order *order) {
    return (struct cache_address){order->namespace, CACHE_ARTIFACT, order->key};
}
