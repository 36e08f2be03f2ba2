// How the storage layer says what went wrong.
#ifndef KILN_STORAGE_ERROR_H
#define KILN_STORAGE_ERROR_H

#include <stdbool.h>

enum storage_fault {
    STORAGE_OTHER,
    STORAGE_DISK,          // it is full or failing, which may pass
    STORAGE_DAMAGED_ENTRY, // which has been dropped
    STORAGE_DAMAGED_FILE,  // the database's own structure
};

struct storage_error {
    enum storage_fault fault;
    char text[1024];
};

// Sets the text, with STORAGE_OTHER, and returns false so that a caller can return that in turn.
__attribute__((format(printf, 2, 3))) bool storage_fail(struct storage_error *error,
                                                        const char *format, ...);

#endif
