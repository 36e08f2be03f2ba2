// Conversions to and from the types that C lacks, made of maps on their bits.
#ifndef KILN_COMPILER_CONVERSION_H
#define KILN_COMPILER_CONVERSION_H

#include "server/compiler/primitives/builder.h"

enum rounding { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };

// What ONNX lets a model choose about a conversion to a float of 8 bits.
struct narrowing {
    bool saturates;         // gives the largest number for a larger one, not infinity or NaN
    bool infinity_is_nan;   // even so, in the formats without -0, as it was before opset 24
    enum rounding rounding; // to float8e8m0. The other floats round halves to even.
};

// `cast` is this with saturation, rounding up.
struct value *convert(struct builder *b, struct value *x, enum dtype dtype,
                      struct narrowing narrowing);

#endif
