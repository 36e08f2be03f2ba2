// Runs a fuzz target without libFuzzer: on each file, and then on seeded mutations of the files.
//
// usage: fuzz-TARGET MUTATIONS FILE...
//
// Nothing but the arguments decides the inputs, so a run that has passed always will. Each input is
// first written to the file `last-input`.
#include "tests/fuzz/parsers/edits.h"
#include "tests/fuzz/parsers/target.h"

#include <fcntl.h>

enum { MAX_INPUT = 1 << 18, MAX_SPLICE = 32 };

static uint64_t state = 1;

static size_t below(size_t count) {
    return random_below(&state, count);
}

static struct input read_input(const char *path) {
    static uint8_t bytes[MAX_INPUT];
    FILE *file = fopen(path, "rb");
    require(file != NULL, "an input can't be read");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return (struct input){exact_copy(bytes, size), size, size};
}

static void mutate(struct input *input, struct input other) {
    static const char *const words[] = {"\x7f", "\x80", "\xff", "\xff\xff\xff\x7f"};
    const char *word = words[below(sizeof words / sizeof *words)];
    size_t at = below(input->size), from = below(other.size), rest = other.size - from;
    uint8_t byte = input->size > 0 ? input->bytes[at] : 0;
    switch (below(8)) {
    case 0: replace_bytes(input, at, 1, &(uint8_t){byte ^ 1U << below(8)}, 1); break;
    case 1: replace_bytes(input, at, 1, &(uint8_t){byte + 2 - below(5)}, 1); break;
    case 2: replace_bytes(input, at, below(2) ? 1 : strlen(word), word, strlen(word)); break;
    case 3: replace_bytes(input, at, below(8) ? below(MAX_SPLICE) : MAX_INPUT, "", 0); break;
    case 4:
    case 5: replace_number(input, &state); break;
    default: {
        size_t count = below(rest < MAX_SPLICE ? rest : MAX_SPLICE);
        replace_bytes(input, at, below(2) * count, other.bytes + from, count);
    }
    }
}

static bool run(int record, struct input input) {
    require(pwrite(record, input.bytes, input.size, 0) == (ssize_t)input.size &&
                ftruncate(record, (off_t)input.size) == 0,
            "last-input can't be written");
    uint8_t *copy = exact_copy(input.bytes, input.size);
    bool is_accepted = fuzz_input(copy, input.size);
    free(copy);
    return is_accepted;
}

int main(int count, char **arguments) {
    require(count > 2, "usage: fuzz-TARGET MUTATIONS FILE...");
    size_t mutations = strtoul(arguments[1], NULL, 10), seed_count = (size_t)count - 2;
    int record = open("last-input", O_WRONLY | O_CREAT, 0666);
    struct input *seeds = calloc(seed_count, sizeof *seeds);
    require(seeds != NULL, "the fuzzer is out of memory");
    size_t accepted = 0;
    for (size_t i = 0; i < seed_count; i++)
        accepted += run(record, seeds[i] = read_input(arguments[2 + i]));
    for (size_t i = 0; i < mutations; i++) {
        static uint8_t bytes[MAX_INPUT];
        struct input seed = seeds[i % seed_count];
        struct input input = {memcpy(bytes, seed.bytes, seed.size), seed.size, sizeof bytes};
        do
            mutate(&input, seeds[below(seed_count)]);
        while (below(3) == 0);
        run(record, input);
    }
    for (size_t i = 0; i < seed_count; i++)
        free(seeds[i].bytes);
    free(seeds);
    printf("%zu of the files were accepted\n", accepted);
    return 0;
}
