// The register-tile kernel, for matrix products and everything that `select` turns into one.
//
// A tile is a few rows by one panel of columns, with each accumulator a local of its own. This file
// hands the tiles out to tasks, and runs the epilogue on each before it is stored.
#include "server/compiler/loops/product.h"

enum { MAX_UNROLLED_EPILOGUE = 14, ENOUGH_TASKS = 16, MIN_PART_TILES = 4 };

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
// thread nothing changes. Each has a few tiles, since the last may overlap its neighbour.
static const struct expr *count_parts(const struct emitter *e, const struct tiling *tiling,
                                      struct tuple tasks) {
    bool is_stage = e->kernel->tasks != NULL;
    int64_t count = shape_max_count(tasks);
    if (is_stage || e->target->is_bare_metal || chunk_count(tiling)->high > 1 || count == 0)
        return expr_constant(e->context, 1);
    const struct expr *most = expr_over(expr_div(tiling->tiles, tiling->blocks), MIN_PART_TILES);
    int64_t parts = 1;
    while (count * parts < ENOUGH_TASKS && 2 * parts <= most->high)
        parts *= 2;
    return expr_at_most(expr_at_least(most, 1), parts);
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
    const struct expr *parts = count_parts(e, &product.tiling, tasks);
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
