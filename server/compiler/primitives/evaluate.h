// The evaluator: what each primitive means, in plain loops.
//
// It folds constants and packs weights. Because it shares nothing with the kernel generators, a
// model compiled with all its inputs bound is an oracle for them.
#ifndef KILN_COMPILER_EVALUATE_H
#define KILN_COMPILER_EVALUATE_H

#include "server/compiler/ir/graph.h"

// Returns a constant's elements in a new block, which the caller may block_free. What it is
// computed from is freed as soon as it is dead.
void *evaluate(struct context *context, struct value *constant);

// The same, kept with the constant from then on. They may be unaligned.
const void *constant_data(struct context *context, struct value *constant);
// Whether it is a folded constant of one element.
bool has_only_element(const struct value *value);
union scalar only_element(struct context *context, struct value *constant);

// Computes one node's outputs from its inputs' `data`.
void evaluate_node(struct context *context, const struct node *node, void *const *outputs);
void evaluate_view(struct context *context, const struct node *node, void *out);

// Returns false, having done nothing, for a node that has no shortcut.
bool evaluate_by_shortcut(const struct node *node, void *out);

#endif
