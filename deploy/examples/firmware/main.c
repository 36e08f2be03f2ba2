/* Firmware for a model with one input and one output. It runs the model on each tensor in the
 * host's input.bin, writes output.bin, and prints what the last run cost. */
#include "board.h"
#include "model.h"

#if defined(MODEL_INPUT_1_NAME) || defined(MODEL_OUTPUT_1_NAME) || defined(MODEL_DIMENSION_0_NAME)
#error "this main takes one input and one output of fixed shapes; give run.sh your own with -m"
#endif

/* All the RAM that the model needs, apart from its stack. */
static _Alignas(MODEL_WORKSPACE_ALIGNMENT) unsigned char workspace[MODEL_WORKSPACE_SIZE > 0
                                                                       ? MODEL_WORKSPACE_SIZE
                                                                       : 1];
static MODEL_INPUT_0_TYPE input[MODEL_INPUT_0_ELEMENTS];
static MODEL_OUTPUT_0_TYPE output[MODEL_OUTPUT_0_ELEMENTS];

static int run(void) {
    return model_run(input, output, workspace);
}

static int fail(const char *label, int number) {
    board_report(label, (uint32_t)number);
    return 1;
}

int main(void) {
    const int from = board_open("input.bin", false), to = board_open("output.bin", true);
    if (from >= 0 && !board_read(from, input, sizeof input))
        return fail("error: the input file is shorter than the model's input, whose bytes are",
                    sizeof input);
    struct cost cost;
    uint32_t runs = 0;
    do {
        const int status = board_measure(run, &cost);
        if (status != KILN_RUN_OK)
            return fail("error: model_run returned", status);
        if (!board_write(to, output, sizeof output))
            return fail("error: can't write the output of run", (int)runs);
        runs++;
    } while (from >= 0 && board_read(from, input, sizeof input));
    board_report("runs", runs);
    board_report("instructions", cost.instructions);
    board_report("stack bytes", cost.stack_bytes);
    return 0;
}
