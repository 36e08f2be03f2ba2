// Runs `model` from model.input to model.output with a guard page against each of its buffers.
//
//     guarded before|behind
#define _DEFAULT_SOURCE
#include "model.h"
#include "tensor_files.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

// Every byte starts as 0xff, which makes floats NaN: a stray read spoils the result.
static void *allocate(size_t size, bool guard_behind) {
    size_t page = page_size(), room = round_up(size, page);
    char *block = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(block != MAP_FAILED && mprotect(block + page, room, PROT_READ | PROT_WRITE) == 0);
    memset(block + page, 0xff, room);
    return block + page + (guard_behind ? room - size : 0);
}

static void forbid_writes(char *bytes, size_t size) {
    size_t offset = (uintptr_t)bytes % page_size();
    REQUIRE(mprotect(bytes - offset, offset + size, PROT_READ) == 0);
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    bool behind = strcmp(arguments[1], "behind") == 0;
    size_t input_size = tensor_size(model_kiln_descriptor.inputs);
    size_t output_size = tensor_size(model_kiln_descriptor.outputs);
    void *input = allocate(input_size, behind), *output = allocate(output_size, behind);
    void *workspace = allocate(round_up(model_workspace_size(), 64), behind);

    read_tensor("model.input", input, input_size);
    forbid_writes(input, input_size);
    REQUIRE(model_run(input, output, workspace) == KILN_RUN_OK);
    write_tensor("model.output", output, output_size);
    return EXIT_SUCCESS;
}
