/* Runs the example on the numbers in its arguments, and prints the output. It takes the workspace's
 * size from the artifact, so it needs no new header for a new artifact. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), exit(1)))

extern const struct kiln_driver npu_driver;

static void backwards(void *pool, void (*task)(void *, size_t), void *argument, size_t count) {
    (void)pool;
    while (count > 0)
        task(argument, --count);
}

static void check_descriptor(const struct kiln_descriptor *model) {
    CHECK(model->abi == KILN_ARTIFACT_ABI && model->size == sizeof *model);
    CHECK(KILN_HAS_FIELD(struct kiln_descriptor, model, region_count) && model->region_count == 1);
    CHECK(strcmp(model->name, "model") == 0 && strcmp(model->backend, "npu") == 0);
    CHECK(model->input_count == 1 && model->output_count == 1 && model->dimension_count == 1);
    CHECK(strcmp(model->dimensions[0].name, MODEL_DIMENSION_0_NAME) == 0);
    CHECK(model->dimensions[0].max == MODEL_DIMENSION_0_MAX);
    CHECK(strcmp(model->inputs[0].name, MODEL_INPUT_0_NAME) == 0 && model->inputs[0].type == 1);
    CHECK(model->outputs[0].axes[0] == 0 && model->outputs[0].axes[1] == KILN_AXIS_FIXED);
    CHECK(model->workspace_size == model_workspace_size());
}

int main(int argc, char **argv) {
    const struct kiln_descriptor *model = &model_kiln_descriptor;
    MODEL_INPUT_0_TYPE x[MODEL_INPUT_0_ELEMENTS];
    MODEL_OUTPUT_0_TYPE y[MODEL_OUTPUT_0_ELEMENTS], again[MODEL_OUTPUT_0_ELEMENTS];
    size_t count = (size_t)argc - 1, batch = count / 4, shape[MODEL_OUTPUT_0_RANK];
    for (size_t i = 0; i < count; i++)
        x[i] = strtof(argv[i + 1], NULL);
    check_descriptor(model);

    char *block = malloc(model->workspace_size + model->workspace_size_per_thread + 64);
    void *workspace = block + -(uintptr_t)block % MODEL_WORKSPACE_ALIGNMENT;
    CHECK(model_run(batch, x, y, workspace) == KILN_RUN_NO_DRIVER);
    CHECK(model_run(MODEL_DIMENSION_0_MAX + 1, x, y, workspace) == KILN_RUN_BAD_DIMENSION);
    CHECK(model_run_with_driver(batch, x, y, workspace, &npu_driver) == KILN_RUN_OK);

    const char *target = NULL;
    struct kiln_call call = {
        .size = sizeof call,
        .inputs = (const void *[]){x},
        .outputs = (void *[]){again},
        .workspace = workspace,
        .dimensions = &batch,
        .output_shapes = (size_t *[]){shape},
        .threads = 2,
        .parallel_for = backwards,
        .driver = &npu_driver,
        .target = &target,
    };
    CHECK(model->run(&call) == KILN_RUN_OK && shape[0] == batch && shape[1] == 4);
    CHECK(memcmp(y, again, count * sizeof *y) == 0 && strstr(model->target, target));
    for (size_t i = 0; i < count; i++)
        printf("%.9g\n", y[i]);
    free(block);
    return 0;
}
