// Formats the storage layer's errors.
#include "storage/error.h"

#include <stdarg.h>
#include <stdio.h>

bool storage_fail(struct storage_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    error->fault = STORAGE_OTHER;
    return false;
}
