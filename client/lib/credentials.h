// What a client shows to a daemon, and whom it trusts.
#ifndef KILN_CLIENT_LIB_CREDENTIALS_H
#define KILN_CLIENT_LIB_CREDENTIALS_H

#include "client/lib/kiln.h"
#include "proto/tls.h"

// Start it zeroed. Each string is null if it is not set.
struct credentials {
    char *authorization; // the header's value
    char *authorities, *certificate, *key;
    SSL_CTX *context; // made from those three files when it is first needed
};

// An empty string counts as null.
bool credentials_set_token(struct credentials *credentials, const char *token,
                           struct kiln_error *error);
bool credentials_set_tls(struct credentials *credentials, const char *authorities,
                         const char *certificate, const char *key, struct kiln_error *error);
void credentials_release(struct credentials *credentials);

// Returns a session that accepts only a certificate for `host`, or NULL.
SSL *credentials_start_tls(struct credentials *credentials, const char *host,
                           struct kiln_error *error);

#endif
