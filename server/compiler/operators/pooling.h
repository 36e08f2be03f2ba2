// Average pools, for the operators that are built around them.
#ifndef KILN_COMPILER_POOLING_H
#define KILN_COMPILER_POOLING_H

#include "server/compiler/operators/geometry.h"

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES " ceil_mode:i=0"
#define AVERAGE_POOL_ATTRIBUTES POOL_ATTRIBUTES " count_include_pad:i=0"

// x holds floats, as [batch, channel, space]. The first reads AVERAGE_POOL_ATTRIBUTES.
struct value *average_pool(struct builder *b, const struct call *call, struct value *x);
struct value *global_average_pool(struct builder *b, const struct call *call, struct value *x);

#endif
