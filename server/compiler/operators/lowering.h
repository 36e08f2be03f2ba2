// Lowers a region of operators to primitives.
#ifndef KILN_COMPILER_LOWERING_H
#define KILN_COMPILER_LOWERING_H

#include "server/compiler/operators/definition.h"

// The primitive value that an operator's value has become. Null stays null.
struct value *lowered_form(struct value *value);
// A use of the node's definition, with no inputs or outputs yet.
struct call call_of(struct builder *b, const struct node *node);

// Builds the region's nodes with `arguments` as its parameters, and returns its results. Each
// operator value gets its type, and its primitive value as its image.
//
// With a list of `faults`, a node that is refused adds its message there, and the nodes that don't
// depend on it go on. The results are then null where they depend on a fault.
struct values lower_region(struct builder *b, const struct region *region, struct values arguments,
                           struct strings *faults);

#endif
