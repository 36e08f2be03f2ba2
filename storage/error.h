// How the storage layer says what went wrong.
#ifndef KILN_STORAGE_ERROR_H
#define KILN_STORAGE_ERROR_H

#include <stdbool.h>

struct storage_error {
    char text[1024];
};

// Sets the text, and returns false so that a caller can return that in turn.
__attribute__((format(printf, 2, 3))) bool storage_fail(struct storage_error *error,
                                                        const char *format, ...);

#endif
