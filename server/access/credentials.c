// Reads lines of the form NAME NAMESPACE RIGHT CREDENTIAL. Only digests of tokens are kept.
#include "server/access/credentials.h"

#include "storage/lines.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIN_TOKEN_SIZE = 16 };

struct credential {
    struct caller caller;
    bool is_certificate;
    struct digest digest; // of the token, or of the certificate's common name
};

struct credentials {
    struct credential *list;
    size_t count;
};

const char *right_name(enum right right) {
    static const char *const names[] = {"admin over all namespaces", "admin", "compile", "read",
                                        "none"};
    return names[right];
}

bool is_plain_name(const char *name) {
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (name[size] && strchr("._-@", name[size])))
        size++;
    return size > 0 && size < CALLER_NAME_SIZE && size < CACHE_NAMESPACE_SIZE && !name[size];
}

// Digests are compared, so the time that this takes says nothing about a token.
static const struct caller *find(const struct credentials *credentials, bool is_certificate,
                                 const struct digest *digest) {
    for (size_t i = 0; i < credentials->count; i++) {
        const struct credential *known = &credentials->list[i];
        if (known->is_certificate == is_certificate && digest_equal(&known->digest, digest))
            return &known->caller;
    }
    return NULL;
}

const struct caller *credentials_find_token(const struct credentials *credentials,
                                            const struct digest *token) {
    return find(credentials, false, token);
}

const struct caller *credentials_find_certificate(const struct credentials *credentials,
                                                  const char *common_name) {
    struct digest digest = digest_of(common_name, strlen(common_name));
    return find(credentials, true, &digest);
}

static const char *parse_caller(char **rest, struct caller *caller) {
    const char *name = take_word(rest), *namespace = take_word(rest), *right = take_word(rest);
    bool is_everywhere = strcmp(namespace, "*") == 0;
    if (!**rest)
        return "expected NAME NAMESPACE RIGHT CREDENTIAL";
    if (!is_plain_name(name) || !(is_everywhere || is_plain_name(namespace)))
        return "a name or namespace is at most 63 letters, digits and characters of ._-@";
    caller->right = RIGHT_ADMIN;
    while (caller->right < RIGHT_NONE && strcmp(right, right_name(caller->right)) != 0)
        caller->right++;
    if (caller->right == RIGHT_NONE)
        return "the right must be read, compile or admin";
    if (is_everywhere && caller->right != RIGHT_ADMIN)
        return "the namespace * goes only with the right admin";
    caller->right = is_everywhere ? RIGHT_OPERATE : caller->right;
    snprintf(caller->name, sizeof caller->name, "%s", name);
    snprintf(caller->namespace, sizeof caller->namespace, "%s",
             is_everywhere ? DEFAULT_NAMESPACE : namespace);
    return NULL;
}

static const char *parse_digest(const char *hex, struct digest *digest) {
    if (strlen(hex) != DIGEST_HEX_SIZE - 1 || hex[strspn(hex, "0123456789abcdefABCDEF")])
        return "sha256: must be followed by 64 hexadecimal digits";
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        digest->bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    struct digest of_nothing = digest_of("", 0);
    return digest_equal(digest, &of_nothing) ? "this is the digest of an empty token" : NULL;
}

static const char *parse_credential(char *text, struct credential *credential) {
    const char *form = strsep(&text, ":");
    if (text && strcmp(form, "sha256") == 0)
        return parse_digest(text, &credential->digest);
    credential->is_certificate = strcmp(form, "certificate") == 0;
    if (!text || !*text || !(credential->is_certificate || strcmp(form, "token") == 0))
        return "the credential must be token:TOKEN, sha256:DIGEST or certificate:COMMON-NAME";
    if (!credential->is_certificate && (strlen(text) < MIN_TOKEN_SIZE || strpbrk(text, " \t")))
        return "a token has at least 16 characters, and no spaces";
    credential->digest = digest_of(text, strlen(text));
    return NULL;
}

static const char *add_line(void *user, char *line) {
    struct credentials *credentials = user;
    struct credential credential = {0};
    const char *problem = parse_caller(&line, &credential.caller);
    problem = problem ? problem : parse_credential(line, &credential);
    if (problem)
        return problem;
    if (find(credentials, credential.is_certificate, &credential.digest))
        return "an earlier line has the same credential";
    struct credential *list = reallocarray(credentials->list, credentials->count + 1, sizeof *list);
    if (!list)
        return "out of memory";
    credentials->list = list;
    list[credentials->count++] = credential;
    return NULL;
}

struct credentials *credentials_load(const char *path, struct failure *failure) {
    struct credentials *credentials = calloc(1, sizeof *credentials);
    struct storage_error error = {.text = NO_MEMORY_MESSAGE};
    if (credentials && read_lines(path, add_line, credentials, &error))
        return credentials;
    fail(failure, GRPC_INVALID_ARGUMENT, "%s", error.text);
    credentials_free(credentials);
    return NULL;
}

void credentials_free(struct credentials *credentials) {
    if (credentials)
        free(credentials->list);
    free(credentials);
}
