// The attributes that convolutions and pools share, as a window.
#ifndef KILN_COMPILER_GEOMETRY_H
#define KILN_COMPILER_GEOMETRY_H

#include "server/compiler/operators/definition.h"

#define WINDOW_ATTRIBUTES "auto_pad:s=NOTSET dilations:I=1* kernel_shape:I pads:I=0* strides:I=1*"

struct geometry {
    struct window window;
    struct tuple after; // the padding behind each spatial axis
    struct tuple space; // the output's spatial sizes
};

// `space` is the input's spatial sizes. Reads WINDOW_ATTRIBUTES, and ceil_mode if there is one.
struct geometry read_geometry(struct builder *b, const struct call *call, struct tuple space,
                              struct tuple taps);
// A list attribute with `count` entries of at least `least`, each `fallback` if it is absent.
struct tuple sizes_attribute(const struct call *call, const char *name, int count, int64_t least,
                             int64_t fallback);

// Between ONNX's [batch, channel, space] and the primitives' [batch, space, channel].
struct value *channels_last(struct builder *b, struct value *x);
struct value *channels_first(struct builder *b, struct value *x);
struct tuple spatial_shape(const struct call *call, const struct value *x);

#endif
