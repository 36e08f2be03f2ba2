// Decides who a caller is, from the files that the settings name.
#ifndef KILN_ACCESS_ACCESS_H
#define KILN_ACCESS_ACCESS_H

#include "server/access/certificates.h"
#include "server/access/credentials.h"

// Paths, each empty if it is not set.
struct access_settings {
    char tokens[PATH_MAX], certificate[PATH_MAX], key[PATH_MAX], client_authorities[PATH_MAX];
};

struct access {
    const struct access_settings *settings;
    struct credentials *credentials; // null if nobody is asked who they are
    SSL_CTX *tls;                    // null for cleartext
};

// What a call has to show for itself.
struct evidence {
    const struct digest *token; // or null
    const SSL *session;         // or null
    bool is_local;              // a Unix socket, or loopback
};

// Set `settings`, and zero the rest. After a failure, what was loaded before stays in force.
bool access_load(struct access *access, struct failure *failure);
void access_close(struct access *access);

// Whether strangers are kept out.
bool access_is_guarded(const struct access_settings *settings);

// Returns NULL, or a constant phrase that says why the caller is a stranger.
const char *access_identify(const struct access *access, const struct evidence *evidence,
                            struct caller *caller);

#endif
