// Runs the artifact that it is linked with, giving each tensor a block of exactly its size and
// filling the workspace and the outputs with NaN, so that stray and missing accesses show.
//
// Standard input holds the dimensions as size_t, the outputs' sizes in bytes likewise, and then the
// inputs. Standard output gets each output's shape as size_t, and its elements.
#include "proto/kiln_artifact.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3 };

extern const struct kiln_descriptor model_kiln_descriptor;

static void *garbage(size_t size) {
    void *block;
    if (posix_memalign(&block, 64, size) != 0)
        exit(100);
    return memset(block, 0xff, size);
}

static void *receive(size_t size) {
    void *block = garbage(size);
    if (fread(block, 1, size, stdin) != size)
        exit(101);
    return block;
}

static size_t input_bytes(const struct kiln_tensor *tensor, const size_t *dimensions) {
    size_t bytes = tensor->element_size;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        bytes *= tensor->axes[axis] >= 0 ? dimensions[tensor->axes[axis]] : tensor->max_shape[axis];
    return bytes;
}

// The last worker comes first and takes every task, in pieces, with the workspace's last scratch.
static void backwards(void *pool, void (*task)(void *, size_t), void *argument, size_t count) {
    (void)pool;
    while (count > 0)
        task(argument, --count);
}

int main(void) {
    const struct kiln_descriptor *model = &model_kiln_descriptor;
    const size_t *dimensions = receive(model->dimension_count * sizeof(size_t));
    const size_t *output_bytes = receive(model->output_count * sizeof(size_t));
    const void **inputs = garbage(model->input_count * sizeof *inputs);
    void **outputs = garbage(model->output_count * sizeof *outputs);
    size_t **shapes = garbage(model->output_count * sizeof *shapes);
    for (size_t i = 0; i < model->input_count; i++)
        inputs[i] = receive(input_bytes(&model->inputs[i], dimensions));
    for (size_t i = 0; i < model->output_count; i++) {
        outputs[i] = garbage(output_bytes[i]);
        shapes[i] = garbage(model->outputs[i].rank * sizeof(size_t));
    }
    int status = model->run(&(struct kiln_call){
        .size = sizeof(struct kiln_call),
        .inputs = inputs,
        .outputs = outputs,
        .workspace =
            garbage(model->workspace_size + (THREADS - 1) * model->workspace_size_per_thread),
        .dimensions = dimensions,
        .output_shapes = shapes,
        .threads = THREADS,
        .parallel_for = backwards});
    for (size_t i = 0; status == KILN_RUN_OK && i < model->output_count; i++) {
        fwrite(shapes[i], sizeof(size_t), model->outputs[i].rank, stdout);
        fwrite(outputs[i], 1, output_bytes[i], stdout);
    }
    fflush(stdout);
    _Exit(status); // the blocks are left to the system, and this skips the leak check
}
