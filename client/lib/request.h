// What a request holds. Calls only read it.
#ifndef KILN_CLIENT_LIB_REQUEST_H
#define KILN_CLIENT_LIB_REQUEST_H

#include "client/base/contents.h"
#include "client/lib/source.h"
#include "proto/kiln.pb.h"

// A compiler's identity is one part, or two with a dash between them.
enum { IDENTITY_PART = 16, IDENTITY_SIZE = 2 * IDENTITY_PART + 2 };

struct request_file {
    kiln_v1_File_Role role;
    char *name;
    char *path;           // a regular file, which each call reads afresh; if null, `bytes`
    const uint8_t *bytes; // the caller's memory, or `drained`
    size_t size;
    struct contents drained; // what a pipe held
};

struct request_option {
    char *name, *value;
};

struct kiln_request {
    struct request_file *files; // the model first
    size_t file_count;
    struct request_option *options;
    size_t option_count;
    char pin[IDENTITY_SIZE]; // empty if any compiler will do
    kiln_progress_callback *on_progress;
    kiln_diagnostic_callback *on_diagnostic;
    kiln_dump_callback *on_dump;
    void *progress_user, *diagnostic_user, *dump_user;
};

// The last value of an option, or `fallback`.
const char *request_option(const kiln_request *request, const char *name, const char *fallback);
// Whether it asks for C source, which a bare-metal target implies.
bool request_emits_source(const kiln_request *request);

// The target to add to a request that names none; else null.
const char *request_default_target(const kiln_request *request);

// Whether it has a back end's file, so that its artifact has one of regions.
bool request_has_description(const kiln_request *request);

// Refuses to write to one of the request's own files. `kind` is what the message calls `path`.
bool request_check_output(const kiln_request *request, const char *kind, const char *path,
                          struct kiln_error *error);

bool request_open_file(const kiln_request *request, size_t index, struct source *source,
                       struct kiln_error *error);

#endif
