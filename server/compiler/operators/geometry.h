// The attributes that convolutions and pools share, as a window.
#ifndef KILN_COMPILER_GEOMETRY_H
#define KILN_COMPILER_GEOMETRY_H

#include "server/compiler/operators/definition.h"

#define WINDOW_ATTRIBUTES "auto_pad:s=NOTSET dilations:I=1* kernel_shape:I pads:I=0* strides:I=1*"

enum auto_pad { PAD_NOTSET, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID };

struct geometry {
    struct window window;
    struct tuple after; // the padding behind each spatial axis
    struct tuple space; // the output's spatial sizes
};

enum auto_pad read_auto_pad(const struct call *call);
// `space` is the input's spatial sizes. Reads WINDOW_ATTRIBUTES, and ceil_mode if there is one.
struct geometry read_geometry(struct builder *b, const struct call *call, struct tuple space,
                              struct tuple taps);
// The window of these taps, with the padding that the attributes state, and no `space` yet.
struct geometry stated_geometry(const struct call *call, struct tuple taps);
// The length that windows at `count` positions cover along an axis, less the padding.
const struct expr *covered_length(const struct geometry *geometry, int axis,
                                  const struct expr *count);
// The view [batch, channel, space, taps] of x's windows, with the scalar `fill` in the padding.
struct value *window_view(struct builder *b, struct value *x, const struct geometry *geometry,
                          struct value *fill);
// A list attribute with `count` entries of at least `least`, each `fallback` if it is absent.
struct tuple sizes_attribute(const struct call *call, const char *name, int count, int64_t least,
                             int64_t fallback);

// Between ONNX's [batch, channel, space] and the primitives' [batch, space, channel].
struct value *channels_last(struct builder *b, struct value *x);
struct value *channels_first(struct builder *b, struct value *x);
struct tuple spatial_shape(const struct call *call, const struct value *x);

#endif
