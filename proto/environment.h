// Reads environment variables, by one rule at both ends.
#ifndef KILN_PROTO_ENVIRONMENT_H
#define KILN_PROTO_ENVIRONMENT_H

#include <stdlib.h>

// An empty variable counts as unset: CI systems set a withheld secret to that.
static inline const char *environment_value(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && value[0] ? value : fallback;
}

#endif
