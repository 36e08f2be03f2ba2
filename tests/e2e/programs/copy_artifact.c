// An artifact without the compiler, for testing the loader with any element type. It returns
// `table` unchanged, the first `count` elements of its second input, and `count`.
#include <kiln_artifact.h>
#include <string.h>

#ifndef TYPE
#define TYPE 1
#define SIZE 4
#endif
#ifndef FEATURES
#define FEATURES ""
#endif
#ifndef ABI
#define ABI KILN_ARTIFACT_ABI
#endif

enum { INT64 = 7, MAX_ROWS = 5, COLUMNS = 3, WORKSPACE_SIZE = MAX_ROWS * COLUMNS * SIZE };

static int run(const struct kiln_call *call) {
    size_t rows = call->dimensions[0];
    int64_t count = *(const int64_t *)call->inputs[2];
    if (call->size != sizeof *call || (uintptr_t)call->workspace % 64 != 0)
        return KILN_RUN_BAD_ARGUMENT;
    if (count < 0 || (size_t)count > rows)
        return KILN_RUN_BAD_INDEX;
    memcpy(call->workspace, call->inputs[0], rows * COLUMNS * SIZE);
    memcpy(call->outputs[0], call->workspace, rows * COLUMNS * SIZE);
    memcpy(call->outputs[1], call->inputs[1], (size_t)count * SIZE);
    call->output_shapes[1][0] = (size_t)count;
    *(int64_t *)call->outputs[2] = count;
    return KILN_RUN_OK;
}

static const size_t shape[] = {MAX_ROWS, COLUMNS};
static const int32_t axes[] = {0, KILN_AXIS_FIXED}, computed[] = {KILN_AXIS_COMPUTED};
static const struct kiln_dimension dimensions[] = {{"rows", 0, MAX_ROWS}};

static const struct kiln_tensor inputs[] = {
    {"table", TYPE, SIZE, 2, shape, axes, 0, 0},
    {"table=\"column\"", TYPE, SIZE, 1, shape, axes, 0, 0},
    {"count", INT64, 8, 0, NULL, NULL, 0, 0},
};

static const struct kiln_tensor outputs[] = {
    {"same", TYPE, SIZE, 2, shape, axes, 0, 0},
    {"head", TYPE, SIZE, 1, shape, computed, 0, 0},
    {"length", INT64, 8, 0, NULL, NULL, 0, 0},
};

const struct kiln_descriptor copy_kiln_descriptor = {
    .abi = ABI,
    .size = sizeof(struct kiln_descriptor),
    .name = "copy",
    .key = "",
    .target = "some-target",
    .cpu_features = FEATURES,
    .input_count = 3,
    .output_count = 3,
    .dimension_count = 1,
    .inputs = inputs,
    .outputs = outputs,
    .dimensions = dimensions,
    .workspace_size = WORKSPACE_SIZE,
    .run = run,
};
