// What a fuzz target is: one function, which libfuzzer.c or replay.c calls.
#ifndef KILN_TESTS_FUZZ_TARGET_H
#define KILN_TESTS_FUZZ_TARGET_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Returns whether the input was accepted, and aborts on a finding.
bool fuzz_input(const uint8_t *bytes, size_t size);

static inline void require(int condition, const char *finding) {
    if (!condition) {
        fprintf(stderr, "finding: %s\n", finding);
        abort();
    }
}

// A copy with nothing behind it, so that a sanitizer sees any read past its end.
static inline uint8_t *exact_copy(const uint8_t *bytes, size_t size) {
    uint8_t *copy = malloc(size > 0 ? size : 1);
    require(copy != NULL, "the fuzzer is out of memory");
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

// The path of a file that holds these bytes until the next call.
static inline const char *as_file(const uint8_t *bytes, size_t size) {
    static int file;
    static char path[32];
    if (!path[0]) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    require(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size,
            "the fuzzer can't write its input");
    return path;
}

#endif
