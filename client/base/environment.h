// Reads environment variables.
#ifndef KILN_CLIENT_BASE_ENVIRONMENT_H
#define KILN_CLIENT_BASE_ENVIRONMENT_H

#include <stdlib.h>

// An empty variable counts as unset.
static inline const char *environment_value(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && value[0] ? value : fallback;
}

#endif
