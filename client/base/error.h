// Fills a kiln_error, which may be null. The `fail` forms are false, for `return fail(...)`.
#ifndef KILN_CLIENT_BASE_ERROR_H
#define KILN_CLIENT_BASE_ERROR_H

#include "client/lib/kiln.h"

__attribute__((format(printf, 3, 4))) void
error_set(struct kiln_error *error, enum kiln_status status, const char *format, ...);

// Adds to the message, as far as there is room.
__attribute__((format(printf, 2, 3))) void error_append(struct kiln_error *error,
                                                        const char *format, ...);

// A macro, because static analysis doesn't see the result of a variadic function.
#define fail(...) (error_set(__VA_ARGS__), false)

static inline bool fail_memory(struct kiln_error *error) {
    return fail(error, KILN_FAILED, "out of memory");
}

// Describes errno, as in "cannot read 'x.onnx': No such file or directory".
void error_set_errno(struct kiln_error *error, enum kiln_status status, const char *verb,
                     const char *subject);

static inline bool fail_errno(struct kiln_error *error, enum kiln_status status, const char *verb,
                              const char *subject) {
    error_set_errno(error, status, verb, subject);
    return false;
}

#endif
