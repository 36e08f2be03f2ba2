// A compilation's memory and its unwinding.
#include "server/compiler/base/context.h"

#include "server/compiler/base/text.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

// The first block is small, because a cache hit needs no more than the options.
enum { ARENA_BLOCK_SIZE = 256 * 1024, FIRST_BLOCK_SIZE = 8 * 1024 };

struct block {
    struct block *previous, *next;
    size_t size;
    max_align_t memory[];
};

void *block_allocate(struct context *context, size_t count, size_t size) {
    size_t limit = context->host.memory_limit ? context->host.memory_limit : PTRDIFF_MAX;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || context->bytes_held > limit ||
        bytes > limit - context->bytes_held)
        unwind(context, COMPILER_EXHAUSTED,
               "the model needs more memory than the daemon's max-compile-memory");
    // So a loop that allocates can be cancelled, even if nobody expected it to be long.
    if (context->bytes_held % ARENA_BLOCK_SIZE + bytes >= ARENA_BLOCK_SIZE)
        check_cancelled(context);
    struct block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        unwind(context, COMPILER_EXHAUSTED, "the daemon is out of memory");
    *block = (struct block){.next = context->blocks, .size = bytes};
    if (block->next)
        block->next->previous = block;
    context->blocks = block;
    context->bytes_held += bytes;
    return block->memory;
}

void block_free(struct context *context, void *memory) {
    struct block *block = (struct block *)((char *)memory - offsetof(struct block, memory));
    if (block->previous)
        block->previous->next = block->next;
    else
        context->blocks = block->next;
    if (block->next)
        block->next->previous = block->previous;
    context->bytes_held -= block->size;
    free(block);
}

void context_release(struct context *context) {
    for (struct block *block = context->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *context = (struct context){0};
}

static bool fits_arena(size_t count, size_t size) {
#ifdef __SANITIZE_ADDRESS__
    // A block each lets the sanitizer see overruns.
    (void)count, (void)size;
    return false;
#else
    size_t bytes;
    return !__builtin_mul_overflow(count, size, &bytes) && bytes <= ARENA_BLOCK_SIZE / 8;
#endif
}

void *allocate(struct context *context, size_t count, size_t size) {
    if (!fits_arena(count, size))
        return block_allocate(context, count, size);
    size_t bytes = (count * size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!context->arena || bytes > context->arena_left) {
        size_t block_size =
            context->arena || bytes > FIRST_BLOCK_SIZE ? ARENA_BLOCK_SIZE : FIRST_BLOCK_SIZE;
        context->arena = block_allocate(context, block_size, 1);
        context->arena_left = block_size;
    }
    void *memory = context->arena;
    context->arena += bytes;
    context->arena_left -= bytes;
    return memory;
}

void *duplicate(struct context *context, const void *items, size_t count, size_t size) {
    void *copy = allocate(context, count, size);
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

enum compiler_status context_try(struct context *context, void (*step)(void *), void *argument) {
    jmp_buf here;
    jmp_buf *const outer = context->unwind;
    const struct blame *const blame = context->blame;
    context->unwind = &here;
    if (setjmp(here) == 0) {
        step(argument);
        context->failure = COMPILER_OK;
    }
    context->unwind = outer;
    context->blame = blame;
    return context->failure;
}

const char *context_catch_refusal(struct context *context, void (*step)(void *), void *argument) {
    enum compiler_status status = context_try(context, step, argument);
    if (status != COMPILER_OK && status != COMPILER_REFUSED)
        unwind(context, status, context->message);
    return status == COMPILER_OK ? NULL : context->message;
}

void unwind(struct context *context, enum compiler_status status, const char *message) {
    context->failure = status;
    context->message = message;
    longjmp(*context->unwind, 1);
}

// The innermost blame is the most exact, and alone explains.
static const char *explained(struct context *context, const char *pattern, va_list arguments) {
    struct text text = {.context = context};
    text_add_list(&text, pattern, arguments);
    const struct blame *blame = context->blame;
    return blame ? blame->explain(blame, text_string(&text)) : text_string(&text);
}

void refuse(struct context *context, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = explained(context, pattern, arguments);
    va_end(arguments);
    unwind(context, COMPILER_REFUSED, message);
}

void defect(struct context *context, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = explained(context, pattern, arguments);
    va_end(arguments);
    unwind(context, COMPILER_FAILED, format(context, "a defect in kiln: %s", message));
}

void warn(struct context *context, const char *pattern, ...) {
    if (context->is_quiet || !context->host.report)
        return;
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = explained(context, pattern, arguments);
    va_end(arguments);
    context->host.report(context->host.user, COMPILER_WARNING, message);
}

void report_error(struct context *context, const char *message) {
    if (context->host.report)
        context->host.report(context->host.user, COMPILER_ERROR, message);
}

const struct compiler_limits *limits_of(const struct context *context) {
    static const struct compiler_limits defaults = COMPILER_DEFAULT_LIMITS;
    return context->host.limits ? context->host.limits : &defaults;
}

void check_nesting(struct context *context, size_t depth) {
    size_t limit = (size_t)limits_of(context)->nesting;
    if (depth > limit)
        refuse(context, "subgraphs are nested more than %zu deep, the daemon's max-nesting", limit);
}

void check_cancelled(struct context *context) {
    if (context->host.cancelled && context->host.cancelled(context->host.user))
        unwind(context, COMPILER_CANCELLED, NULL);
}

void write_file(struct context *context, const char *name, const void *bytes, size_t size) {
    if (context->host.write && !context->host.write(context->host.user, name, bytes, size))
        unwind(context, COMPILER_FAILED, NULL);
}

void blame_begin(struct context *context, struct blame *blame,
                 const char *(*explain)(const struct blame *, const char *), const void *subject) {
    *blame = (struct blame){explain, subject, context, context->blame};
    context->blame = blame;
}

void blame_end(const struct blame *blame) {
    blame->context->blame = blame->outer;
}

static const char *explain_with_phrase(const struct blame *blame, const char *message) {
    return format(blame->context, "%s: %s", (const char *)blame->subject, message);
}

void blame_phrase(struct context *context, struct blame *blame, const char *phrase) {
    blame_begin(context, blame, explain_with_phrase, phrase);
}
