// Reading models and tensors from the bytes of their files.
#ifndef KILN_COMPILER_IMPORT_H
#define KILN_COMPILER_IMPORT_H

#include "server/compiler/ir/program.h"

// Builds the graph, in order and without dead nodes, and reads the libraries. Weights stay where
// they are in the files.
void import_model(struct program *program);

// Refuses the model if this many nodes, with those that have been read, would pass max-nodes.
void check_node_count(struct context *context, size_t count);

// Reads a .npy or TensorProto file as a constant.
struct value *import_tensor_file(struct program *program, const struct compiler_file *file);

// If the bytes are a known kind of file that is mistaken for a model, says so and what to do.
const char *recognize_other_format(const uint8_t *bytes, size_t size);

#endif
