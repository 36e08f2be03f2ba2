// Gathers an artifact from built files or from a cache, and reads it back.
#include "server/jobs/artifact.h"

#include "server/base/scratch.h"

#include <pb_encode.h>
#include <stdlib.h>
#include <unistd.h>

static struct artifact *new_artifact(void) {
    struct artifact *artifact = calloc(1, sizeof *artifact);
    if (!artifact)
        return NULL;
    artifact->references = 1;
    for (size_t i = 0; i < ARTIFACT_MAX_FILES; i++)
        artifact->descriptors[i] = -1;
    return artifact;
}

struct artifact *artifact_retain(struct artifact *artifact) {
    artifact->references++;
    return artifact;
}

void artifact_release(struct artifact *artifact) {
    if (!artifact || --artifact->references > 0)
        return;
    for (size_t i = 0; i < ARTIFACT_MAX_FILES; i++)
        if (artifact->descriptors[i] >= 0)
            close(artifact->descriptors[i]);
    cache_release(artifact->entry);
    free(artifact->record);
    free(artifact);
}

// The cache's record of an artifact is its warnings, an empty one, and its Artifact message. The
// artifact points into it.
static bool decode_manifest(struct artifact *artifact, const uint8_t *record, size_t size) {
    size_t end = 0;
    while (end < size && record[end])
        end += strnlen((const char *)record + end, size - end) + 1;
    if (end >= size)
        return false;
    artifact->warnings = (struct wire_bytes){record, end};
    struct wire_bytes encoded = {record + end + 1, size - end - 1};
    if (!wire_decode(encoded, kiln_v1_CompileResponse_Artifact_fields, &artifact->manifest) ||
        artifact->manifest.files.count > ARTIFACT_MAX_FILES)
        return false;
    while (wire_next(&artifact->manifest.files, &encoded)) {
        kiln_v1_File *file = &artifact->files[artifact->file_count++];
        if (!wire_decode(encoded, kiln_v1_File_fields, file) || file->digest.size != DIGEST_SIZE ||
            __builtin_add_overflow(artifact->size, file->size, &artifact->size))
            return false;
    }
    artifact->manifest.files = WIRE_LIST(artifact->files, artifact->file_count);
    return true;
}

static bool adopt_manifest(struct artifact *artifact,
                           const kiln_v1_CompileResponse_Artifact *manifest,
                           struct wire_bytes warnings) {
    const pb_msgdesc_t *fields = kiln_v1_CompileResponse_Artifact_fields;
    size_t size;
    if (!pb_get_encoded_size(&size, fields, manifest))
        return false;
    artifact->record_size = warnings.size + 1 + size;
    artifact->record = calloc(artifact->record_size, 1);
    if (!artifact->record)
        return false;
    memcpy(artifact->record, warnings.data, warnings.size);
    pb_ostream_t output = pb_ostream_from_buffer(artifact->record + warnings.size + 1, size);
    return pb_encode(&output, fields, manifest) &&
           decode_manifest(artifact, artifact->record, artifact->record_size);
}

struct artifact *artifact_find(struct service *service, const struct cache_address *address) {
    struct cache_entry *entry = service_find(service, address);
    struct artifact *artifact = entry ? new_artifact() : NULL;
    if (!artifact) {
        cache_release(entry);
        return NULL;
    }
    artifact->entry = entry;
    if (decode_manifest(artifact, entry->record, entry->record_size) &&
        artifact->size == entry->size)
        return artifact;
    artifact_release(artifact);
    return NULL;
}

struct artifact *artifact_adopt(struct shared_entry *entry) {
    struct artifact *artifact = new_artifact();
    if (!artifact || !decode_manifest(artifact, entry->record, entry->record_size) ||
        artifact->size != entry->size) {
        artifact_release(artifact);
        return NULL;
    }
    artifact->is_fetched = true;
    artifact->record = entry->record;
    artifact->record_size = entry->record_size;
    artifact->descriptors[0] = entry->contents;
    *entry = (struct shared_entry){.contents = -1};
    return artifact;
}

static bool fail_to_read(struct failure *failure) {
    return fail(failure, GRPC_INTERNAL, "the daemon can't read what it has built: %m");
}

static bool open_files(struct artifact *artifact, const char *folder,
                       kiln_v1_CompileResponse_Artifact manifest, struct wire_bytes warnings,
                       struct failure *failure) {
    kiln_v1_File files[ARTIFACT_MAX_FILES];
    struct digest digests[ARTIFACT_MAX_FILES];
    for (size_t i = 0; i < manifest.files.count; i++) {
        files[i] = ((const kiln_v1_File *)manifest.files.items)[i];
        files[i].digest = (struct wire_bytes){digests[i].bytes, DIGEST_SIZE};
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)files[i].name.size, files[i].name.data);
        artifact->descriptors[i] = scratch_open(folder, name, &files[i].size, failure);
        if (artifact->descriptors[i] < 0)
            return false;
        if (!scratch_digest(artifact->descriptors[i], &digests[i]))
            return fail_to_read(failure);
    }
    manifest.files = WIRE_LIST(files, manifest.files.count);
    return adopt_manifest(artifact, &manifest, warnings) || fail_for_memory(failure);
}

struct artifact *artifact_collect(const char *folder, kiln_v1_CompileResponse_Artifact manifest,
                                  struct wire_bytes warnings, struct failure *failure) {
    struct artifact *artifact = new_artifact();
    if (artifact ? open_files(artifact, folder, manifest, warnings, failure)
                 : fail_for_memory(failure))
        return artifact;
    artifact_release(artifact);
    return NULL;
}

static bool read_files(const void *user, uint64_t offset, uint8_t *bytes, size_t size) {
    const struct artifact *artifact = user;
    if (artifact->is_fetched)
        return scratch_read(artifact->descriptors[0], offset, bytes, size);
    for (size_t i = 0; i < artifact->file_count && size > 0; i++) {
        uint64_t file_size = artifact->files[i].size;
        if (offset >= file_size) {
            offset -= file_size;
            continue;
        }
        size_t part = file_size - offset < size ? (size_t)(file_size - offset) : size;
        if (!scratch_read(artifact->descriptors[i], offset, bytes, part))
            return false;
        bytes += part;
        size -= part;
        offset = 0;
    }
    return true;
}

static struct cache_source as_source(const struct artifact *artifact) {
    return (struct cache_source){artifact->record, artifact->record_size, artifact->size,
                                 read_files, .user = artifact};
}

void artifact_store(struct artifact *artifact, struct service *service,
                    const struct cache_address *address) {
    struct cache_source source = as_source(artifact);
    service_store(service, address, &source);
}

static void release_source(const void *artifact) {
    artifact_release((struct artifact *)artifact);
}

void artifact_share(struct artifact *artifact, struct service *service,
                    const struct cache_address *address) {
    struct cache_source source = as_source(artifact_retain(artifact));
    service_share(service, address, &source, release_source);
}

bool artifact_read(const struct artifact *artifact, uint64_t offset, uint8_t *bytes,
                   struct failure *failure) {
    struct storage_error error;
    if (artifact->entry)
        return cache_read(artifact->entry, offset, bytes, &error) ||
               fail(failure, error.fault >= STORAGE_DAMAGED_ENTRY ? GRPC_DATA_LOSS : GRPC_INTERNAL,
                    "the daemon can't read its cache: %s\n  try again", error.text);
    return read_files(artifact, offset, bytes, cache_chunk_size(artifact->size, offset)) ||
           fail_to_read(failure);
}
