// What the files that implement builder.h share.
#ifndef KILN_COMPILER_BUILDER_INTERNAL_H
#define KILN_COMPILER_BUILDER_INTERNAL_H

#include "server/compiler/base/text.h"
#include "server/compiler/primitives/builder.h"

struct node *start_node(struct builder *b, enum node_kind kind, struct value *const *inputs,
                        size_t count);
struct value *add_output(struct builder *b, struct node *node, enum dtype dtype,
                         struct tuple shape);
// Folds the node, or else appends it to the region.
void place_node(struct builder *b, struct node *node);
// Adds the one output and places the node. The result may be a constant that stands for it.
struct value *finish_node(struct builder *b, struct node *node, enum dtype dtype,
                          struct tuple shape);

// Follows small integer tensors symbolically, and returns `output` or the constant that it equals.
struct value *follow_elements(struct builder *b, struct value *output);

// One map, between native types.
struct value *cast_native(struct builder *b, struct value *x, enum dtype dtype);

void check_same_type(struct builder *b, const struct value *x, const struct value *y);
void check_operand(struct builder *b, enum operation operation, const struct value *x);

#endif
