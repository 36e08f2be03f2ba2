// libFuzzer's way into a target.
#include "tests/fuzz/parsers/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_input(bytes, size);
    return 0;
}
