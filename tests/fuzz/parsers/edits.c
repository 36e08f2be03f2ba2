// Edits of an input.
#include "tests/fuzz/parsers/edits.h"

#include <ctype.h>
#include <string.h>

size_t random_below(uint64_t *state, size_t count) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return count > 0 ? (size_t)(*state >> 33) % count : 0;
}

void replace_bytes(struct input *input, size_t at, size_t removed, const void *bytes,
                   size_t count) {
    removed = removed < input->size - at ? removed : input->size - at;
    if (input->size - removed + count > input->capacity)
        return;
    memmove(input->bytes + at + count, input->bytes + at + removed, input->size - at - removed);
    memcpy(input->bytes + at, bytes, count);
    input->size += count - removed;
}

void replace_number(struct input *input, uint64_t *state) {
    static const char *const numbers[] = {"0",
                                          "1",
                                          "-1",
                                          "2",
                                          "3",
                                          "-3",
                                          "15",
                                          "64",
                                          "65536",
                                          "2147483647",
                                          "2147483648",
                                          "-2147483649",
                                          "4611686018427387904",
                                          "9223372036854775807",
                                          "-9223372036854775808"};
    size_t start = random_below(state, input->size);
    while (start < input->size &&
           (!isdigit(input->bytes[start]) || (start > 0 && isalnum(input->bytes[start - 1]))))
        start++;
    size_t end = start;
    while (end < input->size && isdigit(input->bytes[end]))
        end++;
    start -= start > 0 && input->bytes[start - 1] == '-';
    const char *number = numbers[random_below(state, sizeof numbers / sizeof *numbers)];
    replace_bytes(input, start, end - start, number, strlen(number));
}
