// Where an element lies in memory, once `layout` has ordered the axes.
#ifndef KILN_COMPILER_ADDRESS_H
#define KILN_COMPILER_ADDRESS_H

#include "server/compiler/ir/graph.h"

struct address {
    struct value *base;
    const struct expr *offset; // in elements
};

// The offset of an element, were the value stored.
const struct expr *element_offset(struct context *context, const struct value *value,
                                  struct tuple index);

// Follows unpadded views that aren't stored, down to the value that they rearrange.
struct address address_of(struct context *context, struct value *value, struct tuple index);

#endif
