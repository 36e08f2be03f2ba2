// Finds the files that an ONNX model keeps its tensors in.
#ifndef KILN_CLIENT_LIB_EXTERNAL_DATA_H
#define KILN_CLIENT_LIB_EXTERNAL_DATA_H

#include "client/lib/kiln.h"
#include "proto/wire.h"

struct locations {
    struct wire_bytes *items; // the caller frees the array, whose items point into the model
    size_t count;
};

// Lists each location once, in sorted order. A model that doesn't parse has none: the daemon is the
// one to say what is wrong with it. Fails only when memory runs out.
bool external_data_find(const uint8_t *model, size_t size, struct locations *locations,
                        struct kiln_error *error);

// Returns NULL for a location that stays within the model's folder, and otherwise a phrase that
// says how it doesn't. Symbolic links are the folder owner's choice, and are followed.
const char *external_data_check_location(struct wire_bytes location);

#endif
