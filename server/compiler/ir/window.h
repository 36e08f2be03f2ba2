// Where a sliding window meets its input.
#ifndef KILN_COMPILER_WINDOW_H
#define KILN_COMPILER_WINDOW_H

#include "server/compiler/ir/graph.h"

// The input's position under an output's first tap, along one of the window's axes.
static inline const struct expr *window_start(const struct window *window, int axis,
                                              const struct expr *output) {
    return expr_sub(expr_mul(output, window->strides.at[axis]), window->before.at[axis]);
}

// How far the last tap lies from the first.
static inline const struct expr *window_reach(const struct window *window, int axis) {
    return expr_mul(expr_plus(window->taps.at[axis], -1), window->dilations.at[axis]);
}

#endif
