// The files and options of one request, and the files' contents as they arrive.
//
// The loop adds contents. Meanwhile another thread may read the options and what Start declared.
#ifndef KILN_JOBS_INPUTS_H
#define KILN_JOBS_INPUTS_H

#include "proto/kiln.pb.h"
#include "server/base/failure.h"
#include "server/compiler/compiler.h"

enum { MAX_INPUT_FILES = 1 << 16, MAX_OPTIONS = 1 << 12 };

struct input_file {
    enum compiler_role role;
    const char *name;
    bool has_digest;
    bool has_size; // if not, the file ends where the client's stream does
    struct digest digest;
    uint64_t size;
    uint8_t *bytes;
    size_t received, capacity;
};

struct inputs {
    struct input_file *files;   // in the client's order, which chunks refer to
    struct input_file **sorted; // by role and name, so that the client's order decides nothing
    size_t file_count;
    struct compiler_option *options;
    size_t option_count;
    bool have_digests;   // all of the files
    size_t incomplete;   // files that lack bytes, or have no declared size
    uint64_t declared;   // the sum of the declared sizes
    uint64_t received;   // the sum of the bytes so far
    uint64_t byte_limit; // on both sums
};

// Copies from `start`. Whatever the result, inputs_free follows.
bool inputs_parse(struct inputs *inputs, const kiln_v1_CompileRequest_Start *start,
                  uint64_t byte_limit, struct failure *failure);
void inputs_free(struct inputs *inputs);

// Whether the daemon could hold the files, which matters only once it needs them.
bool inputs_check_size(const struct inputs *inputs, struct failure *failure);
bool inputs_add_chunk(struct inputs *inputs, const kiln_v1_Chunk *chunk, struct failure *failure);
bool input_is_complete(const struct input_file *file);

// Once no more will arrive: checks sizes and digests, and computes those that were not declared.
// It reads every byte, so it is not for the loop.
bool inputs_verify(struct inputs *inputs, struct failure *failure);

#endif
