// Products with a matrix of weights, for layers that come in a float and a quantized form.
//
// Here a `struct quantized` without a scale holds plain floats.
#ifndef KILN_COMPILER_PROJECTION_H
#define KILN_COMPILER_PROJECTION_H

#include "server/compiler/operators/quantization.h"

// Checks a matrix of 8-bit integers, whose scale and zero point are each one number or one for each
// column.
struct quantized quantized_weights(struct builder *b, const struct call *call,
                                   struct quantized weights);
// The caller has made sure that these columns exist.
struct quantized weight_columns(struct builder *b, struct quantized weights,
                                const struct expr *start, const struct expr *count);
// x times the weights, as floats. If only the weights are quantized, x is quantized as a whole.
struct value *apply_weights(struct builder *b, struct quantized x, struct quantized weights);

#endif
