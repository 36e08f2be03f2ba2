// Matches the caller's arrays with the inputs that a descriptor declares.
#ifndef KILN_CLIENT_LOADER_SIGNATURE_H
#define KILN_CLIENT_LOADER_SIGNATURE_H

#include "client/loader/kiln_loader.h"

bool signature_check_count(const struct kiln_descriptor *descriptor, size_t count,
                           struct kiln_error *error);

// Checks count, types and shapes, and fills in the size of each free dimension.
bool signature_match(const struct kiln_descriptor *descriptor, const struct kiln_array *inputs,
                     size_t count, size_t *dimensions, struct kiln_error *error);

// Adds a line for each input to the message, as in "input 0 'x': float[batch=1..8,3]".
void signature_append_inputs(const struct kiln_descriptor *descriptor, struct kiln_error *error);

#endif
