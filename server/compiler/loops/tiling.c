// Chooses the sizes of a product's tiles, blocks and chunks.
#include "server/compiler/loops/tiling.h"

#include "server/compiler/ir/address.h"

#include <math.h>

// Rows that aren't evenly spaced take a general register each.
enum { MAX_UNEVEN_ROWS = 8 };
// Two multiply-adds start in a cycle and take four, so fewer sums than this leave gaps.
enum { SUMS_IN_FLIGHT = 8 };
// A block's rows take a part of the first-level cache, and leave the rest to the panels.
enum { RESIDENT_BLOCK_BYTES = 12 * 1024, MIN_STREAMING_TILES = 12 };

// How many of the leading axes of `shape` don't merge with the rest into one stride of `offset`,
// whose variables they are from `first` on.
static int count_unmerged_axes(const struct expr *offset, int first, struct tuple shape) {
    const struct expr *span = NULL;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        const struct expr *stride = expr_stride(offset, first + axis);
        if (expr_is(shape.at[axis], 1))
            continue;
        if (!stride || (span && stride != span))
            return axis + 1;
        span = expr_mul(stride, shape.at[axis]);
    }
    return 0;
}

// In half cycles, for one step along the depth.
static double tile_cost(int height, int vectors, bool is_even) {
    double loads = height + vectors, loop = 1 + (is_even ? 0 : 0.25 * height / vectors);
    return fmax(fmax(height * vectors, loads), SUMS_IN_FLIGHT) + 0.25 * vectors + loop;
}

// `run` rows in turn are evenly spaced.
static int choose_height(const struct target *target, const struct expr *rows,
                         const struct expr *run, int vectors) {
    int best = 1;
    double least = INFINITY;
    for (int height = 1; height <= MAX_TILE_ROWS && height <= rows->high &&
                         height * vectors <= target->tile_rows * target->tile_vectors;
         height++) {
        bool divides = expr_is(expr_mod(run, expr_constant(run->context, height)), 0);
        bool is_even = divides || (run == rows && rows->low >= height);
        double cost = ceil((double)rows->high / height) * tile_cost(height, vectors, is_even);
        if ((is_even || height <= MAX_UNEVEN_ROWS) && cost < least) {
            least = cost;
            best = height;
        }
    }
    return best;
}

// If all panels fit in the second-level cache, a block is sized for the first. If not, they stream
// from farther away once for each block, and blocks are as large as the second level allows.
static int64_t choose_block(const struct target *target, const struct node *product,
                            const struct value *source, int height) {
    const struct value *left = product->inputs.at[0], *right = product->inputs.at[1];
    int batch_rank = product->contraction.batch_rank;
    int depth_axis = left->shape.rank - product->contraction.depth_rank;
    double batches = (double)shape_max_count(tuple_slice(left->shape, 0, batch_rank));
    double rows = (double)shape_max_count(tuple_slice(left->shape, 0, depth_axis));
    double tile_bytes =
        height * fmin(value_rough_bytes(source), value_rough_bytes(left)) / rows + 1;
    double half_cache = target->cache_bytes / 2.0;
    bool is_resident = value_rough_bytes(right) / batches <= half_cache;
    int64_t tiles = (int64_t)((is_resident ? RESIDENT_BLOCK_BYTES : half_cache) / tile_bytes);
    int64_t least = is_resident ? 2 : MIN_STREAMING_TILES;
    return tiles > least ? tiles : least;
}

// A chunk of a panel shares the second-level cache with the next, which is being fetched, and with
// the block's rows. The chunks are of about one size.
static int64_t choose_chunk(const struct target *target, const struct node *product,
                            const struct tiling *tiling) {
    const struct expr *turns = tiling->depth_loops.at[0];
    double panel_bytes = (double)shape_max_count(tiling->depth_shape) * product->contraction.panel *
                         tiling->group * (double)dtype_size(product->inputs.at[1]->dtype);
    double room = target->cache_bytes / 4.0;
    if (target->lanes == 1 || tiling->block_tiles < 2 || !expr_is_constant(turns) ||
        panel_bytes <= 1.5 * room)
        return turns->high;
    return (int64_t)ceil((double)turns->high / ceil(panel_bytes / room));
}

static struct tuple list_depth_loops(struct context *context, struct tuple shape, int outer) {
    return tuple_insert(tuple_slice(shape, 0, outer), outer,
                        shape_count(context, tuple_slice(shape, outer, shape.rank)));
}

int panel_lanes(const struct target *target, const struct node *product) {
    return target->array_lanes > 0 ? product->contraction.panel
                                   : target_lanes(target, product->outputs.at[0]->dtype);
}

struct tiling choose_tiling(const struct target *target, const struct node *product,
                            struct tuple shape) {
    struct context *context = shape.at[0]->context;
    struct value *left = product->inputs.at[0];
    int batch_rank = product->contraction.batch_rank, last = shape.rank - 1;
    struct address address = address_of(context, left, shape_index(left->shape));
    struct tiling tiling = {.batch_shape = tuple_slice(shape, 0, batch_rank),
                            .row_shape = tuple_slice(shape, batch_rank, last),
                            .depth_shape = tuple_slice(left->shape, last, left->shape.rank),
                            .group = product->contraction.group ? product->contraction.group : 1};
    tiling.rows = shape_count(context, tiling.row_shape);
    int uneven = count_unmerged_axes(address.offset, batch_rank, tiling.row_shape);
    const struct expr *run =
        shape_count(context, tuple_slice(tiling.row_shape, uneven, tiling.row_shape.rank));
    int vectors = product->contraction.panel / panel_lanes(target, product);
    tiling.height = choose_height(target, tiling.rows, run, vectors);
    tiling.tiles = expr_over_up(tiling.rows, tiling.height);

    int64_t block = choose_block(target, product, address.base, tiling.height);
    tiling.blocks = expr_at_least(expr_over(tiling.tiles, block), 1);
    tiling.block_tiles = expr_is_constant(tiling.tiles)
                             ? expr_over_up(tiling.tiles, tiling.blocks->high)->high
                             : expr_at_most(tiling.tiles, 2 * block - 1)->high;
    int outer = count_unmerged_axes(address.offset, last, tiling.depth_shape);
    if (tiling.group > 1) {
        const struct expr **innermost = &tiling.depth_shape.at[tiling.depth_shape.rank - 1];
        *innermost = expr_over_up(*innermost, tiling.group);
    }
    tiling.depth_loops = list_depth_loops(context, tiling.depth_shape, outer);
    tiling.chunk = choose_chunk(target, product, &tiling);
    return tiling;
}
