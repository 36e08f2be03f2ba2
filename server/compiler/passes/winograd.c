// Winograd's F(4x4, 3x3) and F(2x2, 3x3): a 3x3 convolution with 1/4 or 4/9 of the multiplications.
//
// Overlapping tiles of the input and the filters are transformed, multiplied as one matrix product
// for each position in a tile, and transformed back into tiles of the output. The matrices are
// those of interpolation at 0, 1, -1, infinity and, for the larger tile, 2 and -2.
#include "server/compiler/passes/select.h"

#include <math.h>

enum { TAPS = 3 };

struct winograd {
    struct small_matrix input, filter, output;
};

// clang-format off
static const struct winograd variants[] = {{
    {6, 6, (const double[]){
        4,  0, -5,  0, 1, 0,
        0, -4, -4,  1, 1, 0,
        0,  4, -4, -1, 1, 0,
        0, -2, -1,  2, 1, 0,
        0,  2, -1, -2, 1, 0,
        0,  4,  0, -5, 0, 1,
    }},
    {6, TAPS, (const double[]){
         1.0 / 4,          0,        0,
        -1.0 / 6,  -1.0 / 6,  -1.0 / 6,
        -1.0 / 6,   1.0 / 6,  -1.0 / 6,
         1.0 / 24,  1.0 / 12,  1.0 / 6,
         1.0 / 24, -1.0 / 12,  1.0 / 6,
                0,         0,        1,
    }},
    {4, 6, (const double[]){
        1, 1,  1, 1,  1, 0,
        0, 1, -1, 2, -2, 0,
        0, 1,  1, 4,  4, 0,
        0, 1, -1, 8, -8, 1,
    }},
}, {
    {4, 4, (const double[]){
        1,  0, -1, 0,
        0,  1,  1, 0,
        0, -1,  1, 0,
        0, -1,  0, 1,
    }},
    {4, TAPS, (const double[]){
          1,    0,   0,
        0.5,  0.5, 0.5,
        0.5, -0.5, 0.5,
          0,    0,   1,
    }},
    {2, 4, (const double[]){
        1, 1,  1, 0,
        0, 1, -1, 1,
    }},
}};
// clang-format on

// Costs are in multiply-adds of one lane. This one is for transforming an element of a tile, with
// its trips to the cache.
enum { TRANSFORM_COST = 14 };
// Tiles of rows waste a little, and short products don't reach the peak.
static const double product_overhead = 1.15;

static bool is_plain_3x3(const struct node *node) {
    const struct window *window = node->window;
    const struct value *x = node->inputs.at[0], *filters = node->inputs.at[1];
    for (int axis = 0; axis < window->taps.rank; axis++)
        if (!expr_is(window->taps.at[axis], TAPS) || !expr_is(window->strides.at[axis], 1) ||
            !expr_is(window->dilations.at[axis], 1))
            return false;
    return window->taps.rank == 2 && filters->is_constant && x->shape.at[3] == filters->shape.at[1];
}

// Filters that are too large to stay in the cache come from memory at about one float a cycle,
// mostly while the products run.
static double product_cost(const struct target *target, double weights, double uses) {
    double misses = fmin(weights * sizeof(float) / target->cache_bytes, 1);
    double arithmetic = weights * uses, streaming = weights * misses * 2 * target->lanes;
    return fmax(arithmetic, streaming) + fmin(arithmetic, streaming) / 4;
}

// A free batch counts at its least.
static double count_tiles(struct tuple shape, int size) {
    return fmax((double)shape.at[0]->low, 1) * (double)expr_over_up(shape.at[1], size)->high *
           (double)expr_over_up(shape.at[2], size)->high;
}

const struct winograd *choose_winograd(const struct target *target, const struct node *node) {
    struct tuple shape = node->outputs.at[0]->shape;
    if (target->lanes == 1 || node->outputs.at[0]->dtype != DTYPE_FLOAT || !is_plain_3x3(node))
        return NULL;
    double in = (double)node->inputs.at[0]->shape.at[3]->high, out = (double)shape.at[3]->high;
    if (in < target->lanes || out < target->lanes)
        return NULL;
    const struct winograd *best = NULL;
    double least = product_cost(target, TAPS * TAPS * in * out, count_tiles(shape, 1));
    for (const struct winograd *variant = variants; variant < variants + COUNT_OF(variants);
         variant++) {
        double tiles = count_tiles(shape, variant->output.rows);
        double positions = variant->input.rows * variant->input.rows;
        double cost = product_cost(target, positions * in * out, tiles * product_overhead) +
                      tiles * positions * (in + out) * TRANSFORM_COST;
        best = cost < least ? variant : best;
        least = fmin(cost, least);
    }
    return best;
}

// The view [row in the tile, column in the tile, batch, tile's row, tile's column, channel].
static struct value *input_tiles(struct builder *b, const struct winograd *variant,
                                 const struct node *node) {
    struct value *x = node->inputs.at[0];
    struct tuple space = spatial_axes(node->outputs.at[0]->shape);
    const struct expr *size = size_of(b, variant->input.rows);
    int step = variant->output.rows;
    struct tuple shape = {6,
                          {size, size, x->shape.at[0], expr_over_up(space.at[0], step),
                           expr_over_up(space.at[1], step), x->shape.at[3]}};
    struct tuple index = shape_index(shape), source = tuple_slice(index, 2, 6);
    for (int axis = 0; axis < 2; axis++)
        source.at[1 + axis] =
            expr_sub(expr_add(expr_times(index.at[3 + axis], step), index.at[axis]),
                     node->window->before.at[axis]);
    return padded_view(b, demand(b, x, DEMAND_ROWS), shape, source, zero(b, x->dtype));
}

struct value *winograd_convolution(struct builder *b, const struct winograd *variant,
                                   const struct node *node) {
    struct tuple shape = node->outputs.at[0]->shape;
    struct value *tiles = transform_tiles(b, &variant->input, input_tiles(b, variant, node));
    struct value *filters = transform_tiles(
        b, &variant->filter, transpose(b, node->inputs.at[1], (const int[]){2, 3, 1, 0}));
    struct value *y = transform_tiles(
        b, &variant->output, packed_product(b, tiles, filters, (struct contraction){2, 1, 0}));
    struct tuple whole = shape;
    for (int axis = 0; axis < 2; axis++)
        whole.at[1 + axis] = expr_times(y->shape.at[3 + axis], variant->output.rows);
    return crop(b, reshape(b, transpose(b, y, (const int[]){2, 3, 0, 4, 1, 5}), whole), shape);
}
