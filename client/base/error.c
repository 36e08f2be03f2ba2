// Formats the messages of errors.
#include "client/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct kiln_error *error, enum kiln_status status, const char *format, ...) {
    if (!error)
        return;
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_append(struct kiln_error *error, const char *format, ...) {
    if (!error)
        return;
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}

void error_set_errno(struct kiln_error *error, enum kiln_status status, const char *verb,
                     const char *subject) {
    char reason[128];
    // These are the machine's faults, whatever was being tried.
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE || errno == EIO)
        status = KILN_FAILED;
    error_set(error, status, "cannot %s '%s': %s", verb, subject,
              strerror_r(errno, reason, sizeof reason));
}
