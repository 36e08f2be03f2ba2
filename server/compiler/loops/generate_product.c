// The register-tile kernel, for matrix products and everything that `select` turns into one.
//
// A tile is a few rows by one panel of columns, with each accumulator a local of its own. The left
// operand is read in place, through its views, one broadcast element at a time; the right one is
// packed. Of bytes, each step takes as many as fill a lane. The epilogue runs on the accumulators
// before they are stored.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/emitter.h"
#include "server/compiler/loops/tiling.h"

enum { CACHE_LINE_BYTES = 64, MAX_UNROLLED_EPILOGUE = 14, ENOUGH_TASKS = 16, MIN_PART_TILES = 4 };

struct product {
    struct value *left, *right;
    enum dtype dtype; // of the sums
    struct tiling tiling;
    struct strips panels;
    struct value *sums; // scratch for those that leave the registers; null if none do

    struct tuple batch;                       // of the task
    const struct expr *first_tile, *end_tile; // of the task's block
    const struct expr *first_own, *end_own;   // those of them that the task has
};

struct tile {
    const struct expr *number, *chunk, *first_row;
    struct tuple rows[MAX_TILE_ROWS];
    const struct code *totals[MAX_TILE_ROWS][MAX_STRIP_VECTORS];
};

static int panel_width(const struct product *product) {
    return product->panels.lanes * product->panels.vectors;
}

// Into how many of this kernel's panels a packed one is cut.
static int64_t count_slices(const struct product *product) {
    struct tuple packed = product->right->shape;
    return packed.at[packed.rank - 1]->high / panel_width(product) / product->tiling.group;
}

static const struct expr *chunk_count(const struct tiling *tiling) {
    const struct expr *turns = tiling->depth_loops.at[0];
    return tiling->chunk < turns->high ? expr_over_up(turns, tiling->chunk)
                                       : expr_constant(turns->context, 1);
}

static bool has_whole_tiles(const struct tiling *tiling) {
    return expr_times(tiling->tiles, tiling->height) == tiling->rows;
}

// A last tile that would be short overlaps the one before, or repeats the last row. Both store the
// same values twice, within one task, and save a second copy of the code.
static struct tuple place_row(struct emitter *e, const struct product *product,
                              const struct tile *tile, const struct expr *i) {
    const struct tiling *tiling = &product->tiling;
    const struct expr *row = expr_add(tile->first_row, i);
    if (!has_whole_tiles(tiling) && tiling->rows->low < tiling->height)
        row = bind_index(e, "row", expr_min(row, expr_plus(tiling->rows, -1)), tiling->rows);
    return box_index(&e->box, tuple_join(product->batch, index_unflatten(row, tiling->row_shape)));
}

static void place_rows(struct emitter *e, const struct product *product, struct tile *tile) {
    const struct tiling *tiling = &product->tiling;
    const struct expr *last_first = expr_plus(tiling->rows, -tiling->height);
    tile->first_row = expr_times(tile->number, tiling->height);
    if (!has_whole_tiles(tiling) && last_first->low >= 0)
        tile->first_row =
            bind_index(e, "row", expr_min(tile->first_row, last_first), expr_plus(last_first, 1));
    for (int i = 0; i < tiling->height; i++)
        tile->rows[i] = place_row(e, product, tile, expr_constant(e->context, i));
}

static struct tuple open_depth_loops(struct emitter *e, const struct product *product,
                                     const struct tile *tile) {
    const struct tiling *tiling = &product->tiling;
    struct tuple loops = tiling->depth_loops, index = {0};
    const struct expr *start = expr_times(tile->chunk, tiling->chunk),
                      *end = expr_min(expr_plus(start, tiling->chunk), loops.at[0]);
    tuple_push(&index, open_range(e, "k", start, end, loops.at[0]));
    while (index.rank < loops.rank)
        tuple_push(&index, open_loop(e, "k", loops.at[index.rank]));
    int last = loops.rank - 1;
    struct tuple inner = tuple_slice(tiling->depth_shape, last, tiling->depth_shape.rank);
    return tuple_join(tuple_slice(index, 0, last), index_unflatten(index.at[last], inner));
}

static const struct expr *bind_index_in(struct emitter *e, struct block *block, const char *name,
                                        const struct expr *index) {
    struct block *current = e->block;
    e->block = block;
    index = bind_index(e, name, index, expr_plus(expr_constant(e->context, index->high), 1));
    e->block = current;
    return index;
}

// Computes the part of a row's offset that the depth loops don't change ahead of them, in
// `outside`.
static const struct expr *hoist(struct emitter *e, const struct expr *offset,
                                int first_depth_variable, struct block *outside) {
    const struct expr *inner = expr_terms_with(offset, first_depth_variable, LANE_VARIABLE);
    const struct expr *outer = expr_sub(offset, inner);
    if (outer->size <= 1 + outer->term_count)
        return offset; // linear, so the C compiler sees that rows differ by constants
    // Rows that share all but a constant share a register.
    int64_t constant = outer->kind == EXPR_SUM ? outer->constant : 0;
    outer = bind_index_in(e, outside, "start", expr_plus(outer, -constant));
    return expr_add(expr_plus(outer, constant), inner);
}

// Large weights come from memory, and the first tile of each chunk would wait for them. So each
// tile of a block fetches its share of the chunk that lies next, evenly over its steps.
static void prefetch_next_chunk(struct emitter *e, const struct product *product,
                                struct tuple packed, const struct tile *tile,
                                struct block *outside) {
    const struct tiling *tiling = &product->tiling;
    struct value *weights = product->right;
    int64_t tiles = tiling->tiles->high / tiling->blocks->high,
            width = (int64_t)panel_width(product) * tiling->group;
    if (!weights->is_folded || e->target->lanes == 1 || tiles < 2 || count_slices(product) > 1 ||
        value_max_bytes(e->context, weights) <= (size_t)e->target->cache_bytes / 2)
        return;
    struct tuple depth = tuple_slice(packed, product->batch.rank + 1, packed.rank);
    int64_t steps = tiling->chunk *
                    shape_max_count(tuple_slice(tiling->depth_loops, 1, tiling->depth_loops.rank));
    const struct expr *step = expr_sub(index_flatten(e->context, depth, tiling->depth_shape),
                                       expr_times(tile->chunk, steps));
    const struct expr *here = element_offset(
        e->context, weights, tuple_insert(packed, packed.rank, expr_constant(e->context, 0)));
    const struct expr *next = expr_plus(expr_sub(here, expr_times(step, width)), steps * width);
    int64_t line = CACHE_LINE_BYTES / (int64_t)dtype_size(weights->dtype);
    const struct expr *share = expr_constant(e->context, (width + tiles - 1) / tiles);
    if (!expr_is_constant(tiling->tiles)) {
        const struct expr *count =
            expr_at_least(expr_sub(product->end_tile, product->first_tile), 1);
        share = expr_at_most(expr_div(expr_plus(count, width - 1), count), line);
        share = bind_index_in(e, outside, "share", share);
    }
    const struct expr *progress =
        expr_add(expr_times(expr_sub(tile->number, product->first_tile), steps), step);
    for (int64_t at = 0; at < share->high; at += line) {
        const struct expr *offset = expr_plus(expr_add(next, expr_mul(progress, share)), at);
        emit(e,
             (struct statement){.kind = STATEMENT_PREFETCH, .code = emit_load(e, weights, offset)});
    }
}

// The columns of a panel's vector j, all of which exist in a packed buffer.
static struct lanes open_panel_vector(struct emitter *e, const struct strip *panel, int j) {
    return open_lanes(e, panel->lanes, expr_constant(e->context, j * panel->lanes),
                      expr_constant(e->context, panel->lanes));
}

// Loads a step's elements of an operand, in the type of the sums.
static const struct code *load_factor(struct emitter *e, const struct product *product,
                                      struct value *buffer, const struct expr *offset) {
    if (product->tiling.group > 1)
        return emit_words(e, buffer, offset, product->tiling.group);
    const struct code *element = emit_load(e, buffer, offset);
    return element->dtype == product->dtype ? element
                                            : code_apply(e, OP_CAST, product->dtype, &element);
}

// The left operand's index at a step. A last group that would be short overlaps the one before.
static struct tuple left_index(const struct product *product, struct tuple row, struct tuple step) {
    struct tuple index = tuple_join(row, step);
    int last = index.rank - 1, group = product->tiling.group;
    if (group > 1) {
        const struct expr *size = product->left->shape.at[last],
                          *start = expr_times(index.at[last], group);
        bool is_whole = expr_is(expr_mod(size, expr_constant(size->context, group)), 0);
        index.at[last] = is_whole ? start : expr_min(start, expr_plus(size, -group));
    }
    return index;
}

static void multiply_tile(struct emitter *e, const struct product *product,
                          const struct strip *panel, const struct tile *tile) {
    struct scope scope = scope_begin(e);
    struct block *loops = e->block = NEW(e->context, struct block);
    int first_depth_variable = (int)e->kernel->variables.count;
    struct tuple depth = open_depth_loops(e, product, tile);
    const struct expr *slices = expr_constant(e->context, count_slices(product)),
                      *slice_start =
                          expr_times(expr_mod(panel->number, slices), panel_width(product));
    struct tuple packed =
        tuple_join(tuple_insert(box_index(&e->box, product->batch), product->batch.rank,
                                expr_div(panel->number, slices)),
                   depth);
    prefetch_next_chunk(e, product, packed, tile, scope.block);
    const struct code *columns[MAX_STRIP_VECTORS] = {0};
    struct lanes lanes = {0};
    for (int j = 0; j < panel->count; j++) {
        lanes = open_panel_vector(e, panel, j);
        const struct expr *column =
            expr_times(expr_add(slice_start, lanes.position), product->tiling.group);
        struct address address =
            address_of(e->context, product->right, tuple_insert(packed, packed.rank, column));
        columns[j] = bind_local(e, load_factor(e, product, address.base, address.offset));
    }
    for (int i = 0; i < product->tiling.height; i++) {
        struct address address =
            address_of(e->context, product->left, left_index(product, tile->rows[i], depth));
        const struct expr *offset = hoist(e, address.offset, first_depth_variable, scope.block);
        const struct code *element =
            bind_local(e, code_splat(e, load_factor(e, product, address.base, offset),
                                     lanes.lane ? 1 : panel->lanes));
        for (int j = 0; j < panel->count; j++)
            accumulate_product(e, e->anchor->contraction.group,
                               sums_in(e, tile->totals[i][j], lanes), element, columns[j]);
    }
    scope_end(e, scope);
    for_each (statement, *loops)
        push(e->context, e->block, statement);
}

static struct statement *open_if_nonnegative(struct emitter *e, const struct expr *test) {
    return open_if(e, code_test(e, (struct exprs){&test, 1, 1}));
}

// Opens the columns of a panel's vector j that the result has.
static struct lanes open_result_vector(struct emitter *e, const struct strip *panel, int j) {
    open_if_nonnegative(e, expr_plus(panel->active[j], -1));
    return open_lanes(e, panel->lanes, panel->start[j], panel->active[j]);
}

static void finish_in_registers(struct emitter *e, const struct product *product,
                                const struct strip *panel, const struct tile *tile) {
    for (int i = 0; i < product->tiling.height; i++) {
        for (int j = 0; j < panel->count; j++) {
            struct scope scope = scope_begin(e);
            struct lanes columns = open_result_vector(e, panel, j);
            emit_result(e, tuple_insert(tile->rows[i], tile->rows[i].rank, columns.position),
                        sums_in(e, tile->totals[i][j], columns));
            scope_end(e, scope);
        }
    }
}

// Where a tile's row lies among the stored sums. Between chunks, they are those of the whole block.
static const struct expr *sums_offset(const struct product *product, const struct tile *tile,
                                      const struct expr *row) {
    if (chunk_count(&product->tiling)->high > 1)
        row = expr_add(
            row, expr_times(expr_sub(tile->number, product->first_tile), product->tiling.height));
    return expr_times(row, panel_width(product));
}

enum direction { RESUME, SUSPEND };

static void move_sums(struct emitter *e, const struct product *product, const struct strip *panel,
                      const struct tile *tile, enum direction direction) {
    for (int i = 0; i < product->tiling.height; i++) {
        const struct expr *row = sums_offset(product, tile, expr_constant(e->context, i));
        for (int j = 0; j < panel->count; j++) {
            const struct expr *offset = expr_add(row, open_panel_vector(e, panel, j).position);
            if (direction == RESUME)
                assign(e, tile->totals[i][j], emit_load(e, product->sums, offset));
            else
                emit_store(e, product->sums, offset, tile->totals[i][j]);
        }
    }
}

static void finish_from_memory(struct emitter *e, const struct product *product,
                               const struct strip *panel, const struct tile *tile) {
    const struct expr *i = open_loop(e, "i", expr_constant(e->context, product->tiling.height));
    struct tuple row = place_row(e, product, tile, i);
    const struct expr *offset =
        expr_sub(sums_offset(product, tile, i), expr_times(panel->number, panel_width(product)));
    for (int j = 0; j < panel->count; j++) {
        struct scope scope = scope_begin(e);
        const struct expr *column = open_result_vector(e, panel, j).position;
        emit_result(e, tuple_insert(row, row.rank, column),
                    bind_local(e, emit_load(e, product->sums, expr_add(offset, column))));
        scope_end(e, scope);
    }
}

static void emit_panel(struct emitter *e, const struct strip *panel, const void *argument) {
    const struct product *product = argument;
    const struct expr *chunks = chunk_count(&product->tiling);
    struct scope scope = scope_begin(e);
    struct tile tile = {.chunk = open_loop(e, "chunk", chunks)};
    tile.number =
        open_range(e, "tile", product->first_own, product->end_own, product->tiling.tiles);
    place_rows(e, product, &tile);
    for (int i = 0; i < product->tiling.height; i++)
        for (int j = 0; j < panel->count; j++)
            tile.totals[i][j] = declare_sums(e, OP_ADD, product->dtype, panel->lanes);
    if (chunks->high > 1) {
        struct scope in_tile = scope_begin(e);
        open_if_nonnegative(e, expr_plus(tile.chunk, -1));
        move_sums(e, product, panel, &tile, RESUME);
        scope_end(e, in_tile);
    }
    multiply_tile(e, product, panel, &tile);
    // Or the epilogue's operands would be loaded ahead, into registers that the tile needs.
    if (e->target->lanes > 1)
        emit(e, (struct statement){.kind = STATEMENT_BARRIER});
    if (product->sums) {
        move_sums(e, product, panel, &tile, SUSPEND);
        open_if_nonnegative(e, expr_sub(tile.chunk, expr_plus(chunks, -1)));
        finish_from_memory(e, product, panel, &tile);
    } else {
        finish_in_registers(e, product, panel, &tile);
    }
    scope_end(e, scope);
}

// A long epilogue is a loop over the tile's rows. Written out for each register, it would take the
// C compiler long, and its constants would push the sums out of the registers anyway.
static bool has_long_epilogue(const struct outline *outline) {
    int length = 0;
    for_each (node, outline->nodes)
        length +=
            node->kind == NODE_MAP ? operation_cost(node->operation) : node->kind != NODE_VIEW;
    return length > MAX_UNROLLED_EPILOGUE;
}

static struct value *scratch_for_sums(struct emitter *e, const struct product *product) {
    const struct tiling *tiling = &product->tiling;
    bool has_chunks = chunk_count(tiling)->high > 1;
    if (!has_chunks &&
        (product->panels.lanes == 1 || e->target->lanes == 1 || !has_long_epilogue(e->outline)))
        return NULL;
    int64_t count = (has_chunks ? tiling->block_tiles : 1) * tiling->height * panel_width(product);
    struct box box = box_of(tuple_of_numbers(e->context, &count, 1));
    struct value *scratch = value_new(e->graph, product->dtype, box.extent);
    scratch->slab = duplicate(e->context, &box, 1, sizeof box);
    return scratch;
}

// Few blocks and panels would leave threads idle. The parts of a block follow each other, so on one
// thread nothing changes.
static int64_t count_parts(const struct emitter *e, const struct tiling *tiling,
                           struct tuple tasks) {
    bool is_stage = e->kernel->tasks != NULL;
    int64_t count = shape_max_count(tasks), most = tiling->block_tiles / MIN_PART_TILES;
    if (is_stage || e->target->is_bare_metal || chunk_count(tiling)->high > 1 || count == 0)
        return 1;
    int64_t parts = 1;
    while (count * parts < ENOUGH_TASKS && 2 * parts <= most)
        parts *= 2;
    return parts;
}

// Where a piece begins, of so many that are about equal.
static const struct expr *cut_at(struct emitter *e, const char *name, const struct expr *tiles,
                                 const struct expr *piece, const struct expr *pieces) {
    return bind_index(e, name, expr_div(expr_mul(piece, tiles), pieces), expr_plus(tiles, 1));
}

void generate_product(struct emitter *e) {
    const struct node *node = e->anchor;
    struct tuple shape = e->box.extent;
    enum dtype dtype = node->outputs.at[0]->dtype;
    int lanes = panel_lanes(e->target, node);
    struct product product = {
        .left = node->inputs.at[0],
        .right = node->inputs.at[1],
        .dtype = dtype,
        .tiling = choose_tiling(e->target, node, shape),
        .panels = {shape.at[shape.rank - 1], lanes, node->contraction.panel / lanes},
    };
    const struct expr *tiles = product.tiling.tiles, *blocks = product.tiling.blocks;
    product.sums = scratch_for_sums(e, &product);
    struct tuple tasks = tuple_join(product.tiling.batch_shape,
                                    (struct tuple){2, {blocks, strip_count(product.panels)}});
    const struct expr *parts = expr_constant(e->context, count_parts(e, &product.tiling, tasks));
    struct tuple task = open_outer_loops(e, tuple_insert(tasks, tasks.rank, parts));
    const struct expr *block = task.at[tasks.rank - 2], *part = task.at[tasks.rank];
    product.batch = tuple_slice(task, 0, tasks.rank - 2);
    product.first_tile = cut_at(e, "begin", tiles, block, blocks);
    product.end_tile = cut_at(e, "end", tiles, expr_plus(block, 1), blocks);
    const struct expr *piece = expr_add(expr_mul(block, parts), part),
                      *pieces = expr_mul(blocks, parts);
    product.first_own =
        expr_is(parts, 1) ? product.first_tile : cut_at(e, "from", tiles, piece, pieces);
    product.end_own =
        expr_is(parts, 1) ? product.end_tile : cut_at(e, "to", tiles, expr_plus(piece, 1), pieces);
    emit_strip(e, product.panels, task.at[tasks.rank - 1], emit_panel, &product);
}
