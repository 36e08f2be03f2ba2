// Branches and loops over tensors whose sizes may differ from branch to branch or turn to turn.
//
// The primitives want one shape for each value that crosses a region's border, and a symbol that is
// measured in a region means nothing outside it. So such a tensor crosses padded to its bound, with
// its sizes beside it, and is measured and cut again on the other side.
#ifndef KILN_COMPILER_CROSSING_H
#define KILN_COMPILER_CROSSING_H

#include "server/compiler/primitives/builder.h"

// Whether `size` depends on a symbol numbered `first` or higher.
bool has_symbol_from(const struct expr *size, int first);
// Makes a run fail with KILN_RUN_BAD_DIMENSION if any element of the bool tensor holds.
void fail_if_any(struct builder *b, struct value *faults);
// Notes that what b builds next is lowered up to `times` times. Nesting multiplies these, so a
// product that is too large is refused.
void count_repetitions(struct builder *b, size_t times);
// Moves what has been built in a region from builder_inside to the end of b's own.
void adopt_nodes(struct builder *b, const struct region *region);

struct branch {
    struct builder builder; // from builder_inside
    struct values results;  // tensors, as many as the other branch has
    int first_symbol;       // the program's symbol count before it was built; `then` is built first
};

struct values join_branches(struct builder *b, struct value *condition, struct branch *then,
                            struct branch *otherwise);

// What one iteration gives, or the whole loop.
struct turn {
    struct value *goes_on; // a bool scalar, or null for true
    struct values carried;
    struct values stacked; // the loop's have a first axis of the iterations done
};

struct loop {
    const struct expr *trips; // the most iterations; null if they have no bound
    struct value *limit;      // without `trips`: the same as an int64 scalar, or null
    struct value *starts;     // a bool scalar, or null for true
    struct values initial;
    // Builds an iteration, several times over if carried shapes change. With `trips`, the int64
    // scalar `iteration` has a known_element.
    struct turn (*build)(struct builder *b, const void *argument, struct value *iteration,
                         struct values carried);
    const void *argument;
};

struct turn repeat(struct builder *b, const struct loop *loop);

#endif
