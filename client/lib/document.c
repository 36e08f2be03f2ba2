// The calls that answer with one file: Link, Resolve and Convert.
#include "client/base/error.h"
#include "client/base/staged_file.h"
#include "client/lib/exchange.h"

#include <stdlib.h>

struct kiln_document {
    char *bytes;
    size_t size, capacity;
};

// There is always room for the null character behind.
static bool append(kiln_document *document, struct wire_bytes part, struct kiln_error *error) {
    if (document->size + part.size >= document->capacity) {
        size_t capacity = 2 * document->size + part.size + 1;
        char *bytes = realloc(document->bytes, capacity);
        if (!bytes)
            return fail_memory(error);
        document->bytes = bytes;
        document->capacity = capacity;
    }
    if (part.size > 0)
        memcpy(document->bytes + document->size, part.data, part.size);
    document->size += part.size;
    document->bytes[document->size] = '\0';
    return true;
}

static bool on_answer(void *user, const kiln_v1_CompileResponse *response,
                      struct kiln_error *error) {
    return response->which_kind != kiln_v1_CompileResponse_chunk_tag ||
           append(user, response->kind.chunk.data, error);
}

static void forget_answers(void *user) {
    kiln_document *document = user;
    document->size = 0;
}

static kiln_document *fetch(kiln_client *client, const kiln_request *request, const char *path,
                            struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    kiln_document *document = calloc(1, sizeof *document);
    struct exchange exchange = {.path = path,
                                .request = request,
                                .on_answer = on_answer,
                                .forget_answers = forget_answers,
                                .user = document};
    if ((document || fail_memory(error)) && client_begin(client, error) &&
        exchange_run(&exchange, client, error) &&
        (document->size > 0 || fail(error, KILN_FAILED, "the daemon sent no document")))
        return document;
    kiln_document_free(document);
    return NULL;
}

kiln_document *kiln_link(kiln_client *client, const kiln_request *request,
                         struct kiln_error *error) {
    return fetch(client, request, "/kiln.v1.Compiler/Link", error);
}

kiln_document *kiln_resolve(kiln_client *client, const kiln_request *request,
                            struct kiln_error *error) {
    return fetch(client, request, "/kiln.v1.Compiler/Resolve", error);
}

kiln_document *kiln_convert(kiln_client *client, const kiln_request *request,
                            struct kiln_error *error) {
    return fetch(client, request, "/kiln.v1.Compiler/Convert", error);
}

const char *kiln_document_bytes(const kiln_document *document) {
    return document->bytes;
}

size_t kiln_document_size(const kiln_document *document) {
    return document->size;
}

bool kiln_document_save(const kiln_document *document, const char *path, struct kiln_error *error) {
    return path ? staged_file_save(path, document->bytes, document->size, error)
                : fail(error, KILN_MISUSED, "the output's path is null");
}

void kiln_document_free(kiln_document *document) {
    if (document)
        free(document->bytes);
    free(document);
}
