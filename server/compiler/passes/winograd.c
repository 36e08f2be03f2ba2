// Winograd's F(4x4, 3x3): a 3x3 convolution with a quarter of the multiplications.
//
// Overlapping 6x6 tiles of the input and the filters are transformed, multiplied as 36 matrix
// products, and transformed back into 4x4 tiles of the output. The matrices are those of
// interpolation at 0, 1, -1, 2, -2 and infinity.
#include "server/compiler/passes/select.h"

enum { TAPS = 3, OUTPUT_TILE = 4, INPUT_TILE = OUTPUT_TILE + TAPS - 1 };

// clang-format off
static const struct small_matrix input_transform = {INPUT_TILE, INPUT_TILE, (const double[]){
    4,  0, -5,  0, 1, 0,
    0, -4, -4,  1, 1, 0,
    0,  4, -4, -1, 1, 0,
    0, -2, -1,  2, 1, 0,
    0,  2, -1, -2, 1, 0,
    0,  4,  0, -5, 0, 1,
}};

static const struct small_matrix filter_transform = {INPUT_TILE, TAPS, (const double[]){
     1.0 / 4,          0,        0,
    -1.0 / 6,  -1.0 / 6,  -1.0 / 6,
    -1.0 / 6,   1.0 / 6,  -1.0 / 6,
     1.0 / 24,  1.0 / 12,  1.0 / 6,
     1.0 / 24, -1.0 / 12,  1.0 / 6,
            0,         0,        1,
}};

static const struct small_matrix output_transform = {OUTPUT_TILE, INPUT_TILE, (const double[]){
    1, 1,  1, 1,  1, 0,
    0, 1, -1, 2, -2, 0,
    0, 1,  1, 4,  4, 0,
    0, 1, -1, 8, -8, 1,
}};
// clang-format on

// In multiply-adds of one lane: transforming one tile of one channel, with its trips to the cache.
enum { TRANSFORM_COST = 500 };
// Tiles of rows waste a little, and short products don't reach the peak.
static const double product_overhead = 1.2;

static bool is_plain_3x3(const struct node *node) {
    const struct window *window = node->window;
    const struct value *x = node->inputs.at[0], *filters = node->inputs.at[1];
    for (int axis = 0; axis < window->taps.rank; axis++)
        if (!expr_is(window->taps.at[axis], TAPS) || !expr_is(window->strides.at[axis], 1) ||
            !expr_is(window->dilations.at[axis], 1))
            return false;
    return window->taps.rank == 2 && filters->is_constant && x->shape.at[3] == filters->shape.at[1];
}

bool winograd_pays(const struct target *target, const struct node *node) {
    int lanes = target_lanes(target, node->outputs.at[0]->dtype);
    if (lanes == 1 || node->outputs.at[0]->dtype != DTYPE_FLOAT || !is_plain_3x3(node))
        return false;
    struct tuple shape = node->outputs.at[0]->shape;
    double batch = shape.at[0]->low > 1 ? (double)shape.at[0]->low : 1;
    double pixels = batch * (double)shape.at[1]->high * (double)shape.at[2]->high;
    double tiles = batch * (double)expr_over_up(shape.at[1], OUTPUT_TILE)->high *
                   (double)expr_over_up(shape.at[2], OUTPUT_TILE)->high;
    double in = (double)node->inputs.at[0]->shape.at[3]->high, out = (double)shape.at[3]->high;
    // The filters grow fourfold, and come from memory at about one float a cycle.
    double streaming = (INPUT_TILE * INPUT_TILE - TAPS * TAPS) * 2.0 * lanes;
    double products = tiles * INPUT_TILE * INPUT_TILE * product_overhead;
    return in >= lanes && out >= lanes &&
           (products + streaming) * in * out + tiles * (in + out) * TRANSFORM_COST <
               pixels * TAPS * TAPS * in * out;
}

// The view [6, 6, batch, tile's row, tile's column, channel].
static struct value *input_tiles(struct builder *b, struct value *x, const struct window *window,
                                 struct tuple space) {
    struct tuple shape = {6,
                          {size_of(b, INPUT_TILE), size_of(b, INPUT_TILE), x->shape.at[0],
                           expr_over_up(space.at[0], OUTPUT_TILE),
                           expr_over_up(space.at[1], OUTPUT_TILE), x->shape.at[3]}};
    struct tuple index = shape_index(shape), source = tuple_slice(index, 2, 6);
    for (int axis = 0; axis < 2; axis++)
        source.at[1 + axis] =
            expr_sub(expr_add(expr_times(index.at[3 + axis], OUTPUT_TILE), index.at[axis]),
                     window->before.at[axis]);
    return padded_view(b, demand(b, x, DEMAND_ROWS), shape, source, zero(b, x->dtype));
}

struct value *winograd_convolution(struct builder *b, const struct node *node) {
    struct tuple shape = node->outputs.at[0]->shape;
    struct value *tiles = transform_tiles(
        b, &input_transform, input_tiles(b, node->inputs.at[0], node->window, spatial_axes(shape)));
    struct value *filters = transform_tiles(
        b, &filter_transform, transpose(b, node->inputs.at[1], (const int[]){2, 3, 1, 0}));
    struct value *y = transform_tiles(
        b, &output_transform, packed_product(b, tiles, filters, (struct contraction){2, 1, 0}));
    struct tuple whole = shape;
    for (int axis = 0; axis < 2; axis++)
        whole.at[1 + axis] = expr_times(y->shape.at[3 + axis], OUTPUT_TILE);
    return crop(b, reshape(b, transpose(b, y, (const int[]){2, 3, 0, 4, 1, 5}), whole), shape);
}
