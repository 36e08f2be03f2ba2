// Puts an artifact's files in place: all of them, verified, or none.
//
// The order is download_plan, download_survey, download_expect, any number of download_add_chunk,
// download_commit, and whatever happened, download_release. download_forget goes back to before
// download_expect.
#ifndef KILN_CLIENT_LIB_DOWNLOAD_H
#define KILN_CLIENT_LIB_DOWNLOAD_H

#include "client/base/path.h"
#include "client/base/staged_file.h"
#include "client/lib/request.h"

enum { MAX_HELD_FILES = 4 };

// An output of an earlier compile. It stays open, in case something replaces it meanwhile.
struct held_file {
    char path[PATH_MAX];
    struct source source; // empty if there is no such file
    struct digest digest;
};

struct incoming_file {
    char *path;
    mode_t mode;
    uint64_t size, received;
    struct digest digest;
    struct digester digester;
    const struct held_file *held; // has these contents, so that the daemon sends none
    struct staged_file staged;
};

// Start it zeroed.
struct download {
    const char *output; // borrowed
    bool is_source;     // `output` is a folder
    bool has_regions;   // the last of `held`
    struct held_file held[MAX_HELD_FILES];
    size_t held_count;
    struct wire_bytes held_digests[MAX_HELD_FILES];
    size_t held_digest_count;
    struct incoming_file *files;
    size_t file_count;
    uint64_t received_bytes, expected_bytes;
};

// Works out the outputs' paths, and refuses any that can't or mustn't be replaced.
bool download_plan(struct download *download, const kiln_request *request, const char *output,
                   struct kiln_error *error);

// Hashes the outputs that exist, into `held_digests`.
bool download_survey(struct download *download, const struct waiter *waiter,
                     struct kiln_error *error);

// Takes the daemon's list of kiln_v1_File.
bool download_expect(struct download *download, struct wire_list files, struct kiln_error *error);
bool download_add_chunk(struct download *download, const kiln_v1_Chunk *chunk,
                        struct kiln_error *error);
bool download_commit(struct download *download, struct kiln_error *error);
void download_forget(struct download *download);
void download_release(struct download *download);

#endif
