// An open artifact with its inputs, as `kiln run`, `bench` and `profile` set one up.
#ifndef KILN_CLIENT_CLI_RUNNER_H
#define KILN_CLIENT_CLI_RUNNER_H

#include "client/cli/command.h"
#include "client/loader/kiln_loader.h"

extern const struct flag runner_flags[];

struct runner {
    kiln_artifact *artifact;
    const struct kiln_descriptor *descriptor;
    kiln_session *session;
    size_t threads;
    struct kiln_array **inputs; // owned, in the descriptor's order, and null until set
    struct kiln_array *views;   // the same side by side, as a session takes them
};

// Opens the artifact in the first operand. The caller closes the runner, also after a failure.
bool runner_open(struct runner *runner, const struct arguments *arguments,
                 struct kiln_error *error);
void runner_close(struct runner *runner);

// Reads every input from the remaining operands, each FILE or NAME=FILE.
bool runner_read_inputs(struct runner *runner, const struct arguments *arguments,
                        struct kiln_error *error);

// Takes `array`, and returns false if that is null.
bool runner_set_input(struct runner *runner, size_t index, struct kiln_array *array);

bool runner_run(struct runner *runner, struct kiln_error *error);

#endif
