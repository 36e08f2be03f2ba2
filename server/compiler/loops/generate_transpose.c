// The kernel of a map whose inputs lie along another axis than its output.
//
// It computes a tile with vectors along the inputs' axis, turns that over in registers, and stores
// vectors along the output's. A last tile that would be short overlaps the one before.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/emitter.h"

// The map is written out for each row of a tile.
enum { MAX_TILE_OPERATIONS = 96, MAX_DEPTH = 12 };
// So few rows are interleaved, if the output is dense.
enum { MAX_INTERLEAVED_ROWS = 4 };

struct turn {
    int along, across; // the axes that are contiguous in the inputs, and in the output
    int lanes, rows;
    bool interleaves;
    struct tuple corner; // of the tile, within the box
};

// Leaving out views; a value that is used twice counts twice.
static int count_operations(const struct node *node, int depth) {
    int count = node->kind != NODE_VIEW || node->view->padded_axes;
    for_each (input, node->inputs) {
        if (!input->is_stored && value_computer(input) && count <= MAX_TILE_OPERATIONS)
            count += depth < MAX_DEPTH ? count_operations(input->producer, depth + 1)
                                       : MAX_TILE_OPERATIONS;
    }
    return count;
}

// Whether it moves by neither 0 nor 1 along `variable`.
static bool leaps(const struct expr *offset, const struct expr *variable) {
    const struct expr *stride = expr_stride(offset, variable->id);
    return !stride || !(expr_is(stride, 0) || expr_is(stride, 1));
}

static bool steps(const struct expr *offset, const struct expr *variable) {
    const struct expr *stride = expr_stride(offset, variable->id);
    return stride && expr_is(stride, 1);
}

// How many more loads are whole vectors along `along` than along `across`.
static int count_gains(struct exprs loads, const struct expr *along, const struct expr *across) {
    int gains = 0;
    for_each (offset, loads)
        gains += (steps(offset, along) && leaps(offset, across)) -
                 (steps(offset, across) && leaps(offset, along));
    return gains;
}

static bool plan_turn(struct emitter *e, const struct nest *nest, struct turn *turn) {
    struct tuple shape = nest->box.extent, index;
    *turn = (struct turn){.along = -1, .across = -1, .lanes = nest->lanes};
    for (int i = 0; i < shape.rank; i++)
        turn->across =
            expr_is(e->root->shape.at[nest->order[i]], 1) ? turn->across : nest->order[i];
    if (nest->lanes == 1 || shape.rank < 2 || turn->across < 0 || shape.at[turn->across]->low < 2)
        return false;
    const struct expr *width = shape.at[turn->across];
    turn->rows = width->low < turn->lanes ? (int)width->low : turn->lanes;
    if ((width->low < turn->lanes && !expr_is_constant(width)) ||
        turn->rows * count_operations(e->root->producer, 0) > MAX_TILE_OPERATIONS)
        return false;
    struct exprs loads = probe_nest(e, nest, &index);
    const struct expr *store = loads.at[--loads.count];
    for (int axis = 0, most = 0; axis < shape.rank; axis++) {
        int gains = axis == turn->across || shape.at[axis]->low < turn->lanes
                        ? 0
                        : count_gains(loads, index.at[axis], index.at[turn->across]);
        turn->along = gains > most ? axis : turn->along;
        most = gains > most ? gains : most;
    }
    if (turn->along < 0)
        return false;
    turn->interleaves = width->high <= MAX_INTERLEAVED_ROWS &&
                        expr_stride(store, index.at[turn->along]->id) == width;
    return true;
}

static const struct expr *corner_offset(struct emitter *e, const struct turn *turn, int along) {
    struct tuple index =
        tuple_replace(turn->corner, turn->along, expr_plus(turn->corner.at[turn->along], along));
    return element_offset(e->context, e->root, box_index(&e->box, index));
}

static void store_run(struct emitter *e, const struct expr *offset, int length,
                      const struct code *vector) {
    emit_store(e, e->root, use_vector(e, vector->lanes, offset, expr_constant(e->context, length)),
               vector);
}

static void emit_tile(struct emitter *e, const struct turn *turn) {
    int lanes = turn->lanes;
    const struct code *rows[MAX_LANES] = {0};
    for (int row = 0; row < turn->rows; row++) {
        struct tuple index = turn->corner;
        index.at[turn->across] = expr_plus(index.at[turn->across], row);
        index.at[turn->along] =
            use_vector(e, lanes, index.at[turn->along], expr_constant(e->context, lanes));
        rows[row] = bind_local(e, code_splat(e, emit_root(e, box_index(&e->box, index)), lanes));
    }
    if (turn->interleaves) {
        for (int vector = 0; vector < turn->rows; vector++) {
            int from[MAX_LANES];
            for (int lane = 0, at = vector * lanes; lane < lanes; lane++, at++)
                from[lane] = at % turn->rows * lanes + at / turn->rows;
            store_run(e, expr_plus(corner_offset(e, turn, 0), (int64_t)vector * lanes), lanes,
                      pick_lanes(e, rows, turn->rows, from));
        }
        return;
    }
    for (int row = turn->rows; row < lanes; row++)
        rows[row] = rows[0];
    transpose_vectors(e, rows);
    for (int row = 0; row < lanes; row++)
        store_run(e, corner_offset(e, turn, row), turn->rows, rows[row]);
}

static const struct expr *tile_start(struct emitter *e, const struct expr *tile, int size,
                                     const struct expr *extent) {
    const struct expr *last = expr_plus(extent, -size);
    return bind_index(e, "corner", expr_min(expr_times(tile, size), last), expr_plus(last, 1));
}

bool generate_transpose(struct emitter *e, const struct nest *nest) {
    struct turn turn;
    if (!plan_turn(e, nest, &turn))
        return false;
    const struct expr *length = nest->box.extent.at[turn.along],
                      *width = nest->box.extent.at[turn.across];
    const struct expr *whole = expr_over(length, turn.lanes),
                      *tiles = expr_over_up(length, turn.lanes);
    struct scope scope = scope_begin(e);
    turn.corner =
        open_outer_loops(e, tuple_replace(tuple_replace(nest->box.extent, turn.along, whole),
                                          turn.across, expr_constant(e->context, 1)));
    // Tiles that overlap belong to one task.
    const struct expr *first = turn.corner.at[turn.along], *next = expr_plus(first, 1);
    const struct expr *end =
        expr_add(next, expr_mul(expr_div(next, whole), expr_sub(tiles, whole)));
    turn.corner.at[turn.along] =
        tile_start(e, open_range(e, "tile", first, end, tiles), turn.lanes, length);
    turn.corner.at[turn.across] =
        tile_start(e, open_loop(e, "tile", expr_over_up(width, turn.rows)), turn.rows, width);
    emit_tile(e, &turn);
    scope_end(e, scope);
    return true;
}
