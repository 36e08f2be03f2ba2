// Receives an artifact into temporary files, and renames them once every digest has matched.
#include "client/lib/download.h"

#include "client/base/error.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_ARTIFACT_FILES = 256 };

// Where a binary's files are in `held`.
enum { HELD_BINARY, HELD_HEADER, HELD_REGIONS };

static bool reject(struct kiln_error *error, const char *fault) {
    return fail(error, KILN_FAILED, "the daemon sent %s", fault);
}

static bool plan_binary(struct download *download, struct kiln_error *error) {
    const char *output = download->output;
    char *header = download->held[HELD_HEADER].path;
    if (path_name(output)[0] == '\0')
        return fail(error, KILN_MISUSED, "the output '%s' needs a file name, such as model.so",
                    output);
    download->held_count = 2 + download->has_regions;
    if (!path_format(download->held[HELD_BINARY].path, error, "%s", output) ||
        !path_format(header, error, "%.*s.h", path_stem_length(output), output) ||
        (download->has_regions &&
         !path_of_regions(download->held[HELD_REGIONS].path, output, error)))
        return false;
    return strcmp(header, output) != 0 ||
           fail(error, KILN_MISUSED, "the output '%s' has the name that its header needs", output);
}

static bool source_path(const struct download *download, const char *name, const char *suffix,
                        char path[PATH_MAX], struct kiln_error *error) {
    const char *separator = path_name(download->output)[0] ? "/" : "";
    return path_format(path, error, "%s%s%s%s", download->output, separator, name, suffix);
}

static bool plan_source(struct download *download, const char *name, struct kiln_error *error) {
    static const char *const suffixes[MAX_HELD_FILES] = {".h", ".c", "_weights.c",
                                                         PATH_REGIONS_SUFFIX};
    struct stat status;
    if (stat(download->output, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail(error, KILN_REFUSED, "cannot write C source into '%s': it is not a folder",
                    download->output);
    if (!path_is_plain_name(name))
        return true; // for the daemon to refuse
    download->held_count = 3 + download->has_regions;
    for (size_t i = 0; i < download->held_count; i++)
        if (!source_path(download, name, suffixes[i], download->held[i].path, error))
            return false;
    return true;
}

bool download_plan(struct download *download, const kiln_request *request, const char *output,
                   struct kiln_error *error) {
    if (!output || output[0] == '\0')
        return fail(error, KILN_MISUSED, "the output's path is empty");
    download->output = output;
    download->has_regions = request_has_description(request);
    download->is_source = request_emits_source(request);
    if (!(download->is_source
              ? plan_source(download, request_option(request, "name", "model"), error)
              : plan_binary(download, error)))
        return false;
    for (size_t i = 0; i < download->held_count; i++)
        if (!staged_file_check(download->held[i].path, error) ||
            !request_check_output(request, "output", download->held[i].path, error))
            return false;
    return true;
}

bool download_survey(struct download *download, const struct waiter *waiter,
                     struct kiln_error *error) {
    for (size_t i = 0; i < download->held_count; i++) {
        struct held_file *held = &download->held[i];
        if (!source_open(&held->source, held->path, NULL))
            continue;
        if (source_digest(&held->source, waiter, &held->digest, error))
            download->held_digests[download->held_digest_count++] =
                (struct wire_bytes){held->digest.bytes, DIGEST_SIZE};
        else if (error->status == KILN_CANCELLED || error->status == KILN_TIMED_OUT)
            return false;
        else
            source_close(&held->source);
    }
    return true;
}

// The daemon chooses names only within a folder of C source, and only plain ones.
static bool choose_path(const struct download *download, const kiln_v1_File *file,
                        char path[PATH_MAX], struct kiln_error *error) {
    if (file->role == kiln_v1_File_Role_REGIONS && download->has_regions &&
        download->held_count > 0)
        return path_format(path, error, "%s", download->held[download->held_count - 1].path);
    bool is_header = file->role == kiln_v1_File_Role_HEADER;
    bool is_binary =
        file->role == kiln_v1_File_Role_SHARED_OBJECT || file->role == kiln_v1_File_Role_ARCHIVE;
    if (!is_header && !(download->is_source ? file->role == kiln_v1_File_Role_SOURCE : is_binary))
        return reject(error, "a kind of file that wasn't asked for");
    if (!download->is_source)
        return path_format(path, error, "%s",
                           download->held[is_header ? HELD_HEADER : HELD_BINARY].path);
    char name[NAME_MAX + 1] = "";
    if (file->name.size > 0 && file->name.size <= NAME_MAX)
        memcpy(name, file->name.data, file->name.size);
    if (strlen(name) != file->name.size || !path_is_plain_name(name))
        return reject(error, "a file name that isn't plain");
    return source_path(download, name, "", path, error);
}

// Of several with the same contents, prefers the one that is already in place.
static const struct held_file *find_held(const struct download *download,
                                         const struct incoming_file *file) {
    const struct held_file *found = NULL;
    for (const struct held_file *held = download->held;
         held < download->held + download->held_count; held++)
        if (held->source.path && digest_equal(&held->digest, &file->digest) &&
            (!found || strcmp(held->path, file->path) == 0))
            found = held;
    return found;
}

static bool expect_file(struct download *download, struct wire_bytes bytes,
                        struct kiln_error *error) {
    kiln_v1_File listed;
    char path[PATH_MAX];
    if (!wire_decode(bytes, kiln_v1_File_fields, &listed) || listed.digest.size != DIGEST_SIZE)
        return reject(error, "a malformed list of files");
    if (!choose_path(download, &listed, path, error))
        return false;
    for (size_t i = 0; i < download->file_count; i++)
        if (strcmp(download->files[i].path, path) == 0)
            return reject(error, "two files for one path");
    struct incoming_file *file = &download->files[download->file_count++];
    file->path = strdup(path);
    if (!file->path)
        return fail_memory(error);
    file->mode = listed.role == kiln_v1_File_Role_SHARED_OBJECT ? 0777 : 0666;
    file->size = listed.size;
    memcpy(file->digest.bytes, listed.digest.data, DIGEST_SIZE);
    digester_start(&file->digester);
    file->held = find_held(download, file);
    download->expected_bytes += file->held ? 0 : file->size;
    return file->held || staged_file_open(&file->staged, file->path, file->mode, error);
}

bool download_expect(struct download *download, struct wire_list files, struct kiln_error *error) {
    if (download->files)
        return reject(error, "a second artifact");
    if (files.count < download->held_count || files.count == 0 || files.count > MAX_ARTIFACT_FILES)
        return reject(error, "an artifact with too few or too many files");
    download->file_count = 0;
    download->files = calloc(files.count, sizeof *download->files);
    if (!download->files)
        return fail_memory(error);
    for (struct wire_bytes bytes; wire_next(&files, &bytes);)
        if (!expect_file(download, bytes, error))
            return false;
    return true;
}

static bool append(struct incoming_file *file, struct wire_bytes part, struct kiln_error *error) {
    if (part.size > file->size - file->received)
        return reject(error, "more of a file than it announced");
    file->received += part.size;
    digester_add(&file->digester, part.data, part.size);
    return staged_file_write(&file->staged, part.data, part.size, error);
}

bool download_add_chunk(struct download *download, const kiln_v1_Chunk *chunk,
                        struct kiln_error *error) {
    if (chunk->file >= download->file_count)
        return reject(error, "part of a file that it didn't announce");
    struct incoming_file *file = &download->files[chunk->file];
    download->received_bytes += chunk->data.size;
    return file->held || append(file, chunk->data, error);
}

static bool copy_held(struct incoming_file *file, struct kiln_error *error) {
    const struct source *source = &file->held->source;
    if (!staged_file_open(&file->staged, file->path, file->mode, error))
        return false;
    for (struct wire_bytes part; file->received < source->size;)
        if (!source_read(source, file->received, &part, error) || !append(file, part, error))
            return false;
    return true;
}

static bool complete(struct incoming_file *file, struct kiln_error *error) {
    if (file->held && source_is_at(&file->held->source, file->path))
        return true;
    if (file->held && !copy_held(file, error))
        return false;
    struct digest digest = digester_finish(&file->digester);
    if (file->received != file->size || !digest_equal(&digest, &file->digest))
        return fail(error, KILN_FAILED,
                    file->held ? "'%s' was overwritten during the compile; compile again"
                               : "the download of '%s' doesn't match its digest, and was discarded",
                    file->path);
    return staged_file_close(&file->staged, error);
}

static bool is_file_of_regions(const char *path) {
    static const char start[] = "{\"format\": \"kiln-regions\"";
    struct source source;
    struct wire_bytes part;
    bool matches = source_open(&source, path, NULL) && source.size > 0 &&
                   source_read(&source, 0, &part, NULL) && part.size >= strlen(start) &&
                   memcmp(part.data, start, strlen(start)) == 0;
    source_close(&source);
    return matches;
}

// They were of the artifact whose header has been replaced. One that can't be removed fails no
// compile, since its key tells it apart.
static void remove_stale_regions(const struct download *download) {
    const char *header = download->held[download->is_source ? 0 : HELD_HEADER].path;
    char path[PATH_MAX];
    if (download->held_count > 0 && path_of_regions(path, header, NULL) && is_file_of_regions(path))
        unlink(path);
}

bool download_commit(struct download *download, struct kiln_error *error) {
    if (!download->files)
        return reject(error, "no artifact");
    for (size_t i = 0; i < download->file_count; i++)
        if (!complete(&download->files[i], error))
            return false;
    for (size_t i = 0; i < download->file_count; i++) {
        struct staged_file *staged = &download->files[i].staged;
        if (staged->temporary && !staged_file_publish(staged, error))
            return false;
    }
    if (!download->has_regions)
        remove_stale_regions(download);
    return true;
}

void download_forget(struct download *download) {
    for (size_t i = 0; i < download->file_count; i++) {
        staged_file_discard(&download->files[i].staged);
        free(download->files[i].path);
    }
    free(download->files);
    download->files = NULL;
    download->file_count = 0;
    download->received_bytes = download->expected_bytes = 0;
}

void download_release(struct download *download) {
    for (size_t i = 0; i < download->held_count; i++)
        source_close(&download->held[i].source);
    download_forget(download);
}
