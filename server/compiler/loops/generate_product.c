// The register-tile kernel, for matrix products and everything that `select` turns into one.
//
// A tile is a few rows by one panel of columns, with each accumulator a local of its own. The left
// operand is read in place, through its views, one broadcast element at a time; the right one is
// packed. The epilogue runs on the accumulators before they are stored.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/emitter.h"

// Each row takes a general register for its address.
enum {
    MAX_ROWS = 8,
    FIRST_LEVEL_BYTES = 12 * 1024,
    MIN_STREAMING_TILES = 12,
    CACHE_LINE_FLOATS = 16
};

struct product {
    struct value *left, *right;
    struct tuple batch_shape, row_shape, depth_shape;
    struct strips panels;
    const struct expr *rows, *tiles;
    int height;
    int64_t block_tiles; // about how many tiles a task has

    struct tuple batch;                       // of the task
    const struct expr *first_tile, *end_tile; // of the task
};

struct tile {
    const struct expr *number;
    struct tuple rows[MAX_ROWS];
    const struct code *totals[MAX_ROWS][MAX_STRIP_VECTORS];
};

// The height that wastes least, counting the loads of a panel's row as about half a row of work.
static int choose_height(const struct target *target, const struct expr *rows, int vectors) {
    int64_t most = target->tile_rows * target->tile_vectors / vectors;
    most = most > MAX_ROWS ? MAX_ROWS : most < 1 ? 1 : most;
    if (rows->high <= most || !expr_is_constant(rows))
        return (int)(rows->high < most ? rows->high : most);
    int64_t best = most;
    for (int64_t height = most - 1; 3 * height >= 2 * most; height--)
        if ((rows->high + height - 1) / height * (2 * height + 1) <
            (rows->high + best - 1) / best * (2 * best + 1))
            best = height;
    return (int)best;
}

// Every panel passes over a block of rows before the next block starts. If all panels fit in the
// second-level cache, a block is sized for the first. If not, they stream from farther away once
// for each block, and blocks are as large as the second level allows.
static int64_t choose_block(struct emitter *e, const struct product *product) {
    double batches = (double)shape_max_count(product->batch_shape),
           size = (double)dtype_size(product->left->dtype);
    const struct value *source =
        address_of(e->context, product->left, shape_index(product->left->shape)).base;
    double row_bytes =
        size * (double)shape_max_count(source->shape) / batches / (double)product->rows->high;
    double depth_bytes = size * (double)shape_max_count(product->depth_shape);
    double tile_bytes = product->height * (row_bytes < depth_bytes ? row_bytes : depth_bytes) + 1;
    double half_cache = e->target->cache_bytes / 2.0;
    bool is_resident =
        size * (double)shape_max_count(product->right->shape) / batches <= half_cache;
    int64_t tiles = (int64_t)((is_resident ? FIRST_LEVEL_BYTES : half_cache) / tile_bytes);
    int64_t least = is_resident ? 2 : MIN_STREAMING_TILES;
    return tiles > least ? tiles : least;
}

// A last tile that would be short overlaps the one before, or repeats the last row. Both store the
// same values twice, within one task, and save a second copy of the code.
static void place_rows(struct emitter *e, const struct product *product, struct tile *tile) {
    const struct expr *first = expr_times(tile->number, product->height),
                      *last_first = expr_plus(product->rows, -product->height);
    if (last_first->low >= 0)
        first = bind_index(e, "row", expr_min(first, last_first), expr_plus(last_first, 1));
    for (int i = 0; i < product->height; i++) {
        const struct expr *row = expr_plus(first, i);
        if (last_first->low < 0)
            row = bind_index(e, "row", expr_min(row, expr_plus(product->rows, -1)), product->rows);
        tile->rows[i] = box_index(
            &e->box, tuple_join(product->batch, index_unflatten(row, product->row_shape)));
    }
}

// How many leading depth axes need loops of their own; the rest are contiguous in the left operand.
static int count_outer_depth_axes(struct emitter *e, const struct product *product) {
    struct tuple shape = product->left->shape;
    const struct expr *offset = address_of(e->context, product->left, shape_index(shape)).offset,
                      *span = NULL;
    int first = shape.rank - product->depth_shape.rank;
    for (int axis = shape.rank - 1; axis >= first; axis--) {
        const struct expr *stride = expr_stride(offset, axis);
        if (expr_is(shape.at[axis], 1))
            continue;
        if (!stride || (span && stride != span))
            return axis + 1 - first;
        span = expr_mul(stride, shape.at[axis]);
    }
    return 0;
}

static struct tuple open_depth_loops(struct emitter *e, const struct product *product) {
    struct tuple index = {0}, shape = product->depth_shape;
    for (int axis = 0, outer = count_outer_depth_axes(e, product); axis < outer; axis++)
        tuple_push(&index, open_loop(e, "k", shape.at[axis]));
    struct tuple inner = tuple_slice(shape, index.rank, shape.rank);
    return tuple_join(index,
                      index_unflatten(open_loop(e, "k", shape_count(e->context, inner)), inner));
}

// Computes the part of a row's offset that the depth loops don't change ahead of them, in
// `outside`.
static const struct expr *hoist(struct emitter *e, const struct expr *offset,
                                int first_depth_variable, struct block *outside) {
    const struct expr *inner = expr_terms_with(offset, first_depth_variable, LANE_VARIABLE);
    const struct expr *outer = expr_sub(offset, inner);
    if (outer->size <= 1 + outer->term_count)
        return offset; // linear, so the C compiler sees that rows differ by constants
    struct block *inside = e->block;
    e->block = outside;
    outer = bind_index(e, "start", outer, expr_plus(expr_constant(e->context, outer->high), 1));
    e->block = inside;
    return expr_add(outer, inner);
}

// Large weights come from memory, and the first tile of each panel would wait for them. So each
// tile of a block fetches its share of the next panel, evenly over its steps.
static void prefetch_next_panel(struct emitter *e, const struct product *product,
                                struct tuple packed, const struct tile *tile) {
    struct value *weights = product->right;
    int width = product->panels.lanes * product->panels.vectors;
    if (!weights->is_folded || product->panels.lanes == 1 || product->block_tiles < 2 ||
        value_max_bytes(e->context, weights) <= (size_t)e->target->cache_bytes / 2)
        return;
    struct tuple depth = tuple_slice(packed, product->batch.rank + 1, packed.rank);
    const struct expr *steps = shape_count(e->context, product->depth_shape);
    const struct expr *step = index_flatten(e->context, depth, product->depth_shape);
    const struct expr *here = element_offset(
        e->context, weights, tuple_insert(packed, packed.rank, expr_constant(e->context, 0)));
    const struct expr *next_panel = expr_add(here, expr_times(expr_sub(steps, step), width));
    int64_t share = (width + product->block_tiles - 1) / product->block_tiles;
    const struct expr *progress =
        expr_add(expr_mul(expr_sub(tile->number, product->first_tile), steps), step);
    for (int64_t line = 0; line < share; line += CACHE_LINE_FLOATS) {
        const struct expr *offset =
            expr_plus(expr_add(next_panel, expr_times(progress, share)), line);
        emit(e,
             (struct statement){.kind = STATEMENT_PREFETCH, .code = emit_load(e, weights, offset)});
    }
}

static void multiply_tile(struct emitter *e, const struct product *product,
                          const struct strip *panel, const struct tile *tile) {
    struct scope scope = scope_begin(e);
    struct block *loops = e->block = NEW(e->context, struct block);
    int first_depth_variable = (int)e->kernel->variables.count;
    struct tuple depth = open_depth_loops(e, product);
    struct tuple packed = tuple_join(
        tuple_insert(box_index(&e->box, product->batch), product->batch.rank, panel->number),
        depth);
    prefetch_next_panel(e, product, packed, tile);
    const struct code *columns[MAX_STRIP_VECTORS];
    for (int j = 0; j < panel->count; j++) {
        const struct expr *column =
            use_vector(e, panel->lanes, expr_constant(e->context, j * panel->lanes),
                       expr_constant(e->context, panel->lanes));
        columns[j] = bind_local(
            e, emit_element(e, product->right, tuple_insert(packed, packed.rank, column)));
    }
    for (int i = 0; i < product->height; i++) {
        struct address address =
            address_of(e->context, product->left, tuple_join(tile->rows[i], depth));
        const struct expr *offset = hoist(e, address.offset, first_depth_variable, scope.block);
        const struct code *element =
            bind_local(e, code_splat(e, emit_load(e, address.base, offset), panel->lanes));
        for (int j = 0; j < panel->count; j++)
            accumulate(e, OP_ADD, tile->totals[i][j],
                       code_binary(e, OP_MULTIPLY, element, columns[j]));
    }
    scope_end(e, scope);
    for_each (statement, *loops)
        push(e->context, e->block, statement);
}

static void finish_tile(struct emitter *e, const struct product *product, const struct strip *panel,
                        const struct tile *tile) {
    for (int i = 0; i < product->height; i++) {
        for (int j = 0; j < panel->count; j++) {
            struct scope scope = scope_begin(e);
            const struct expr *test = expr_plus(panel->active[j], -1);
            open_if(e, code_test(e, (struct exprs){&test, 1, 1}));
            const struct expr *column =
                use_vector(e, panel->lanes, panel->start[j], panel->active[j]);
            emit_result(e, tuple_insert(tile->rows[i], tile->rows[i].rank, column),
                        tile->totals[i][j]);
            scope_end(e, scope);
        }
    }
}

static void emit_panel(struct emitter *e, const struct strip *panel, const void *argument) {
    const struct product *product = argument;
    struct scope scope = scope_begin(e);
    struct tile tile = {
        .number = open_range(e, "tile", product->first_tile, product->end_tile, product->tiles)};
    place_rows(e, product, &tile);
    for (int i = 0; i < product->height; i++)
        for (int j = 0; j < panel->count; j++)
            tile.totals[i][j] = declare_total(e, OP_ADD, product->left->dtype, panel->lanes);
    multiply_tile(e, product, panel, &tile);
    finish_tile(e, product, panel, &tile);
    scope_end(e, scope);
}

void generate_product(struct emitter *e) {
    const struct node *node = e->anchor;
    struct tuple shape = e->box.extent, left = node->inputs.at[0]->shape;
    int last = shape.rank - 1, lanes = target_lanes(e->target, node->outputs.at[0]->dtype);
    struct product product = {
        .left = node->inputs.at[0],
        .right = node->inputs.at[1],
        .batch_shape = tuple_slice(shape, 0, node->contraction.batch_rank),
        .row_shape = tuple_slice(shape, node->contraction.batch_rank, last),
        .depth_shape = tuple_slice(left, last, left.rank),
        .panels = {shape.at[last], lanes, node->contraction.panel / lanes},
    };
    product.rows = shape_count(e->context, product.row_shape);
    product.height = choose_height(e->target, product.rows, product.panels.vectors);
    product.tiles = expr_over_up(product.rows, product.height);

    const struct expr *blocks =
        expr_at_least(expr_over(product.tiles, choose_block(e, &product)), 1);
    product.block_tiles = product.tiles->high / blocks->high;
    struct tuple task =
        open_outer_loops(e, tuple_join(product.batch_shape,
                                       (struct tuple){2, {blocks, strip_count(product.panels)}}));
    const struct expr *block = task.at[task.rank - 2];
    product.batch = tuple_slice(task, 0, task.rank - 2);
    product.first_tile = bind_index(e, "begin", expr_div(expr_mul(block, product.tiles), blocks),
                                    expr_plus(product.tiles, 1));
    product.end_tile =
        bind_index(e, "end", expr_div(expr_mul(expr_plus(block, 1), product.tiles), blocks),
                   expr_plus(product.tiles, 1));
    emit_strip(e, product.panels, task.at[task.rank - 1], emit_panel, &product);
}
