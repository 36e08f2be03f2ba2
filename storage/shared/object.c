// Names, packs and unpacks a shared cache's objects.
#include "storage/shared/object.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_SIZE = 8, MAX_RECORD_SIZE = 1 << 20 };

static const char magic[MAGIC_SIZE + 1] = "kilnobj1";

// The kind comes first, so that a bucket's rules can keep kernels longer. A namespace may be "..".
void object_path(const struct cache_address *address, char path[OBJECT_PATH_SIZE]) {
    char hex[DIGEST_HEX_SIZE];
    path += sprintf(path, "/v1/%s/ns-", cache_kind_name(address->kind));
    for (const char *letter = address->namespace; *letter; letter++)
        path += sprintf(path, *letter == '@' ? "%%%02X" : "%c", *letter);
    sprintf(path, "/%s", digest_to_hex(&address->key, hex));
}

uint64_t object_size(const struct cache_source *source) {
    return OBJECT_HEADER_SIZE + source->record_size + source->size + DIGEST_SIZE;
}

enum part { HEADER, RECORD, CONTENTS, SEAL, END };

// The next bytes of a stream, as far as they are in one part.
struct span {
    enum part part;
    uint64_t offset;
    size_t size;
};

static struct span next_span(const struct object_stream *stream, size_t wanted) {
    const uint64_t sizes[] = {OBJECT_HEADER_SIZE, stream->record_size, stream->contents_size,
                              DIGEST_SIZE};
    struct span span = {HEADER, stream->position, wanted};
    for (; span.part < END && span.offset >= sizes[span.part]; span.part++)
        span.offset -= sizes[span.part];
    if (span.part < END && span.size > sizes[span.part] - span.offset)
        span.size = (size_t)(sizes[span.part] - span.offset);
    return span;
}

static void start_stream(struct object_stream *stream, const struct cache_address *address) {
    *stream = (struct object_stream){0};
    digester_start(&stream->digester);
    digester_add_string(&stream->digester, address->namespace);
    digester_add_number(&stream->digester, address->kind);
    digester_add(&stream->digester, &address->key, DIGEST_SIZE);
}

static void pass(struct object_stream *stream, struct span span, const uint8_t *bytes) {
    if (span.part < SEAL)
        digester_add(&stream->digester, bytes, span.size);
    stream->position += span.size;
}

// Packing.

void packer_start(struct packer *packer, const struct cache_address *address,
                  const struct cache_source *source) {
    struct object_stream *stream = &packer->stream;
    const uint64_t sizes[] = {htole64(source->record_size), htole64(source->size)};
    packer->source = source;
    start_stream(stream, address);
    stream->record_size = source->record_size;
    stream->contents_size = source->size;
    memcpy(stream->header, magic, MAGIC_SIZE);
    memcpy(stream->header + MAGIC_SIZE, sizes, sizeof sizes);
}

static bool pack_span(struct packer *packer, struct span span, uint8_t *bytes) {
    struct object_stream *stream = &packer->stream;
    const struct cache_source *source = packer->source;
    if (span.part == CONTENTS || span.part == END)
        return span.part == CONTENTS && source->read(source->user, span.offset, bytes, span.size);
    if (span.part == SEAL && span.offset == 0)
        stream->seal = digester_finish(&stream->digester);
    const uint8_t *parts[] = {
        [HEADER] = stream->header, [RECORD] = source->record, [SEAL] = stream->seal.bytes};
    memcpy(bytes, parts[span.part] + span.offset, span.size);
    return true;
}

bool packer_read(struct packer *packer, uint8_t *bytes, size_t size) {
    for (struct span span; size > 0; bytes += span.size, size -= span.size) {
        span = next_span(&packer->stream, size);
        if (!pack_span(packer, span, bytes))
            return false;
        pass(&packer->stream, span, bytes);
    }
    return true;
}

// Unpacking.

void unpacker_start(struct unpacker *unpacker, const struct cache_address *address) {
    start_stream(&unpacker->stream, address);
    unpacker->record = NULL;
}

static bool open_header(struct unpacker *unpacker, struct storage_error *error) {
    struct object_stream *stream = &unpacker->stream;
    uint64_t sizes[2];
    memcpy(sizes, stream->header + MAGIC_SIZE, sizeof sizes);
    if (memcmp(stream->header, magic, MAGIC_SIZE) != 0 || le64toh(sizes[0]) > MAX_RECORD_SIZE ||
        le64toh(sizes[1]) > OBJECT_MAX_SIZE)
        return storage_fail(error, "the object is damaged, or is not kiln's");
    stream->record_size = le64toh(sizes[0]);
    stream->contents_size = le64toh(sizes[1]);
    unpacker->record = malloc((size_t)stream->record_size + 1);
    return unpacker->record || storage_fail(error, "out of memory");
}

static bool unpack_span(struct unpacker *unpacker, struct span span, const uint8_t *bytes,
                        struct storage_error *error) {
    struct object_stream *stream = &unpacker->stream;
    if (span.part == END)
        return storage_fail(error, "the object is damaged: it is too long");
    if (span.part == CONTENTS)
        return unpacker->keep(unpacker, bytes, span.size, error);
    uint8_t *parts[] = {
        [HEADER] = stream->header, [RECORD] = unpacker->record, [SEAL] = stream->seal.bytes};
    memcpy(parts[span.part] + span.offset, bytes, span.size);
    return stream->position + span.size != OBJECT_HEADER_SIZE || open_header(unpacker, error);
}

bool unpacker_write(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                    struct storage_error *error) {
    for (struct span span; size > 0; bytes += span.size, size -= span.size) {
        span = next_span(&unpacker->stream, size);
        if (!unpack_span(unpacker, span, bytes, error))
            return false;
        pass(&unpacker->stream, span, bytes);
    }
    return true;
}

bool unpacker_finish(struct unpacker *unpacker, struct storage_error *error) {
    struct digest expected = digester_finish(&unpacker->stream.digester);
    if (next_span(&unpacker->stream, 0).part != END)
        return storage_fail(error, "the object is damaged: it is too short");
    return digest_equal(&expected, &unpacker->stream.seal) ||
           storage_fail(error, "the object is damaged: it doesn't match its digest");
}
