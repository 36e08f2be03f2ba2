// Sets up the server's side of TLS.
#include "server/access/certificates.h"

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *user) {
    (void)session, (void)user;
    int result =
        SSL_select_next_proto((unsigned char **)chosen, size, (const unsigned char *)TLS_PROTOCOLS,
                              strlen(TLS_PROTOCOLS), offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// Without resumption, each connection is judged by the files of the day.
static void set_policy(SSL_CTX *context, bool verifies_clients) {
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    if (verifies_clients)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
}

SSL_CTX *certificates_load(const char *certificate, const char *key, const char *client_authorities,
                           struct failure *failure) {
    SSL_CTX *context = tls_new_context(TLS_server_method());
    if (!context) {
        fail_for_memory(failure);
        return NULL;
    }
    set_policy(context, *client_authorities);
    struct tls_file_fault fault;
    if (tls_use_identity(context, certificate, key, &fault) &&
        (!*client_authorities || tls_use_authorities(context, client_authorities, &fault)))
        return context;
    fail(failure, GRPC_INVALID_ARGUMENT, "can't use '%s' for TLS: %s", fault.path, fault.reason);
    SSL_CTX_free(context);
    return NULL;
}

void certificate_name(const SSL *session, char *name, size_t capacity) {
    name[0] = '\0';
    const X509 *certificate = SSL_get0_peer_certificate(session);
    if (!certificate || SSL_get_verify_result(session) != X509_V_OK)
        return;
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return;
    unsigned char *text = NULL;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    if (size > 0 && (size_t)size < capacity && strlen((char *)text) == (size_t)size)
        memcpy(name, text, (size_t)size + 1);
    OPENSSL_free(text);
}
