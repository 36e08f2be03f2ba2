// Builds primitives, typing and folding them as it goes. Operators are defined with this alone.
//
// Whatever doesn't fit is refused, in words that suit the operator being lowered. A node whose
// inputs are all constant becomes a constant that is evaluated only if someone needs its elements.
#ifndef KILN_COMPILER_BUILDER_H
#define KILN_COMPILER_BUILDER_H

#include "server/compiler/ir/program.h"
#include "server/compiler/ir/routine.h"

struct builder {
    struct program *program;
    struct context *context;
    struct region *region;       // where new nodes go
    const struct node *source;   // the operator that they come from
    struct table *required;      // what this region has already checked at run time
    struct table *abbreviations; // from long sizes to the symbols that this region has for them
    int64_t repetitions;         // how often, at most, the operators at work are being lowered
};

struct builder builder_for(struct program *program, struct region *region);

// Constants. Those of one element are literals, which kernels spell out.

struct value *constant_tensor(struct builder *b, enum dtype dtype, struct tuple shape,
                              const void *data);
// A scalar of a native type.
struct value *number(struct builder *b, enum dtype dtype, double value);
struct value *integer(struct builder *b, enum dtype dtype, int64_t value);
struct value *literal(struct builder *b, enum dtype dtype, union scalar value);
// A scalar of any type with no bit set.
struct value *zero(struct builder *b, enum dtype dtype);

// Sizes.

const struct expr *size_of(struct builder *b, int64_t value);
// An int64 tensor whose element at each index is `expr`, in the variables of shape_index(shape).
struct value *iota(struct builder *b, struct tuple shape, const struct expr *expr);
// Each element's position along `axis`.
struct value *positions(struct builder *b, struct tuple shape, int axis);
struct value *size_scalar(struct builder *b, const struct expr *size);
struct value *size_vector(struct builder *b, struct tuple sizes);
// The element of an integer tensor at a row-major position, or null if it depends on data.
const struct expr *known_element(struct builder *b, struct value *x, int64_t position);
// A new symbol for a size that depends on data. A run fails if `count` is outside 0 to `bound`.
const struct expr *measure(struct builder *b, struct value *count, const struct expr *bound);
// Returns x with a symbol for each very long size, which could otherwise double with every layer.
struct value *abbreviate_sizes(struct builder *b, struct value *x);
// These return false if the claim never holds. If it may, they solve for an unbounded dimension or
// add a check at run time.
bool require_equal(struct builder *b, const struct expr *x, const struct expr *y);
bool require_at_most(struct builder *b, const struct expr *x, const struct expr *y);
// Whether x is provably at most y in a run that passes the checks of b's region so far. It is slow.
bool is_checked_at_most(struct builder *b, const struct expr *x, const struct expr *y);
// Solves `difference = 0` for an unbounded dimension that it is linear in, if there is one. The
// region's checks may show that a quotient is exact.
void solve_dimension(struct program *program, const struct region *region,
                     const struct expr *difference);

// Maps. Their operands broadcast, and have one native type.

struct value *unary(struct builder *b, enum operation operation, struct value *x);
struct value *binary(struct builder *b, enum operation operation, struct value *x, struct value *y);
struct value *map_three(struct builder *b, enum operation operation, struct value *x,
                        struct value *y, struct value *z);
struct value *add(struct builder *b, struct value *x, struct value *y);
struct value *subtract(struct builder *b, struct value *x, struct value *y);
struct value *multiply(struct builder *b, struct value *x, struct value *y);
struct value *divide(struct builder *b, struct value *x, struct value *y);
struct value *minimum(struct builder *b, struct value *x, struct value *y);
struct value *maximum(struct builder *b, struct value *x, struct value *y);
struct value *equal(struct builder *b, struct value *x, struct value *y);
struct value *less(struct builder *b, struct value *x, struct value *y);
// The same with a number of x's type on the right. Adding 0 and multiplying by 1 return x.
struct value *plus(struct builder *b, struct value *x, double y);
struct value *times(struct builder *b, struct value *x, double y);
struct value *clamp(struct builder *b, struct value *x, double low, double high);
// These three take any type.
struct value *choose(struct builder *b, struct value *condition, struct value *then,
                     struct value *otherwise);
struct value *cast(struct builder *b, struct value *x, enum dtype dtype);
struct value *bitcast(struct builder *b, struct value *x, enum dtype dtype);

// Views, which cost nothing once fused.

// The element at each index is x's at `source`, written in the variables of shape_index(shape).
struct value *view(struct builder *b, struct value *x, struct tuple shape, struct tuple source);
// The same, with the scalar `fill` wherever `source` lies outside x.
struct value *padded_view(struct builder *b, struct value *x, struct tuple shape,
                          struct tuple source, struct value *fill);
struct value *reshape(struct builder *b, struct value *x, struct tuple shape);
// Axis i of the result is axis permutation[i] of x.
struct value *transpose(struct builder *b, struct value *x, const int *permutation);
struct value *move_axis(struct builder *b, struct value *x, int from, int to);
struct value *unsqueeze(struct builder *b, struct value *x, int axis);
struct value *squeeze(struct builder *b, struct value *x, int axis);
// The caller has made sure that these elements exist.
struct value *slice(struct builder *b, struct value *x, int axis, const struct expr *start,
                    const struct expr *count);
// The corner of x of this shape. Unlike a slice it can follow a transform in one kernel.
struct value *crop(struct builder *b, struct value *x, struct tuple shape);
struct tuple broadcast_shapes(struct builder *b, struct tuple x, struct tuple y);
struct value *broadcast(struct builder *b, struct value *x, struct tuple shape);
// Requires x to have this shape, and returns it with exactly these expressions as its sizes.
struct value *expect_shape(struct builder *b, struct value *x, struct tuple shape,
                           const char *what);
// Makes a scalar or a vector broadcast along `axis` of a tensor of this rank.
struct value *along_axis(struct builder *b, struct value *x, int axis, int rank);
// A copy of x that lies in memory as demanded. Fusion usually makes it free.
struct value *demand(struct builder *b, struct value *x, enum demand demand);

// The rest. Sets of axes are bit masks.

struct value *concat(struct builder *b, struct value *const *parts, size_t count, int axis);
struct value *reduce(struct builder *b, enum operation operation, struct value *x, unsigned axes,
                     bool keep_axes);
struct value *scan(struct builder *b, enum operation operation, struct value *x, int axis);
// There is one int64 index for each axis of `data`, and they broadcast to the result's shape. A run
// fails with KILN_RUN_BAD_INDEX if one is negative or too large. One that comes from `positions`
// costs nothing.
struct value *gather(struct builder *b, struct value *data, struct tuple shape,
                     struct value *const *indices);
// The updates take effect in row-major order: by `operation`, or with OP_NONE by replacing.
struct value *scatter(struct builder *b, enum operation operation, struct value *data,
                      struct value *updates, struct value *const *indices);
// As NumPy's matmul.
struct value *matmul(struct builder *b, struct value *x, struct value *y);
// See `struct contraction`. The result has `columns` columns.
struct value *contract(struct builder *b, struct value *x, struct value *y,
                       struct contraction contraction, const struct expr *columns);
// These take and give channels last. `space` has the result's sizes along the window's axes.
struct value *convolve(struct builder *b, struct value *x, struct value *filters,
                       const struct window *window, struct tuple space);
struct value *slide(struct builder *b, enum operation operation, struct value *x,
                    struct value *weights, const struct window *window, struct tuple space);

struct value *transform_tiles(struct builder *b, const struct small_matrix *matrix,
                              struct value *x);

struct tensor_type {
    enum dtype dtype;
    struct tuple shape;
};

struct values call_routine(struct builder *b, const struct routine *routine,
                           struct value *const *inputs, size_t input_count,
                           const struct tensor_type *outputs, size_t output_count);

// Regions.

// A builder of a new region, to be nested in b's.
struct builder builder_inside(const struct builder *b);
struct value *add_parameter(struct builder *b, enum dtype dtype, struct tuple shape);
void add_result(struct builder *b, struct value *x);
// The regions have no parameters, and results of the same types.
struct values build_if(struct builder *b, struct value *condition, struct region *then,
                       struct region *otherwise);
// Runs `body` while the iteration is below the int64 scalar `limit` and the first carried value, a
// bool scalar, holds.
//
//     body's parameters:  iteration, carried...
//     body's results:     carried..., stacked...
//     outputs:            iterations done, carried..., stacked...
//
// A stacked output has a first axis of `capacity`, of which only the iterations done may be read.
// A run that needs more fails with KILN_RUN_BAD_DIMENSION.
struct values build_loop(struct builder *b, struct value *limit, struct values carried,
                         struct region *body, const struct expr *capacity);

#endif
