// The daemon's TLS certificate, and those of its clients.
#ifndef KILN_ACCESS_CERTIFICATES_H
#define KILN_ACCESS_CERTIFICATES_H

#include "proto/tls.h"
#include "server/base/failure.h"

// Reads PEM files. With `client_authorities`, which may be empty, every client must show a
// certificate from one of them. Returns NULL on failure.
SSL_CTX *certificates_load(const char *certificate, const char *key, const char *client_authorities,
                           struct failure *failure);

// The common name in the client's verified certificate, or else an empty string.
void certificate_name(const SSL *session, char *name, size_t capacity);

#endif
