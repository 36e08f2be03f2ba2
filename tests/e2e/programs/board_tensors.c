/* A main for the example firmware that takes any model of fixed shapes. input.bin and output.bin
 * hold the tensors one after another. It fails if a run writes outside its memory. */
#include "board.h"
#include "model.h"

#include <string.h>

enum { MAX_TENSORS = 256, GUARD = 64, JUNK = 0xA5 };

static _Alignas(64) unsigned char memory[1 << 20];
static size_t used, guards[2 * MAX_TENSORS + 1], guard_count;
static void *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];

static size_t bytes_of(const struct kiln_tensor *tensor) {
    size_t bytes = tensor->element_size;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        bytes *= tensor->max_shape[axis];
    return bytes;
}

static void *take(size_t bytes, size_t alignment) {
    const size_t start = (used + alignment - 1) / alignment * alignment;
    guards[guard_count++] = start + bytes;
    used = start + bytes + GUARD;
    return memory + start;
}

int main(void) {
    const struct kiln_descriptor *model = &model_kiln_descriptor;
    const int from = board_open("input.bin", false), to = board_open("output.bin", true);
    memset(memory, JUNK, sizeof memory);
    const struct kiln_call call = {.size = sizeof call,
                                   .inputs = (const void *const *)inputs,
                                   .outputs = outputs,
                                   .workspace = take(model->workspace_size, 64)};
    for (size_t i = 0; i < model->input_count; i++) {
        inputs[i] = take(bytes_of(&model->inputs[i]), model->inputs[i].element_size);
        board_read(from, inputs[i], bytes_of(&model->inputs[i]));
    }
    for (size_t i = 0; i < model->output_count; i++)
        outputs[i] = take(bytes_of(&model->outputs[i]), model->outputs[i].element_size);
    int status = model->run(&call);
    for (size_t i = 0; i < guard_count * GUARD; i++)
        status |= memory[guards[i / GUARD] + i % GUARD] != JUNK;
    for (size_t i = 0; i < model->output_count; i++)
        board_write(to, outputs[i], bytes_of(&model->outputs[i]));
    return status;
}
