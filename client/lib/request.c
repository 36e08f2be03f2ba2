// Collects a request's files, options and callbacks.
#include "client/lib/request.h"

#include "client/base/error.h"
#include "client/base/host_cpu.h"
#include "client/base/path.h"
#include "client/lib/external_data.h"
#include "proto/cpu_features.h"

#include <stdio.h>
#include <stdlib.h>

static void release_file(struct request_file *file) {
    free(file->name);
    free(file->path);
    contents_release(&file->drained);
}

// Adds a file that is at `path`, or else in memory that the caller then points it at.
static struct request_file *add_file(kiln_request *request, kiln_v1_File_Role role,
                                     const char *name, const char *path, struct kiln_error *error) {
    struct request_file file = {
        .role = role, .name = strdup(name), .path = path ? strdup(path) : NULL};
    struct request_file *files = reallocarray(request->files, request->file_count + 1, sizeof file);
    if (files)
        request->files = files;
    if (!files || !file.name || (path && !file.path)) {
        release_file(&file);
        fail_memory(error);
        return NULL;
    }
    files[request->file_count] = file;
    return &files[request->file_count++];
}

// A pipe can't be read again, so the request takes its contents and leaves `contents` empty.
static bool add_loaded_file(kiln_request *request, kiln_v1_File_Role role, const char *name,
                            const char *path, struct contents *contents, struct kiln_error *error) {
    struct request_file *file =
        add_file(request, role, name, contents->regular ? path : NULL, error);
    if (file && !contents->regular) {
        file->bytes = contents->bytes;
        file->size = contents->size;
        file->drained = *contents;
        *contents = (struct contents){0};
    }
    return file != NULL;
}

// `folder` is empty or ends in a slash.
static bool add_external_file(kiln_request *request, const char *folder, struct wire_bytes location,
                              struct kiln_error *error) {
    int length = location.size < PATH_MAX ? (int)location.size : PATH_MAX;
    const char *text = (const char *)location.data, *fault = external_data_check_location(location);
    if (fault)
        return fail(error, KILN_REFUSED,
                    "the model's external data location '%.*s' %s\n"
                    "  save the model again, with its data in or below its own folder",
                    length, text, fault);
    if (!folder)
        return fail(error, KILN_REFUSED,
                    "the model has external data in '%.*s', and no folder was given to find it in",
                    length, text);
    char path[PATH_MAX];
    struct source source;
    if (!path_format(path, error, "%s%.*s", folder, length, text))
        return false;
    if (!source_open(&source, path, error)) {
        error_append(error, "\n  the model keeps tensors in this external data file");
        return false;
    }
    source_close(&source);
    return add_file(request, kiln_v1_File_Role_EXTERNAL_DATA, path + strlen(folder), path, error);
}

static bool add_external_data(kiln_request *request, const uint8_t *model, size_t size,
                              const char *folder, struct kiln_error *error) {
    struct locations locations;
    bool added = external_data_find(model, size, &locations, error);
    for (size_t i = 0; added && i < locations.count; i++)
        added = add_external_file(request, folder, locations.items[i], error);
    free(locations.items);
    return added;
}

static bool add_model_file(kiln_request *request, const char *path, struct kiln_error *error) {
    if (!path)
        return fail(error, KILN_MISUSED, "the model's path is null");
    // The folder is that of the path as given. In Bazel's sandbox and Hugging Face's cache the
    // model is a symbolic link into a store where its data has another name.
    char folder[PATH_MAX];
    struct contents contents;
    if (!path_format(folder, error, "%.*s", path_folder_length(path), path) ||
        !contents_load(&contents, path, error))
        return false;
    const uint8_t *model = contents.bytes;
    size_t size = contents.size;
    bool added = add_loaded_file(request, kiln_v1_File_Role_MODEL, path_name(path), path, &contents,
                                 error) &&
                 add_external_data(request, model, size, folder, error);
    contents_release(&contents);
    return added;
}

static bool add_model_memory(kiln_request *request, const void *model, size_t size,
                             const char *folder, struct kiln_error *error) {
    if (!model && size > 0)
        return fail(error, KILN_MISUSED, "the model's pointer is null");
    char prefix[PATH_MAX];
    if (folder && !path_format(prefix, error, "%s/", folder[0] ? folder : "."))
        return false;
    struct request_file *file = add_file(request, kiln_v1_File_Role_MODEL, "model", NULL, error);
    if (!file)
        return false;
    file->bytes = model;
    file->size = size;
    return add_external_data(request, model, size, folder ? prefix : NULL, error);
}

kiln_request *kiln_request_new(struct kiln_error *error) {
    kiln_request *request = calloc(1, sizeof *request);
    if (!request)
        fail_memory(error);
    return request;
}

kiln_request *kiln_request_from_file(const char *path, struct kiln_error *error) {
    kiln_request *request = kiln_request_new(error);
    if (request && add_model_file(request, path, error))
        return request;
    kiln_request_free(request);
    return NULL;
}

kiln_request *kiln_request_from_memory(const void *model, size_t size, const char *folder,
                                       struct kiln_error *error) {
    kiln_request *request = kiln_request_new(error);
    if (request && add_model_memory(request, model, size, folder, error))
        return request;
    kiln_request_free(request);
    return NULL;
}

void kiln_request_free(kiln_request *request) {
    if (!request)
        return;
    for (size_t i = 0; i < request->file_count; i++)
        release_file(&request->files[i]);
    for (size_t i = 0; i < request->option_count; i++) {
        free(request->options[i].name);
        free(request->options[i].value);
    }
    free(request->files);
    free(request->options);
    free(request);
}

static bool add_path(kiln_request *request, kiln_v1_File_Role role, const char *name,
                     const char *path, struct kiln_error *error) {
    struct contents contents;
    bool added = contents_load(&contents, path, error) &&
                 add_loaded_file(request, role, name, path, &contents, error);
    contents_release(&contents);
    return added;
}

bool kiln_request_bind_file(kiln_request *request, const char *input, const char *path,
                            struct kiln_error *error) {
    if (!input || !path)
        return fail(error, KILN_MISUSED, "a bound input's name or path is null");
    return add_path(request, kiln_v1_File_Role_BOUND_INPUT, input, path, error);
}

bool kiln_request_add_library_file(kiln_request *request, const char *path,
                                   struct kiln_error *error) {
    if (!path)
        return fail(error, KILN_MISUSED, "a library's path is null");
    return add_path(request, kiln_v1_File_Role_LIBRARY, path, path, error);
}

bool kiln_request_add_library(kiln_request *request, const char *name, const void *library,
                              size_t size, struct kiln_error *error) {
    if (!name || (!library && size > 0))
        return fail(error, KILN_MISUSED, "a library's name or pointer is null");
    struct request_file *file = add_file(request, kiln_v1_File_Role_LIBRARY, name, NULL, error);
    if (file) {
        file->bytes = library;
        file->size = size;
    }
    return file != NULL;
}

bool kiln_request_add_backend(kiln_request *request, const char *backend,
                              struct kiln_error *error) {
    if (!backend)
        return fail(error, KILN_MISUSED, "a back end's name is null");
    struct stat status;
    if (strpbrk(backend, "/.") || (stat(backend, &status) == 0 && S_ISREG(status.st_mode)))
        return add_path(request, kiln_v1_File_Role_BACKEND, backend, backend, error);
    return kiln_request_add_option(request, "backend", backend, error);
}

static bool is_identity(const char *text) {
    static const char digits[] = "0123456789abcdef";
    if (strspn(text, digits) != IDENTITY_PART)
        return false;
    const char *rest = text + IDENTITY_PART;
    return !*rest ||
           (*rest == '-' && strspn(rest + 1, digits) == IDENTITY_PART && !rest[1 + IDENTITY_PART]);
}

bool kiln_request_pin_compiler(kiln_request *request, const char *identity,
                               struct kiln_error *error) {
    if (!identity || !is_identity(identity))
        return fail(error, KILN_MISUSED,
                    "'%s' is not a compiler's identity\n"
                    "  take the field 'compiler' that kiln compile --json prints",
                    identity ? identity : "");
    snprintf(request->pin, sizeof request->pin, "%s", identity);
    return true;
}

bool request_has_description(const kiln_request *request) {
    for (size_t i = 0; i < request->file_count; i++)
        if (request->files[i].role == kiln_v1_File_Role_BACKEND)
            return true;
    return false;
}

// `native` must mean this machine, not the daemon's.
static char *resolve_targets(const char *targets) {
    char *resolved = NULL;
    size_t size;
    FILE *text = open_memstream(&resolved, &size);
    if (!text)
        return NULL;
    for (const char *target = targets; *target;) {
        size_t length = *target == ',' ? 1 : strcspn(target, ",");
        if (wire_equals((struct wire_bytes){(const uint8_t *)target, length}, "native"))
            fputs(host_cpu_target(), text);
        else
            fwrite(target, 1, length, text);
        target += length;
    }
    bool complete = !ferror(text);
    if (fclose(text) == 0 && complete)
        return resolved;
    free(resolved);
    return NULL;
}

bool kiln_request_add_option(kiln_request *request, const char *name, const char *value,
                             struct kiln_error *error) {
    if (!name || !value)
        return fail(error, KILN_MISUSED, "an option's name or value is null");
    struct request_option option = {
        .name = strdup(name),
        .value = strcmp(name, "target") == 0 ? resolve_targets(value) : strdup(value),
    };
    struct request_option *options =
        reallocarray(request->options, request->option_count + 1, sizeof option);
    if (options)
        request->options = options;
    if (!options || !option.name || !option.value) {
        free(option.name);
        free(option.value);
        return fail_memory(error);
    }
    options[request->option_count++] = option;
    return true;
}

void kiln_request_on_progress(kiln_request *request, kiln_progress_callback *callback, void *user) {
    request->on_progress = callback;
    request->progress_user = user;
}

void kiln_request_on_diagnostic(kiln_request *request, kiln_diagnostic_callback *callback,
                                void *user) {
    request->on_diagnostic = callback;
    request->diagnostic_user = user;
}

void kiln_request_on_dump(kiln_request *request, kiln_dump_callback *callback, void *user) {
    request->on_dump = callback;
    request->dump_user = user;
}

const char *request_option(const kiln_request *request, const char *name, const char *fallback) {
    for (size_t i = request->option_count; i-- > 0;)
        if (strcmp(request->options[i].name, name) == 0)
            return request->options[i].value;
    return fallback;
}

bool request_emits_source(const kiln_request *request) {
    bool is_firmware = is_bare_metal_target(request_option(request, "target", ""));
    return strcmp(request_option(request, "emit", is_firmware ? "c" : "so"), "c") == 0;
}

const char *request_default_target(const kiln_request *request) {
    if (request_option(request, "target", NULL))
        return NULL;
    return request_emits_source(request) ? "generic" : host_cpu_target();
}

bool request_check_output(const kiln_request *request, const char *kind, const char *path,
                          struct kiln_error *error) {
    for (size_t i = 0; i < request->file_count; i++)
        if (request->files[i].path &&
            !path_check_distinct(kind, path, request->files[i].path, error))
            return false;
    return true;
}

bool request_open_file(const kiln_request *request, size_t index, struct source *source,
                       struct kiln_error *error) {
    const struct request_file *file = &request->files[index];
    if (file->path)
        return source_open(source, file->path, error);
    *source = (struct source){.bytes = file->bytes, .size = file->size};
    return true;
}
