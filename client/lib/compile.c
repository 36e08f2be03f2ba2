// The Compile, Hash and Check calls, and a compile's result.
#include "client/base/error.h"
#include "client/lib/download.h"
#include "client/lib/exchange.h"
#include "proto/cache_answer.h"

#include <stdlib.h>

_Static_assert((int)KILN_HASH_SIZE == (int)DIGEST_HEX_SIZE, "a hash is a digest in hexadecimal");

struct kiln_result {
    char key[KILN_HASH_SIZE], graph_hash[KILN_HASH_SIZE];
    char compiler[IDENTITY_SIZE];
    const char *cache;
    uint64_t uploaded_bytes, downloaded_bytes, kernels_compiled, kernels_reused;
    uint64_t workspace_bytes, weight_bytes, compile_milliseconds;
    char **files;
    size_t file_count;
};

struct compile {
    const kiln_request *request;
    struct download download;
    kiln_result *result;
    bool met_damage;
};

static bool format_digest(struct wire_bytes bytes, char hex[KILN_HASH_SIZE],
                          struct kiln_error *error) {
    struct digest digest;
    if (bytes.size != DIGEST_SIZE)
        return fail(error, KILN_FAILED, "the daemon sent a malformed digest");
    memcpy(digest.bytes, bytes.data, DIGEST_SIZE);
    digest_to_hex(&digest, hex);
    return true;
}

// C source has no toolchain, so one pin serves every form.
static bool check_pin(const kiln_request *request, const char *compiler, struct kiln_error *error) {
    const char *pin = request->pin;
    if (strncmp(pin, compiler,
                request_emits_source(request) ? strnlen(pin, IDENTITY_PART) : strlen(pin)) == 0)
        return true;
    return fail(error, KILN_REFUSED,
                "the compiler is %s, not the pinned %s\n  %s differs; use the one that was pinned, "
                "or change the pin",
                compiler, pin,
                strncmp(pin, compiler, IDENTITY_PART) ? "the build of kiln" : "the C toolchain");
}

static bool on_artifact(struct compile *compile, const kiln_v1_CompileResponse_Artifact *artifact,
                        struct kiln_error *error) {
    kiln_result *result = compile->result;
    if (artifact->compiler.size > 0 && artifact->compiler.size < IDENTITY_SIZE)
        memcpy(result->compiler, artifact->compiler.data, artifact->compiler.size);
    if (!check_pin(compile->request, result->compiler, error) ||
        !download_expect(&compile->download, artifact->files, error))
        return false;
    result->cache = cache_answer_name(artifact->cache);
    result->kernels_compiled = artifact->kernels_compiled;
    result->kernels_reused = artifact->kernels_reused;
    result->workspace_bytes = artifact->workspace_bytes;
    result->weight_bytes = artifact->weight_bytes;
    result->compile_milliseconds = artifact->compile_milliseconds;
    result->files = calloc(compile->download.file_count, sizeof *result->files);
    return (result->files || fail_memory(error)) &&
           format_digest(artifact->key, result->key, error) &&
           format_digest(artifact->graph_hash, result->graph_hash, error);
}

static bool on_compile_answer(void *user, const kiln_v1_CompileResponse *response,
                              struct kiln_error *error) {
    struct compile *compile = user;
    struct download *download = &compile->download;
    if (response->which_kind == kiln_v1_CompileResponse_artifact_tag)
        return on_artifact(compile, &response->kind.artifact, error);
    if (response->which_kind != kiln_v1_CompileResponse_chunk_tag)
        return true;
    if (!download_add_chunk(download, &response->kind.chunk, error))
        return false;
    exchange_report_progress(compile->request, "download", download->received_bytes,
                             download->expected_bytes);
    return true;
}

static void forget_artifact(void *user) {
    struct compile *compile = user;
    download_forget(&compile->download);
    free(compile->result->files);
    *compile->result = (kiln_result){0};
}

static bool fetch_artifact(struct compile *compile, kiln_client *client, struct kiln_error *error) {
    struct download *download = &compile->download;
    if (!download_survey(download, client_waiter(client), error))
        return false;
    struct exchange exchange = {
        .path = "/kiln.v1.Compiler/Compile",
        .request = compile->request,
        .default_target = request_default_target(compile->request),
        .held_digests = WIRE_LIST(download->held_digests, download->held_digest_count),
        .on_answer = on_compile_answer,
        .forget_answers = forget_artifact,
        .user = compile,
    };
    bool done = exchange_run(&exchange, client, error);
    compile->met_damage = exchange.met_damage;
    if (!done)
        return false;
    compile->result->uploaded_bytes = exchange.uploaded_bytes;
    compile->result->downloaded_bytes = download->received_bytes;
    return true;
}

static void take_paths(kiln_result *result, struct download *download) {
    for (; result->file_count < download->file_count; result->file_count++) {
        result->files[result->file_count] = download->files[result->file_count].path;
        download->files[result->file_count].path = NULL;
    }
}

// A second try keeps the deadline of the first.
static bool try_compile(struct compile *compile, kiln_client *client, const char *output,
                        struct kiln_error *error) {
    bool is_first = !compile->met_damage;
    *compile =
        (struct compile){.request = compile->request, .result = calloc(1, sizeof(kiln_result))};
    if ((compile->result || fail_memory(error)) &&
        download_plan(&compile->download, compile->request, output, error) &&
        (!is_first || client_begin(client, error)) && fetch_artifact(compile, client, error) &&
        download_commit(&compile->download, error)) {
        take_paths(compile->result, &compile->download);
    } else {
        kiln_result_free(compile->result);
        compile->result = NULL;
    }
    download_release(&compile->download);
    return compile->result != NULL;
}

kiln_result *kiln_compile(kiln_client *client, const kiln_request *request, const char *output,
                          struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    struct compile compile = {.request = request};
    if (!try_compile(&compile, client, output, error) && compile.met_damage)
        try_compile(&compile, client, output, error);
    return compile.result;
}

static bool on_hash_answer(void *user, const kiln_v1_CompileResponse *response,
                           struct kiln_error *error) {
    return response->which_kind != kiln_v1_CompileResponse_graph_hash_tag ||
           format_digest((struct wire_bytes){response->kind.graph_hash, DIGEST_SIZE}, user, error);
}

bool kiln_hash(kiln_client *client, const kiln_request *request, char hash[KILN_HASH_SIZE],
               struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    struct exchange exchange = {.path = "/kiln.v1.Compiler/Hash",
                                .request = request,
                                .on_answer = on_hash_answer,
                                .user = hash};
    hash[0] = '\0';
    return client_begin(client, error) && exchange_run(&exchange, client, error) &&
           (hash[0] || fail(error, KILN_FAILED, "the daemon sent no graph hash"));
}

bool kiln_check(kiln_client *client, const kiln_request *request, struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    struct exchange exchange = {.path = "/kiln.v1.Compiler/Check", .request = request};
    return client_begin(client, error) && exchange_run(&exchange, client, error);
}

void kiln_result_free(kiln_result *result) {
    if (!result)
        return;
    for (size_t i = 0; i < result->file_count; i++)
        free(result->files[i]);
    free(result->files);
    free(result);
}

const char *kiln_result_key(const kiln_result *result) {
    return result->key;
}

const char *kiln_result_graph_hash(const kiln_result *result) {
    return result->graph_hash;
}

const char *kiln_result_cache(const kiln_result *result) {
    return result->cache;
}

uint64_t kiln_result_uploaded_bytes(const kiln_result *result) {
    return result->uploaded_bytes;
}

uint64_t kiln_result_downloaded_bytes(const kiln_result *result) {
    return result->downloaded_bytes;
}

uint64_t kiln_result_kernels_compiled(const kiln_result *result) {
    return result->kernels_compiled;
}

uint64_t kiln_result_kernels_reused(const kiln_result *result) {
    return result->kernels_reused;
}

uint64_t kiln_result_workspace_bytes(const kiln_result *result) {
    return result->workspace_bytes;
}

uint64_t kiln_result_weight_bytes(const kiln_result *result) {
    return result->weight_bytes;
}

const char *kiln_result_compiler(const kiln_result *result) {
    return result->compiler;
}

uint64_t kiln_result_compile_milliseconds(const kiln_result *result) {
    return result->compile_milliseconds;
}

const char *kiln_result_file(const kiln_result *result, size_t index) {
    return index < result->file_count ? result->files[index] : NULL;
}
