// Reads what a shared cache is given: its objects, its URL, and the credentials file.
//
// The first byte says which:
//     O  the size of the pieces that it arrives in, and an object
//     U  a line each for the URL, AWS_ENDPOINT_URL and AWS_REGION
//     C  a credentials file
#include "server/jobs/artifact.h"
#include "storage/shared/location.h"
#include "storage/shared/object.h"
#include "storage/shared/secrets.h"
#include "tests/fuzz/parsers/target.h"

#include <curl/curl.h>

// Objects.

static const struct cache_address address = {.namespace = "default", .kind = CACHE_ARTIFACT};

struct download {
    struct unpacker unpacker; // first, so that the two pointers convert
    uint8_t *contents;
    size_t size;
};

static bool keep_contents(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                          struct storage_error *error) {
    struct download *download = (struct download *)unpacker;
    (void)error;
    memcpy(download->contents + download->size, bytes, size);
    download->size += size;
    require(download->size <= unpacker->stream.contents_size, "contents pass their stated size");
    return true;
}

static bool unpack(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                   size_t piece_size) {
    struct storage_error error = {0};
    bool is_sound = true;
    unpacker_start(unpacker, &address);
    for (size_t at = 0; at < size && is_sound; at += piece_size) {
        size_t length = size - at < piece_size ? size - at : piece_size;
        uint8_t *piece = exact_copy(bytes + at, length);
        is_sound = unpacker_write(unpacker, piece, length, &error);
        free(piece);
    }
    is_sound = is_sound && unpacker_finish(unpacker, &error);
    require(is_sound || error.text[0], "a refusal has no message");
    return is_sound;
}

static bool read_contents(const void *contents, uint64_t offset, uint8_t *bytes, size_t size) {
    memcpy(bytes, (const uint8_t *)contents + offset, size);
    return true;
}

static bool packs_into(const struct cache_source *source, const uint8_t *bytes, size_t size) {
    struct packer packer;
    uint8_t *packed = exact_copy(bytes, size);
    packer_start(&packer, &address, source);
    bool is_same = object_size(source) == size && packer_read(&packer, packed, size) &&
                   memcmp(packed, bytes, size) == 0;
    free(packed);
    return is_same;
}

static bool read_manifest(const struct cache_source *source) {
    struct shared_entry entry = {exact_copy(source->record, source->record_size),
                                 source->record_size, -1, source->size};
    struct artifact *artifact = artifact_adopt(&entry);
    bool is_artifact = artifact != NULL;
    for (size_t i = 0; is_artifact && i < artifact->file_count; i++) {
        const kiln_v1_File *file = &artifact->files[i];
        require(file->size <= source->size, "a file is larger than its artifact");
        free(exact_copy(file->name.data, file->name.size));
        free(exact_copy(file->digest.data, DIGEST_SIZE));
    }
    artifact_release(artifact);
    free(entry.record);
    return is_artifact;
}

// No mutation finds a seal, so the record is read even if the seal is wrong.
static bool read_object(const uint8_t *bytes, size_t size, size_t piece_size) {
    struct download download = {.unpacker.keep = keep_contents, exact_copy(bytes, size)};
    const struct object_stream *stream = &download.unpacker.stream;
    bool is_sound = unpack(&download.unpacker, bytes, size, piece_size);
    bool has_record =
        download.unpacker.record && stream->position >= OBJECT_HEADER_SIZE + stream->record_size;
    struct cache_source source = {download.unpacker.record, (size_t)stream->record_size,
                                  stream->contents_size, read_contents, .user = download.contents};
    require(is_sound == (has_record && packs_into(&source, bytes, size)),
            "unpacking and packing disagree");
    bool is_artifact = has_record && read_manifest(&source);
    free(download.unpacker.record);
    free(download.contents);
    return is_sound && is_artifact;
}

// URLs, which are only resolved: nothing is sent.

enum { MAX_VARIABLE = 4096 };

// setenv would keep every value for ever.
static void set_variable(char buffer[MAX_VARIABLE], const char *name, const char *value) {
    snprintf(buffer, MAX_VARIABLE, "%s=%s", name, value ? value : "");
    putenv(buffer);
}

static void check_object_url(const struct location *location) {
    char path[OBJECT_PATH_SIZE], url[LOCATION_URL_SIZE + OBJECT_PATH_SIZE], *part = NULL;
    object_path(&address, path);
    snprintf(url, sizeof url, "%s%s", location->url, path);
    CURLU *parsed = curl_url();
    require(curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK,
            "an object's URL is malformed");
    require(curl_url_get(parsed, CURLUPART_USER, &part, 0) == CURLUE_NO_USER,
            "a URL that is logged holds credentials");
    require(curl_url_get(parsed, CURLUPART_PATH, &part, 0) == CURLUE_OK && strstr(part, path),
            "an object's path is lost");
    curl_free(part);
    curl_url_cleanup(parsed);
}

static bool read_url(const uint8_t *bytes, size_t size) {
    static char endpoint[MAX_VARIABLE], region[MAX_VARIABLE];
    char *text = strndup((const char *)bytes, size), *rest = text;
    const char *url = strsep(&rest, "\n");
    set_variable(endpoint, "AWS_ENDPOINT_URL", strsep(&rest, "\n"));
    set_variable(region, "AWS_REGION", rest);
    struct location location;
    struct storage_error error = {0};
    bool is_resolved = location_resolve(&location, url, &error);
    require(is_resolved || error.text[0], "a refusal has no message");
    if (is_resolved)
        check_object_url(&location);
    free(text);
    return is_resolved;
}

// Credentials.

static void check_credential(const char *value, const uint8_t *bytes, size_t size) {
    require(!strpbrk(value, " \r\n"), "a credential would break its header");
    require(memmem(bytes, size, value, strlen(value)) != NULL, "a credential is not the file's");
}

static bool read_credentials(const uint8_t *bytes, size_t size) {
    struct aws_credentials credentials;
    struct storage_error error = {0};
    if (!aws_read_profile(&credentials, as_file(bytes, size), "default", &error)) {
        require(error.text[0], "a refusal has no message");
        return false;
    }
    require(!credentials.key_id[0] == !credentials.secret[0], "half of a key is accepted");
    check_credential(credentials.key_id, bytes, size);
    check_credential(credentials.secret, bytes, size);
    check_credential(credentials.token, bytes, size);
    return credentials.key_id[0];
}

// The environment's own variables would decide what a URL resolves to.
static void forget_variables(void) {
    static const char *const names[] = {"AWS_ACCESS_KEY_ID",      "AWS_SECRET_ACCESS_KEY",
                                        "AWS_SESSION_TOKEN",      "AWS_DEFAULT_REGION",
                                        "AWS_ENDPOINT_URL_S3",    "KILN_SHARED_CACHE_TOKEN",
                                        "KILN_SHARED_CACHE_USER", "KILN_SHARED_CACHE_PASSWORD"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
}

bool fuzz_input(const uint8_t *bytes, size_t size) {
    switch (size >= 2 ? bytes[0] : 0) {
    case 'O': return read_object(bytes + 2, size - 2, 1 + (size_t)bytes[1]);
    case 'U': forget_variables(); return read_url(bytes + 1, size - 1);
    case 'C': return read_credentials(bytes + 1, size - 1);
    default: return false;
    }
}
