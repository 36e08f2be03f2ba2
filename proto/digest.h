// SHA-256, the one digest that names files, graphs, kernels and artifacts.
#ifndef KILN_PROTO_DIGEST_H
#define KILN_PROTO_DIGEST_H

#include <openssl/sha.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DIGEST_SIZE = 32, DIGEST_HEX_SIZE = 2 * DIGEST_SIZE + 1 };

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

// A running digest. It owns nothing, so it may be abandoned at any point.
struct digester {
    SHA256_CTX state;
};

void digester_start(struct digester *digester);
void digester_add(struct digester *digester, const void *bytes, size_t size);
// Adds eight bytes, least significant first.
void digester_add_number(struct digester *digester, uint64_t number);
// Adds the size and then the bytes, so that neighbouring fields can't run into each other.
void digester_add_field(struct digester *digester, const void *bytes, size_t size);
void digester_add_string(struct digester *digester, const char *string);
struct digest digester_finish(struct digester *digester);

struct digest digest_of(const void *bytes, size_t size);
bool digest_equal(const struct digest *a, const struct digest *b);
// Writes 64 lower-case digits and a terminator, and returns `hex`.
char *digest_to_hex(const struct digest *digest, char hex[DIGEST_HEX_SIZE]);

#endif
