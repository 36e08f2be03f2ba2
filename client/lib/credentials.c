// Keeps the token, and sets up the client's side of TLS.
#include "client/lib/credentials.h"

#include "client/base/error.h"

#include <openssl/x509v3.h>

enum { MAX_TOKEN_SIZE = 8192 };

// A token that was read from a file often ends with a line end.
bool credentials_set_token(struct credentials *credentials, const char *token,
                           struct kiln_error *error) {
    static const char spaces[] = " \t\r\n";
    token = token ? token + strspn(token, spaces) : "";
    int size = 0;
    while (size < MAX_TOKEN_SIZE && (unsigned char)token[size] > ' ' && token[size] != 0x7f)
        size++;
    if (token[size + strspn(token + size, spaces)])
        return fail(
            error, KILN_MISUSED,
            "the token is too long, or has a space or a control character; check KILN_TOKEN");
    char *authorization = NULL;
    if (size > 0 && asprintf(&authorization, "Bearer %.*s", size, token) < 0)
        return fail_memory(error);
    free(credentials->authorization);
    credentials->authorization = authorization;
    return true;
}

static bool replace(char **path, const char *given) {
    bool is_given = given && *given;
    free(*path);
    *path = is_given ? strdup(given) : NULL;
    return *path || !is_given;
}

bool credentials_set_tls(struct credentials *credentials, const char *authorities,
                         const char *certificate, const char *key, struct kiln_error *error) {
    SSL_CTX_free(credentials->context);
    credentials->context = NULL;
    return (replace(&credentials->authorities, authorities) &&
            replace(&credentials->certificate, certificate) && replace(&credentials->key, key)) ||
           fail_memory(error);
}

void credentials_release(struct credentials *credentials) {
    credentials_set_tls(credentials, NULL, NULL, NULL, NULL);
    free(credentials->authorization);
}

static bool read_files(SSL_CTX *context, const struct credentials *credentials,
                       struct tls_file_fault *fault) {
    if (!credentials->authorities)
        SSL_CTX_set_default_verify_paths(context);
    else if (!tls_use_authorities(context, credentials->authorities, fault))
        return false;
    if (!credentials->certificate)
        return true;
    const char *key = credentials->key ? credentials->key : credentials->certificate;
    return tls_use_identity(context, credentials->certificate, key, fault);
}

static bool make_context(struct credentials *credentials, struct kiln_error *error) {
    SSL_CTX *context = tls_new_context(TLS_client_method());
    if (!context)
        return fail_memory(error);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    struct tls_file_fault fault;
    if (!read_files(context, credentials, &fault)) {
        SSL_CTX_free(context);
        return fail(error, KILN_MISUSED, "cannot use '%s' for TLS: %s", fault.path, fault.reason);
    }
    credentials->context = context;
    return true;
}

// RFC 6066 allows only a name, not an address, in the hello.
static bool expect_host(SSL *session, const char *host) {
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) ||
           (SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
}

SSL *credentials_start_tls(struct credentials *credentials, const char *host,
                           struct kiln_error *error) {
    if (!credentials->context && !make_context(credentials, error))
        return NULL;
    SSL *session = tls_new_session(credentials->context);
    if (session && expect_host(session, host) &&
        SSL_set_alpn_protos(session, (const uint8_t *)TLS_PROTOCOLS, strlen(TLS_PROTOCOLS)) == 0)
        return session;
    SSL_free(session);
    fail_memory(error);
    return NULL;
}
