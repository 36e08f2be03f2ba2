// A finished artifact: a manifest, and the contents of its files, laid end to end.
//
// One from the cache stays pinned while it has references. One that was just built or fetched
// reads from open files, so it can be delivered even if the cache has no room. Any thread may call;
// the loop only artifact_retain and artifact_release.
#ifndef KILN_JOBS_ARTIFACT_H
#define KILN_JOBS_ARTIFACT_H

#include "proto/kiln.pb.h"
#include "server/jobs/service.h"

enum { ARTIFACT_MAX_FILES = 16 };

struct artifact {
    atomic_size_t references;
    kiln_v1_CompileResponse_Artifact manifest; // without what differs from request to request
    kiln_v1_File files[ARTIFACT_MAX_FILES];
    size_t file_count;
    uint64_t size;
    struct wire_bytes warnings; // of its compile, as reporter_warnings gives them

    struct cache_entry *entry; // or else:
    uint8_t *record;
    size_t record_size;
    int descriptors[ARTIFACT_MAX_FILES]; // one for each file, or if it was fetched one for all
    bool is_fetched;
};

// These return one reference, or NULL. The manifest's files, made with WIRE_LIST, give only roles
// and names. They are in `folder`, which may be removed afterwards.
struct artifact *artifact_find(struct service *service, const struct cache_address *address);
struct artifact *artifact_collect(const char *folder, kiln_v1_CompileResponse_Artifact manifest,
                                  struct wire_bytes warnings, struct failure *failure);
struct artifact *artifact_adopt(struct shared_entry *entry);

struct artifact *artifact_retain(struct artifact *artifact);
void artifact_release(struct artifact *artifact);

// Neither is for one from the daemon's own cache.
void artifact_store(struct artifact *artifact, struct service *service,
                    const struct cache_address *address);
void artifact_share(struct artifact *artifact, struct service *service,
                    const struct cache_address *address);

// Reads the block at `offset`, a multiple of CACHE_CHUNK_SIZE, into cache_chunk_size bytes.
bool artifact_read(const struct artifact *artifact, uint64_t offset, uint8_t *bytes,
                   struct failure *failure);

#endif
