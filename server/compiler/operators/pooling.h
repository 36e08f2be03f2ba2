// Pools, for the operators that are built around them.
#ifndef KILN_COMPILER_POOLING_H
#define KILN_COMPILER_POOLING_H

#include "server/compiler/operators/geometry.h"

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES " ceil_mode:i=0"
#define AVERAGE_POOL_ATTRIBUTES POOL_ATTRIBUTES " count_include_pad:i=0"

// In all of these x is [batch, channel, space].

struct geometry pool_geometry(struct builder *b, const struct call *call, struct value *x);
struct value *pool(struct builder *b, enum operation operation, struct value *x,
                   const struct geometry *geometry);
// What an average divides each window's sum by, as int64.
struct value *pool_counts(struct builder *b, const struct call *call, const struct value *x,
                          const struct geometry *geometry);
// Whether those counts include any padding.
bool averages_padding(const struct call *call, const struct geometry *geometry);

// x holds floats. The first reads AVERAGE_POOL_ATTRIBUTES.
struct value *average_pool(struct builder *b, const struct call *call, struct value *x);
struct value *global_average_pool(struct builder *b, const struct call *call, struct value *x);

#endif
