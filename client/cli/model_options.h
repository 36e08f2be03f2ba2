// The flags that say how to compile a model, for every command that takes them.
#ifndef KILN_CLIENT_CLI_MODEL_OPTIONS_H
#define KILN_CLIENT_CLI_MODEL_OPTIONS_H

#include "client/cli/command.h"

extern const struct flag model_flags[];
extern const struct flag library_flags[]; // --lib alone

// Checks the syntax of those flags and of a command's own --emit, and makes a request for the model
// in the first operand. What their values mean is for the daemon to judge. The caller frees the
// request.
kiln_request *model_request(const struct arguments *arguments, struct kiln_error *error);

// Refuses an -o that is one of the request's files, or a tensor among the operands. That is part of
// model_request.
bool check_output(const struct arguments *arguments, const kiln_request *request,
                  struct kiln_error *error);

#endif
