// Who may do what: the tokens and certificates that the daemon knows, from the file of --tokens.
#ifndef KILN_ACCESS_CREDENTIALS_H
#define KILN_ACCESS_CREDENTIALS_H

#include "server/base/failure.h"
#include "storage/cache.h"

#define DEFAULT_NAMESPACE "default"

enum { CALLER_NAME_SIZE = 64 };

// Each includes those after it. The strongest is 0, so a method that names no right is closed.
enum right {
    RIGHT_OPERATE, // admin over all namespaces, and the daemon itself
    RIGHT_ADMIN,
    RIGHT_COMPILE,
    RIGHT_READ,
    RIGHT_NONE,
};

struct caller {
    char name[CALLER_NAME_SIZE]; // not secret; empty if nobody is asked who they are
    char namespace[CACHE_NAMESPACE_SIZE];
    enum right right;
};

static inline bool caller_has(const struct caller *caller, enum right right) {
    return caller->right <= right;
}

const char *right_name(enum right right);

// Whether it will do as the name of a caller or a namespace.
bool is_plain_name(const char *name);

struct credentials;

// Returns NULL on failure.
struct credentials *credentials_load(const char *path, struct failure *failure);
void credentials_free(struct credentials *credentials);

// Both return NULL for a stranger. The caller lasts as long as the credentials.
const struct caller *credentials_find_token(const struct credentials *credentials,
                                            const struct digest *token);
const struct caller *credentials_find_certificate(const struct credentials *credentials,
                                                  const char *common_name);

#endif
