// The passes over the graph, in the order in which pipeline.c runs them.
#ifndef KILN_COMPILER_PASSES_H
#define KILN_COMPILER_PASSES_H

#include "server/compiler/ir/program.h"

// Operators.

// Inlines the model's functions, finds each operator's definition and fills in its defaults.
void link_operators(struct program *program);
// Removes all that the graph hash ignores, and computes that hash.
void canonicalize_graph(struct program *program);
// Gives the inputs their shapes, from the declarations and the options, and binds some.
void specialize_inputs(struct program *program);
// Types every value, and solves for the input dimensions that the operators decide.
void infer_types(struct program *program);
// Replaces the values that inference found to be constant, and the operators that do nothing.
void simplify_operators(struct program *program);

// Finds the scales and zero points of quantized inputs and outputs, for the header.
void find_quantization(struct program *program);
// Gives operators the integers that stand behind their dequantized operands and quantized results.
void quantize_operators(struct program *program);
// Hands the back end the operators that its patterns match.
void partition_graph(struct program *program);

// Primitives.

void lower_operators(struct program *program);
// Drops the clamps and index checks that can have no effect, and proves that accumulators fit.
void narrow_primitives(struct program *program);
// Shows the model's values to the caller's probe, if the options ask for that.
void insert_probes(struct program *program);
// Turns convolutions into windows or matrix products, and packs the products' right operands.
void select_algorithms(struct program *program);
// Gives each use of a constant a value of its own, so that no kernel depends on two being equal.
void unshare_constants(struct program *program);
// Orders each value's axes in memory.
void choose_layouts(struct program *program);
// Decides which values are stored, and so what each kernel computes.
void fuse_kernels(struct program *program);
// Joins runs of kernels into staged ones; see ir/staging.h.
void stage_kernels(struct program *program);

// After `stage`: warns of each call that is marked as fused and has become several kernels.
void warn_of_split_calls(struct program *program);

#endif
