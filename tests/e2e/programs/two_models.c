// Runs `first` and `second`, each from NAME.input to NAME.output. It is valid C and C++.
#include "first.h"
#include "second.h"
#include "tensor_files.h"

static void run(const struct kiln_descriptor *model, int (*entry)(const float *, float *, void *),
                const char *input_path, const char *output_path) {
    size_t input_size = tensor_size(model->inputs), output_size = tensor_size(model->outputs);
    float *input = (float *)malloc(input_size), *output = (float *)malloc(output_size);
    void *workspace = aligned_alloc(64, model->workspace_size / 64 * 64 + 64);
    REQUIRE(input && output && workspace);
    read_tensor(input_path, input, input_size);
    REQUIRE(entry(input, output, workspace) == KILN_RUN_OK);
    write_tensor(output_path, output, output_size);
    free(workspace);
    free(output);
    free(input);
}

int main(void) {
    REQUIRE(first_workspace_size() == FIRST_WORKSPACE_SIZE);
    REQUIRE(second_workspace_size() == SECOND_WORKSPACE_SIZE);
    run(&first_kiln_descriptor, first_run, "first.input", "first.output");
    run(&second_kiln_descriptor, second_run, "second.input", "second.output");
    return EXIT_SUCCESS;
}
