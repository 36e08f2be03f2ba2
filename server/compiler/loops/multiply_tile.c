// The loops over a product's depth, in which a register tile spends its time.
//
// The left operand is read in place, through its views, one broadcast element at a time; the right
// one is packed. Of bytes, each step takes as many as fill a lane.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/product.h"

enum { CACHE_LINE_BYTES = 64 };

// Into how many of this kernel's panels a packed one is cut.
static int64_t count_slices(const struct product *product) {
    struct tuple packed = product->right->shape;
    return packed.at[packed.rank - 1]->high / panel_width(product) / product->tiling.group;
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

// A variable counts from 0, but an index may be negative, as along a reversed axis.
static const struct expr *bind_index_in(struct emitter *e, struct block *block, const char *name,
                                        const struct expr *index) {
    struct block *current = e->block;
    const struct expr *least = expr_constant(e->context, index->low < 0 ? index->low : 0);
    e->block = block;
    index = expr_sub(index, least);
    index = bind_index(e, name, index, expr_plus(expr_constant(e->context, index->high), 1));
    e->block = current;
    return expr_add(index, least);
}

// Moves the part of a row's offset that the depth loops don't change to `outside`, ahead of them.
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

void multiply_tile(struct emitter *e, const struct product *product, const struct strip *panel,
                   const struct tile *tile) {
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
