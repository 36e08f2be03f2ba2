// What the files of the register-tile kernel share.
#ifndef KILN_COMPILER_PRODUCT_H
#define KILN_COMPILER_PRODUCT_H

#include "server/compiler/loops/emitter.h"
#include "server/compiler/loops/tiling.h"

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

static inline int panel_width(const struct product *product) {
    return product->panels.lanes * product->panels.vectors;
}

// The columns of a panel's vector j, all of which exist in a packed buffer.
static inline struct lanes open_panel_vector(struct emitter *e, const struct strip *panel, int j) {
    return open_lanes(e, panel->lanes, expr_constant(e->context, j * panel->lanes),
                      expr_constant(e->context, panel->lanes));
}

// Adds the tile's chunk of the depth to its totals.
void multiply_tile(struct emitter *e, const struct product *product, const struct strip *panel,
                   const struct tile *tile);

#endif
