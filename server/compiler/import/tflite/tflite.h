// Reading a TFLite file as a model.
#ifndef KILN_COMPILER_TFLITE_H
#define KILN_COMPILER_TFLITE_H

#include "server/compiler/ir/program.h"

bool is_tflite(const struct compiler_file *file);
// Builds the graph of its first subgraph, from ONNX's operators. Weights stay in the file.
void import_tflite(struct program *program, const struct compiler_file *file);

#endif
