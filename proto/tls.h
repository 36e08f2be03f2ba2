// Either side of a TLS session, without I/O: bytes from the socket go in, and bytes for it come
// out. One thread may use a session at a time.
#ifndef KILN_PROTO_TLS_H
#define KILN_PROTO_TLS_H

#include "proto/wire.h"

#include <openssl/ssl.h>

#define TLS_PROTOCOLS "\2h2" // as ALPN lists them

// Both return NULL when memory has run out. A session keeps its context alive.
SSL_CTX *tls_new_context(const SSL_METHOD *side);
SSL *tls_new_session(SSL_CTX *context);

struct tls_file_fault {
    const char *path;   // one of the caller's
    const char *reason; // a constant phrase
};

// These read PEM files: a certificate chain and its key, and the authorities to trust.
bool tls_use_identity(SSL_CTX *context, const char *certificate, const char *key,
                      struct tls_file_fault *fault);
bool tls_use_authorities(SSL_CTX *context, const char *path, struct tls_file_fault *fault);

// Passes what `input` decrypts to, if anything, to `consume`. If the session can't go on, it
// returns false and sets `*fault` to a constant phrase, which is null for an orderly end.
bool tls_receive(SSL *session, struct wire_bytes input,
                 bool (*consume)(void *user, struct wire_bytes plain), void *user,
                 const char **fault);

// Encrypts `plain`, which must be empty until the handshake is done. `*output` gets all that is
// to be sent, for the caller to free, or NULL. Returns its size, or -1.
ssize_t tls_send(SSL *session, struct wire_bytes plain, uint8_t **output);

#endif
