// How a matrix product is cut: into register tiles, blocks of them, and chunks of its depth.
#ifndef KILN_COMPILER_TILING_H
#define KILN_COMPILER_TILING_H

#include "server/compiler/ir/graph.h"
#include "server/compiler/ir/target.h"

enum { MAX_TILE_ROWS = 12 };

struct tiling {
    struct tuple batch_shape, row_shape;
    struct tuple depth_shape; // in steps, each of which takes a group of bytes
    const struct expr *rows, *tiles;
    int group;                 // the elements along the depth that a step takes
    int height;                // of a tile
    const struct expr *blocks; // every panel passes over a block of tiles before the next starts
    int64_t block_tiles;       // the most that a block has

    // The depth loops: one for each leading axis, and one for all that are contiguous in the left
    // operand. Every tile of a block takes `chunk` turns of the outermost before any takes more.
    struct tuple depth_loops;
    int64_t chunk;
};

// The columns in one of a panel's vectors.
int panel_lanes(const struct target *target, const struct node *product);
// For the part of the product that has this shape.
struct tiling choose_tiling(const struct target *target, const struct node *product,
                            struct tuple shape);

#endif
