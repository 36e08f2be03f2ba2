// Matches input files with an artifact's inputs, by name and then by position.
#include "client/cli/runner.h"

#include "client/base/error.h"
#include "client/loader/signature.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const size_t unnamed = SIZE_MAX;

const struct flag runner_flags[] = {
    {.name = "threads", .value = "N", .help = "the most threads that a run may use; default 1"},
    {.name = "driver",
     .value = "LIBRARY",
     .help = "a shared object that computes the regions of a --backend FILE"},
    {0},
};

bool runner_open(struct runner *runner, const struct arguments *arguments,
                 struct kiln_error *error) {
    *runner = (struct runner){.threads = 1};
    if (!arguments_count(arguments, "threads", 1, KILN_MAX_THREADS, &runner->threads, error))
        return false;
    runner->artifact = kiln_artifact_open(arguments->operands[0], error);
    if (!runner->artifact)
        return false;
    runner->descriptor = kiln_artifact_descriptor(runner->artifact);
    runner->inputs = calloc(runner->descriptor->input_count + 1, sizeof(struct kiln_array *));
    runner->views = calloc(runner->descriptor->input_count + 1, sizeof *runner->views);
    if (!runner->inputs || !runner->views)
        return fail_memory(error);
    runner->session = kiln_session_open(runner->artifact, runner->threads, error);
    const char *driver = arguments_value(arguments, "driver");
    return runner->session && (!driver || kiln_session_load_driver(runner->session, driver, error));
}

void runner_close(struct runner *runner) {
    for (size_t i = 0; runner->inputs && i < runner->descriptor->input_count; i++)
        kiln_array_free(runner->inputs[i]);
    free(runner->inputs);
    free(runner->views);
    kiln_session_close(runner->session);
    kiln_artifact_close(runner->artifact);
}

bool runner_set_input(struct runner *runner, size_t index, struct kiln_array *array) {
    runner->inputs[index] = array;
    if (array)
        runner->views[index] = *array;
    return array != NULL;
}

// Names and paths may both hold '=', so the longest input's name that fits is the one meant.
static size_t find_named_input(const struct kiln_descriptor *descriptor, const char *operand) {
    size_t found = unnamed, longest = 0;
    for (size_t i = 0; i < descriptor->input_count; i++) {
        size_t length = strlen(descriptor->inputs[i].name);
        if (length >= longest && strncmp(operand, descriptor->inputs[i].name, length) == 0 &&
            operand[length] == '=') {
            found = i;
            longest = length;
        }
    }
    return found;
}

static bool read_if_named(struct runner *runner, const char *operand, struct kiln_error *error) {
    size_t index = find_named_input(runner->descriptor, operand);
    if (index == unnamed && strchr(operand, '=') && access(operand, F_OK) != 0) {
        error_set(error, KILN_REFUSED, "the model has no input '%.*s', and there is no file '%s'",
                  (int)strcspn(operand, "="), operand, operand);
        signature_append_inputs(runner->descriptor, error);
        return false;
    }
    if (index == unnamed)
        return true;
    const char *name = runner->descriptor->inputs[index].name;
    if (runner->inputs[index])
        return fail(error, KILN_MISUSED, "input '%s' is given twice", name);
    return runner_set_input(runner, index, kiln_array_read(operand + strlen(name) + 1, error));
}

static bool read_if_unnamed(struct runner *runner, const char *operand, struct kiln_error *error) {
    if (find_named_input(runner->descriptor, operand) != unnamed)
        return true;
    size_t index = 0;
    while (runner->inputs[index])
        index++;
    return runner_set_input(runner, index, kiln_array_read(operand, error));
}

bool runner_read_inputs(struct runner *runner, const struct arguments *arguments,
                        struct kiln_error *error) {
    const char *const *operands = arguments->operands + 1;
    size_t count = arguments->operand_count - 1;
    bool read = signature_check_count(runner->descriptor, count, error);
    for (size_t i = 0; read && i < count; i++)
        read = read_if_named(runner, operands[i], error);
    for (size_t i = 0; read && i < count; i++)
        read = read_if_unnamed(runner, operands[i], error);
    return read;
}

bool runner_run(struct runner *runner, struct kiln_error *error) {
    return kiln_session_run(runner->session, runner->views, runner->descriptor->input_count, error);
}
