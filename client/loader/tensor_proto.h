// Converts between arrays and ONNX's TensorProto.
#ifndef KILN_CLIENT_LOADER_TENSOR_PROTO_H
#define KILN_CLIENT_LOADER_TENSOR_PROTO_H

#include "client/base/staged_file.h"
#include "client/loader/kiln_loader.h"

// The caller frees the result. `path` is for messages.
struct kiln_array *tensor_proto_read(const uint8_t *bytes, size_t size, const char *path,
                                     struct kiln_error *error);

// The array's type must be a number. `name` may be null.
bool tensor_proto_write(const struct kiln_array *array, const char *name, struct staged_file *file,
                        struct kiln_error *error);

#endif
