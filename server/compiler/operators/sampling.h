// Reading a tensor between its elements.
#ifndef KILN_COMPILER_SAMPLING_H
#define KILN_COMPILER_SAMPLING_H

#include "server/compiler/operators/formulas.h"

// Each is numbered by how many elements it reads on either side of a coordinate.
enum filter { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC };

// What lies outside a tensor.
enum edge {
    EDGE_ZEROS,
    EDGE_REPEATED,
    EDGE_MIRRORED,          // about the outer side of the first and last elements
    EDGE_MIRRORED_AT_CENTER // about their centers
};

// The weight of an element at a signed `distance`. `sharpness` is the a of Keys' cubic.
struct value *filter_weights(struct builder *b, enum filter filter, struct value *distance,
                             double sharpness);
// Whether an index or a coordinate lies from 0 to size - 1, and the nearest one that does.
struct value *is_within(struct builder *b, struct value *at, const struct expr *size);
struct value *nearest_within(struct builder *b, struct value *at, const struct expr *size);
// The float type in which to interpolate elements of this type, and the way back from it.
enum dtype interpolation_type(enum dtype dtype);
struct value *round_interpolated(struct builder *b, struct value *x, enum dtype dtype);

// Reads x at `count` coordinates, one for each of its last axes, which broadcast to `shape`. Its
// other axes are the first of `shape`. Any coordinate is safe.
struct value *sample(struct builder *b, struct value *x, struct tuple shape,
                     struct value *const *coordinates, int count, enum filter filter,
                     enum edge edge);

#endif
