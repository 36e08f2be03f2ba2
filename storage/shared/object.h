// An entry as a shared cache holds it. Both directions work on a stream, and do no I/O.
//
//     "kilnobj1", the record's size and the contents' size: 8 bytes each, least significant first
//     the record, and then the contents
//     the seal: a SHA-256 of the entry's namespace, kind and key, and of all the above
//
// The seal covers the address, so an object that is copied to another path is as bad as any damage.
#ifndef KILN_STORAGE_SHARED_OBJECT_H
#define KILN_STORAGE_SHARED_OBJECT_H

#include "storage/cache.h"

enum { OBJECT_HEADER_SIZE = 24, OBJECT_PATH_SIZE = 3 * CACHE_NAMESPACE_SIZE + 96 };

// The most that S3 takes in one request.
#define OBJECT_MAX_SIZE (UINT64_C(5) << 30)

// The path has a slash in front, and is escaped for a URL.
void object_path(const struct cache_address *address, char path[OBJECT_PATH_SIZE]);
uint64_t object_size(const struct cache_source *source);

// What both directions know of the object that is passing.
struct object_stream {
    uint8_t header[OBJECT_HEADER_SIZE];
    uint64_t record_size, contents_size;
    uint64_t position;
    struct digester digester;
    struct digest seal;
};

// It borrows the source, and may be started again at any point.
struct packer {
    struct object_stream stream;
    const struct cache_source *source;
};

void packer_start(struct packer *packer, const struct cache_address *address,
                  const struct cache_source *source);
// Gives the next bytes, which must be within object_size. It fails if the source does.
bool packer_read(struct packer *packer, uint8_t *bytes, size_t size);

// Its owner sets `keep`, which gets the contents in order, and frees `record` whatever happens.
struct unpacker {
    struct object_stream stream;
    uint8_t *record;
    bool (*keep)(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                 struct storage_error *error);
};

void unpacker_start(struct unpacker *unpacker, const struct cache_address *address);
bool unpacker_write(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                    struct storage_error *error);
// Nothing that has been unpacked can be trusted until this has returned true.
bool unpacker_finish(struct unpacker *unpacker, struct storage_error *error);

#endif
