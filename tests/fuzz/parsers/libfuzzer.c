// libFuzzer's way into a target, and an addition to its mutations.
#include "tests/fuzz/parsers/edits.h"
#include "tests/fuzz/parsers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_input(bytes, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    uint64_t state = seed;
    if (size == 0 || size >= capacity || memchr(bytes, '\0', size) || random_below(&state, 2))
        return LLVMFuzzerMutate(bytes, size, capacity);
    struct input input = {bytes, size, capacity};
    replace_number(&input, &state);
    return input.size;
}
