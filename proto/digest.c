// SHA-256 over OpenSSL.

// The EVP interface allocates, can fail, and loads providers and configuration on first use. The
// direct one does none of that and runs the same assembly.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "proto/digest.h"

#include <string.h>

void digester_start(struct digester *digester) {
    SHA256_Init(&digester->state);
}

void digester_add(struct digester *digester, const void *bytes, size_t size) {
    SHA256_Update(&digester->state, bytes, size);
}

void digester_add_number(struct digester *digester, uint64_t number) {
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(number >> (8 * i));
    digester_add(digester, bytes, sizeof bytes);
}

void digester_add_field(struct digester *digester, const void *bytes, size_t size) {
    digester_add_number(digester, size);
    digester_add(digester, bytes, size);
}

void digester_add_string(struct digester *digester, const char *string) {
    digester_add_field(digester, string, strlen(string));
}

struct digest digester_finish(struct digester *digester) {
    struct digest digest;
    SHA256_Final(digest.bytes, &digester->state);
    return digest;
}

struct digest digest_of(const void *bytes, size_t size) {
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, bytes, size);
    return digester_finish(&digester);
}

bool digest_equal(const struct digest *a, const struct digest *b) {
    return memcmp(a->bytes, b->bytes, DIGEST_SIZE) == 0;
}

char *digest_to_hex(const struct digest *digest, char hex[DIGEST_HEX_SIZE]) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < DIGEST_SIZE; i++) {
        hex[2 * i] = digits[digest->bytes[i] >> 4];
        hex[2 * i + 1] = digits[digest->bytes[i] & 15];
    }
    hex[DIGEST_HEX_SIZE - 1] = '\0';
    return hex;
}
