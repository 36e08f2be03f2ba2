// Runs OpenSSL over memory.
#include "proto/tls.h"

#include <openssl/err.h>

enum { RECORD_SIZE = 16 << 10 };

// The earliest error is the cause.
static const char *take_fault(void) {
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code))
                                                : ERR_reason_error_string(code);
    return reason ? reason : "unknown fault";
}

// The versions and ciphers are those of RFC 9113, section 9.2.
SSL_CTX *tls_new_context(const SSL_METHOD *side) {
    SSL_CTX *context = SSL_CTX_new(side);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20")) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); // or it would ask on the terminal
    return context;
}

// Without a reason it takes OpenSSL's.
static bool blame(const char *path, const char *reason, struct tls_file_fault *fault) {
    const char *openssl_reason = take_fault();
    *fault = (struct tls_file_fault){path, reason ? reason : openssl_reason};
    return false;
}

static int refuse_passphrase(char *buffer, int size, int is_writing, void *was_asked) {
    (void)buffer, (void)size, (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

// OpenSSL's own words for these faults, such as "unsupported", don't name the cause.
static bool use_key(SSL_CTX *context, const char *path, struct tls_file_fault *fault) {
    BIO *file = BIO_new_file(path, "r");
    if (!file)
        return blame(path, NULL, fault);
    bool is_locked = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, refuse_passphrase, &is_locked);
    BIO_free(file);
    if (!key)
        return blame(path, is_locked ? "the key has a passphrase" : "it holds no PEM private key",
                     fault);
    bool fits = SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context);
    EVP_PKEY_free(key);
    return fits || blame(path, "the key is not the certificate's", fault);
}

bool tls_use_identity(SSL_CTX *context, const char *certificate, const char *key,
                      struct tls_file_fault *fault) {
    if (SSL_CTX_use_certificate_chain_file(context, certificate) == 1)
        return use_key(context, key, fault);
    unsigned long code = ERR_peek_error();
    bool has_none = ERR_GET_LIB(code) == ERR_LIB_PEM && ERR_GET_REASON(code) == PEM_R_NO_START_LINE;
    return blame(certificate, has_none ? "it holds no PEM certificate" : NULL, fault);
}

bool tls_use_authorities(SSL_CTX *context, const char *path, struct tls_file_fault *fault) {
    return SSL_CTX_load_verify_file(context, path) || blame(path, NULL, fault);
}

// A memory BIO never shrinks, so each is used once.
static bool renew_output(SSL *session) {
    BIO *output = BIO_new(BIO_s_mem());
    if (output)
        SSL_set0_wbio(session, output);
    return output != NULL;
}

SSL *tls_new_session(SSL_CTX *context) {
    SSL *session = SSL_new(context);
    if (!session || !renew_output(session)) {
        SSL_free(session);
        return NULL;
    }
    if (SSL_is_server(session))
        SSL_set_accept_state(session);
    else
        SSL_set_connect_state(session);
    return session;
}

// OpenSSL keeps the start of a record that is not whole yet, so `input` is not needed afterwards.
bool tls_receive(SSL *session, struct wire_bytes input,
                 bool (*consume)(void *user, struct wire_bytes plain), void *user,
                 const char **fault) {
    *fault = NULL;
    BIO *source = BIO_new_mem_buf(input.data, (int)input.size);
    if (!source)
        return false;
    BIO_set_mem_eof_return(source, -1);
    SSL_set0_rbio(session, source);
    uint8_t plain[RECORD_SIZE];
    int size;
    ERR_clear_error();
    while ((size = SSL_read(session, plain, sizeof plain)) > 0)
        if (!consume(user, (struct wire_bytes){plain, (size_t)size}))
            return false;
    int result = SSL_get_error(session, size);
    if (result == SSL_ERROR_SSL)
        *fault = take_fault();
    return result == SSL_ERROR_WANT_READ;
}

ssize_t tls_send(SSL *session, struct wire_bytes plain, uint8_t **output) {
    *output = NULL;
    if (plain.size > 0 && SSL_write(session, plain.data, (int)plain.size) != (int)plain.size)
        return -1;
    char *bytes;
    long size = BIO_get_mem_data(SSL_get_wbio(session), &bytes);
    if (size <= 0)
        return 0;
    *output = malloc((size_t)size);
    if (!*output)
        return -1;
    memcpy(*output, bytes, (size_t)size);
    // During the handshake OpenSSL has a buffer of its own in front, which must stay.
    bool emptied = SSL_is_init_finished(session) ? renew_output(session)
                                                 : BIO_reset(SSL_get_wbio(session)) == 1;
    return emptied ? size : -1;
}
