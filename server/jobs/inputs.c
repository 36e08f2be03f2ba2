// Checks what a request declares, and gathers the files that it uploads.
#include "server/jobs/inputs.h"

#include <inttypes.h>
#include <stdlib.h>

static bool copy_string(struct wire_bytes bytes, const char *purpose, const char **string,
                        struct failure *failure) {
    if (valid_text_length(bytes.data, bytes.size) != bytes.size)
        return fail(failure, GRPC_INVALID_ARGUMENT, "%s is not UTF-8, or has a null character",
                    purpose);
    *string = strndup(bytes.size > 0 ? (const char *)bytes.data : "", bytes.size);
    return *string || fail_for_memory(failure);
}

static bool parse_role(const kiln_v1_File *message, struct input_file *file,
                       struct failure *failure) {
    if (message->role == kiln_v1_File_Role_MODEL)
        file->role = COMPILER_MODEL;
    else if (message->role == kiln_v1_File_Role_EXTERNAL_DATA)
        file->role = COMPILER_EXTERNAL_DATA;
    else if (message->role == kiln_v1_File_Role_BOUND_INPUT)
        file->role = COMPILER_BOUND_INPUT;
    else if (message->role == kiln_v1_File_Role_LIBRARY)
        file->role = COMPILER_LIBRARY;
    else if (message->role == kiln_v1_File_Role_BACKEND)
        file->role = COMPILER_BACKEND;
    else
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "a file has role %d, which this daemon doesn't know as an input\n"
                    "  the roles are MODEL, EXTERNAL_DATA, BOUND_INPUT, LIBRARY and BACKEND",
                    (int)message->role);
    return true;
}

static bool parse_file(struct wire_bytes encoded, struct input_file *file,
                       struct failure *failure) {
    kiln_v1_File message;
    if (!wire_decode(encoded, kiln_v1_File_fields, &message))
        return fail(failure, GRPC_INVALID_ARGUMENT, "a File message is malformed");
    if (!parse_role(&message, file, failure))
        return false;
    // What the client calls its model must not matter, so it goes no further than this.
    struct wire_bytes name = file->role == COMPILER_MODEL ? wire_string("model") : message.name;
    if (!copy_string(name, "a file's name", &file->name, failure))
        return false;
    file->size = message.size;
    file->has_digest = message.digest.size > 0;
    file->has_size = file->has_digest || message.size > 0;
    if (file->has_digest && message.digest.size != DIGEST_SIZE)
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "the digest of '%s' has %zu bytes; a SHA-256 digest has %d", file->name,
                    message.digest.size, DIGEST_SIZE);
    if (file->has_digest)
        memcpy(&file->digest, message.digest.data, DIGEST_SIZE);
    return true;
}

// Libraries keep the client's order, which is the resolver's.
static int compare_files(const void *a, const void *b) {
    const struct input_file *first = *(struct input_file *const *)a;
    const struct input_file *second = *(struct input_file *const *)b;
    int by_role = (int)first->role - (int)second->role;
    if (by_role == 0 && first->role == COMPILER_LIBRARY)
        return (first > second) - (first < second);
    return by_role ? by_role : strcmp(first->name, second->name);
}

static bool sort_files(struct inputs *inputs, struct failure *failure) {
    struct input_file **sorted = inputs->sorted;
    qsort(sorted, inputs->file_count, sizeof *sorted, compare_files);
    bool is_lone_library = inputs->file_count == 1 && sorted[0]->role == COMPILER_LIBRARY;
    if (inputs->file_count == 0 || (sorted[0]->role != COMPILER_MODEL && !is_lone_library))
        return fail(failure, GRPC_INVALID_ARGUMENT, "the request has no file with the role MODEL");
    for (size_t i = 1; i < inputs->file_count; i++)
        if (compare_files(&sorted[i - 1], &sorted[i]) == 0)
            return fail(failure, GRPC_INVALID_ARGUMENT,
                        "the request has more than one file for '%s'", sorted[i]->name);
    return true;
}

static bool parse_files(struct inputs *inputs, struct wire_list files, struct failure *failure) {
    inputs->files = calloc(files.count + 1, sizeof *inputs->files);
    inputs->sorted = calloc(files.count + 1, sizeof *inputs->sorted);
    if (!inputs->files || !inputs->sorted)
        return fail_for_memory(failure);
    for (struct wire_bytes encoded; wire_next(&files, &encoded);) {
        struct input_file *file = &inputs->files[inputs->file_count];
        inputs->sorted[inputs->file_count++] = file;
        if (!parse_file(encoded, file, failure))
            return false;
        inputs->have_digests &= file->has_digest;
        inputs->incomplete += !input_is_complete(file);
        if (__builtin_add_overflow(inputs->declared, file->size, &inputs->declared))
            inputs->declared = UINT64_MAX;
    }
    return sort_files(inputs, failure);
}

static bool parse_options(struct inputs *inputs, struct wire_list options,
                          struct failure *failure) {
    inputs->options = calloc(options.count + 1, sizeof *inputs->options);
    if (!inputs->options)
        return fail_for_memory(failure);
    for (struct wire_bytes encoded; wire_next(&options, &encoded);) {
        struct compiler_option *option = &inputs->options[inputs->option_count++];
        kiln_v1_Option message;
        if (!wire_decode(encoded, kiln_v1_Option_fields, &message))
            return fail(failure, GRPC_INVALID_ARGUMENT, "an Option message is malformed");
        if (!copy_string(message.name, "an option's name", &option->name, failure) ||
            !copy_string(message.value, "an option's value", &option->value, failure))
            return false;
    }
    return true;
}

bool inputs_parse(struct inputs *inputs, const kiln_v1_CompileRequest_Start *start,
                  uint64_t byte_limit, struct failure *failure) {
    *inputs = (struct inputs){.have_digests = true, .byte_limit = byte_limit};
    if (start->files.count > MAX_INPUT_FILES || start->options.count > MAX_OPTIONS)
        return fail(failure, GRPC_RESOURCE_EXHAUSTED,
                    "a request can have at most %d files and %d options", MAX_INPUT_FILES,
                    MAX_OPTIONS);
    return parse_files(inputs, start->files, failure) &&
           parse_options(inputs, start->options, failure);
}

void inputs_free(struct inputs *inputs) {
    for (size_t i = 0; i < inputs->file_count; i++) {
        free((char *)inputs->files[i].name);
        free(inputs->files[i].bytes);
    }
    for (size_t i = 0; i < inputs->option_count; i++) {
        free((char *)inputs->options[i].name);
        free((char *)inputs->options[i].value);
    }
    free(inputs->files);
    free(inputs->sorted);
    free(inputs->options);
}

bool input_is_complete(const struct input_file *file) {
    return file->has_size && file->received == file->size;
}

bool inputs_check_size(const struct inputs *inputs, struct failure *failure) {
    if (inputs->declared <= inputs->byte_limit && inputs->received <= inputs->byte_limit)
        return true;
    return fail(failure, GRPC_RESOURCE_EXHAUSTED,
                "the request's files are larger than the daemon's max-model-size of %" PRIu64
                " bytes\n"
                "  raise it, or use a daemon with more memory",
                inputs->byte_limit);
}

// Memory follows the bytes that have really come, not the size that was declared.
static bool reserve(struct input_file *file, size_t needed) {
    if (needed <= file->capacity)
        return true;
    size_t capacity = needed <= SIZE_MAX / 2 ? 2 * needed : needed;
    if (file->has_size && capacity > file->size)
        capacity = (size_t)file->size;
    uint8_t *bytes = realloc(file->bytes, capacity);
    if (bytes) {
        file->bytes = bytes;
        file->capacity = capacity;
    }
    return bytes != NULL;
}

bool inputs_add_chunk(struct inputs *inputs, const kiln_v1_Chunk *chunk, struct failure *failure) {
    if (chunk->file >= inputs->file_count)
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "a chunk is for file %" PRIu32 ", but the request's files end at %zu",
                    chunk->file, inputs->file_count - 1);
    struct input_file *file = &inputs->files[chunk->file];
    size_t size = chunk->data.size;
    if (size == 0)
        return true;
    if (file->has_size && size > file->size - file->received)
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "'%s' has more than the %" PRIu64 " bytes that were declared", file->name,
                    file->size);
    inputs->received += size;
    if (!inputs_check_size(inputs, failure))
        return false;
    if (!reserve(file, file->received + size))
        return fail_for_memory(failure);
    memcpy(file->bytes + file->received, chunk->data.data, size);
    file->received += size;
    inputs->incomplete -= input_is_complete(file);
    return true;
}

static bool verify_file(struct input_file *file, struct failure *failure) {
    if (file->has_size && file->received != file->size)
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "the upload of '%s' ended after %zu of its %" PRIu64 " bytes", file->name,
                    file->received, file->size);
    struct digest digest = digest_of(file->bytes, file->received);
    if (file->has_digest && !digest_equal(&digest, &file->digest))
        return fail(failure, GRPC_INVALID_ARGUMENT,
                    "the upload of '%s' doesn't match its digest\n"
                    "  if the file changed while it was being sent, try again",
                    file->name);
    file->digest = digest;
    file->size = file->received;
    return true;
}

bool inputs_verify(struct inputs *inputs, struct failure *failure) {
    for (size_t i = 0; i < inputs->file_count; i++)
        if (!verify_file(&inputs->files[i], failure))
            return false;
    return true;
}
