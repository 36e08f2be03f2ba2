// What every part of one compilation shares: memory, diagnostics and the way out.
//
// Nothing here returns an error. A refusal, a cancellation or exhausted memory unwinds to the
// nearest context_try, and context_release frees everything, so passes hold no resources.
#ifndef KILN_COMPILER_CONTEXT_H
#define KILN_COMPILER_CONTEXT_H

#include "server/compiler/compiler.h"

#include <inttypes.h> // PRId64, for the callers of all that is PRINTF_LIKE
#include <setjmp.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

// Says where a message arose. While one is in force, each message passes through `explain`.
struct blame {
    const char *(*explain)(const struct blame *blame, const char *message);
    const void *subject;
    struct context *context;
    const struct blame *outer;
};

struct context {
    struct compiler_host host;
    const struct blame *blame;
    const char *message; // why the last context_try failed, if it has words
    bool is_quiet;       // drops warnings, for work that is done more than once

    jmp_buf *unwind;
    enum compiler_status failure;
    struct block *blocks;
    char *arena;
    size_t arena_left, bytes_held;
    size_t nodes_read;
    struct table *expressions; // see ir/expr.h
};

// Runs `step`, and returns COMPILER_OK or the reason why it unwound.
enum compiler_status context_try(struct context *context, void (*step)(void *), void *argument);
// The same for a caller that handles refusals alone: returns the message, or NULL on success.
const char *context_catch_refusal(struct context *context, void (*step)(void *), void *argument);
void context_release(struct context *context);

// Zeroed memory that lasts as long as the context.
void *allocate(struct context *context, size_t count, size_t size);
void *duplicate(struct context *context, const void *items, size_t count, size_t size);
#define NEW(context, type) ((type *)allocate(context, 1, sizeof(type)))
#define NEW_ARRAY(context, type, count) ((type *)allocate(context, count, sizeof(type)))

// Zeroed memory for tensors, which may be given back early.
void *block_allocate(struct context *context, size_t count, size_t size);
void block_free(struct context *context, void *memory);

// The model or an option is at fault.
_Noreturn void refuse(struct context *context, const char *pattern, ...) PRINTF_LIKE(2, 3);
// kiln is at fault.
_Noreturn void defect(struct context *context, const char *pattern, ...) PRINTF_LIKE(2, 3);
_Noreturn void unwind(struct context *context, enum compiler_status status, const char *message);
void warn(struct context *context, const char *pattern, ...) PRINTF_LIKE(2, 3);
// Reports an error and goes on, to find more. The caller later unwinds without a message.
void report_error(struct context *context, const char *message);
void check_cancelled(struct context *context);
// Appends to the generated file `name`, through the host.
void write_file(struct context *context, const char *name, const void *bytes, size_t size);

const struct compiler_limits *limits_of(const struct context *context);
// Refuses a subgraph that lies too deep. One in the main graph has depth 1.
void check_nesting(struct context *context, size_t depth);

// Puts `blame`, which the caller keeps alive, in force until blame_end.
void blame_begin(struct context *context, struct blame *blame,
                 const char *(*explain)(const struct blame *, const char *), const void *subject);
void blame_end(const struct blame *blame);
// The same for a fixed phrase, which goes in front of the message.
void blame_phrase(struct context *context, struct blame *blame, const char *phrase);

#endif
