// Loads tokens and certificates as one, and matches calls against them.
#include "server/access/access.h"

enum { COMMON_NAME_SIZE = 257 }; // RFC 5280 allows 64 characters

void access_close(struct access *access) {
    credentials_free(access->credentials);
    SSL_CTX_free(access->tls);
    *access = (struct access){.settings = access->settings};
}

bool access_load(struct access *access, struct failure *failure) {
    const struct access_settings *settings = access->settings;
    struct access loaded = {.settings = settings};
    if (settings->tokens[0])
        loaded.credentials = credentials_load(settings->tokens, failure);
    if (settings->certificate[0])
        loaded.tls = certificates_load(settings->certificate, settings->key,
                                       settings->client_authorities, failure);
    if (failure->status != GRPC_OK) {
        access_close(&loaded);
        return false;
    }
    access_close(access);
    *access = loaded;
    return true;
}

bool access_is_guarded(const struct access_settings *settings) {
    return settings->tokens[0] || settings->client_authorities[0];
}

static const struct caller *find_caller(const struct credentials *credentials,
                                        const struct evidence *evidence, const char **doubt) {
    if (evidence->token) {
        *doubt = "the daemon doesn't know this token";
        return credentials_find_token(credentials, evidence->token);
    }
    char name[COMMON_NAME_SIZE] = "";
    if (evidence->session)
        certificate_name(evidence->session, name, sizeof name);
    *doubt = name[0] ? "the daemon gives this certificate no rights; set KILN_TOKEN to a token"
                     : "the daemon needs a bearer token; set KILN_TOKEN";
    return credentials_find_certificate(credentials, name);
}

const char *access_identify(const struct access *access, const struct evidence *evidence,
                            struct caller *caller) {
    if (!access->credentials) {
        *caller = (struct caller){.namespace = DEFAULT_NAMESPACE,
                                  .right = evidence->is_local ? RIGHT_OPERATE : RIGHT_COMPILE};
        return NULL;
    }
    const char *doubt;
    const struct caller *known = find_caller(access->credentials, evidence, &doubt);
    *caller = known ? *known : (struct caller){.right = RIGHT_NONE};
    return known ? NULL : doubt;
}
