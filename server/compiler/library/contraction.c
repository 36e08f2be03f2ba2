// Recognizes a sum of products as the primitive `contract`, which has a register tile.
#include "server/compiler/library/environment.h"

// Sets of axes are bit masks.
static unsigned varying_axes(const struct value *x) {
    unsigned axes = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        axes |= (unsigned)!expr_is(x->shape.at[axis], 1) << axis;
    return axes;
}

// The axes of each set in turn, and then all the others.
struct arrangement {
    int order[MAX_RANK];
    int ends[3]; // of each set, in `order`
    struct tuple sizes;
};

static struct arrangement arrange(struct tuple extents, unsigned first, unsigned second,
                                  unsigned third) {
    const unsigned sets[] = {first, second, third, ~(first | second | third)};
    struct arrangement arranged = {0};
    for (size_t set = 0; set < COUNT_OF(sets); set++) {
        for (int axis = 0; axis < extents.rank; axis++) {
            if (sets[set] >> axis & 1) {
                arranged.order[arranged.sizes.rank] = axis;
                tuple_push(&arranged.sizes, extents.at[axis]);
            }
        }
        if (set < COUNT_OF(arranged.ends))
            arranged.ends[set] = arranged.sizes.rank;
    }
    return arranged;
}

// x[batch, rows, depth] by y[batch, depth, columns], with the result's axes back in their order.
static struct value *multiply_arranged(struct environment *e, struct value *x, struct value *y,
                                       unsigned depth, int rank) {
    struct builder *b = e->b;
    unsigned batch = varying_axes(x) & varying_axes(y) & ~depth;
    unsigned rows = varying_axes(x) & ~varying_axes(y),
             columns = varying_axes(y) & ~varying_axes(x);
    struct arrangement left = arrange(x->shape, batch, rows, depth);
    struct arrangement right = arrange(y->shape, batch, depth, columns);
    struct arrangement result = arrange(
        tuple_slice(broadcast_shapes(b, x->shape, y->shape), 0, rank), batch, rows, columns);
    struct tuple left_shape = tuple_slice(left.sizes, 0, left.ends[2]);
    const struct expr *width =
        shape_count(e->context, tuple_slice(right.sizes, right.ends[1], right.ends[2]));
    x = reshape(b, transpose(b, x, left.order),
                rows ? left_shape : tuple_insert(left_shape, left.ends[0], size_of(b, 1)));
    y = reshape(b, transpose(b, y, right.order),
                tuple_insert(tuple_slice(right.sizes, 0, right.ends[1]), right.ends[1], width));
    struct contraction contraction = {left.ends[0], left.ends[2] - left.ends[1]};
    int back[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        back[result.order[axis]] = axis;
    return transpose(b, reshape(b, contract(b, x, y, contraction, width), result.sizes), back);
}

struct value *sum_of_products(struct environment *e, struct value *x, struct value *y, int rank) {
    unsigned depth = varying_axes(&(struct value){.shape = e->extents}) & ~axis_range(0, rank);
    unsigned own_x = varying_axes(x) & ~varying_axes(y), own_y = varying_axes(y) & ~varying_axes(x);
    if ((varying_axes(x) & varying_axes(y) & depth) != depth)
        return NULL;
    // The right operand is packed, which for a constant costs nothing. Otherwise it is the one with
    // the result's last axis, and worth packing only if several rows use it.
    bool packs_x = own_x && x->is_constant, packs_y = own_y && y->is_constant;
    if (!packs_x && !packs_y && !(own_x && own_y))
        return NULL;
    bool swaps = packs_x == packs_y ? own_x > own_y : packs_x;
    return multiply_arranged(e, swaps ? y : x, swaps ? x : y, depth, rank);
}
