// Conv, for the operators that are built around it.
#ifndef KILN_COMPILER_CONVOLUTION_H
#define KILN_COMPILER_CONVOLUTION_H

#include "server/compiler/operators/geometry.h"

#define CONV_ATTRIBUTES WINDOW_ATTRIBUTES " group:i=1"

// Reads CONV_ATTRIBUTES. The tensors have ONNX's layouts and one native type; `bias` may be null.
struct value *convolution(struct builder *b, const struct call *call, struct value *x,
                          struct value *filters, struct value *bias);
// The filters' spatial sizes, checked against x's rank and the attribute kernel_shape.
struct tuple filter_taps(struct builder *b, const struct call *call, const struct value *x,
                         const struct value *filters);
// Adds a bias, if there is one, along the channels of y.
struct value *add_channel_bias(struct builder *b, struct value *y, struct value *bias);

#endif
