// Edits of an input, for libFuzzer's mutator and for its stand-in.
#ifndef KILN_TESTS_FUZZ_EDITS_H
#define KILN_TESTS_FUZZ_EDITS_H

#include <stddef.h>
#include <stdint.h>

struct input {
    uint8_t *bytes;
    size_t size, capacity;
};

// The next of a seeded sequence of numbers, each below `count` unless that is 0.
size_t random_below(uint64_t *state, size_t count);
// Puts `count` bytes in the place of `removed`, if they fit.
void replace_bytes(struct input *input, size_t at, size_t removed, const void *bytes, size_t count);
// Puts a number from the edge of some range in the place of one that is written in digits. Changing
// bytes seldom gets there, and the text stays well formed, so that the later passes see it.
void replace_number(struct input *input, uint64_t *state);

#endif
