// Makes up inputs for a benchmark, the same ones every time.
#ifndef KILN_CLIENT_CLI_SEEDED_INPUTS_H
#define KILN_CLIENT_CLI_SEEDED_INPUTS_H

#include "client/cli/runner.h"

// Sets every input. A free dimension is at its largest unless a --dim flag gives its size.
bool seed_inputs(struct runner *runner, const struct arguments *arguments,
                 struct kiln_error *error);

#endif
