// Linear quantization: a stored number q stands for (q - zero point) * scale.
#ifndef KILN_COMPILER_QUANTIZATION_H
#define KILN_COMPILER_QUANTIZATION_H

#include "server/compiler/operators/formulas.h"

// The scale and the zero point broadcast to the values. A null zero point is 0.
struct quantized {
    struct value *values, *scale, *zero_point;
};

// x as a scalar, if it has one element. Passes null on.
struct value *scalar_if_single(struct builder *b, struct value *x);
// Input `index`, which must have one element, as a scalar. Null if it is omitted.
struct value *scalar_input(struct builder *b, const struct call *call, size_t index);
// The same for a scale, which is required, as float.
struct value *scale_input(struct builder *b, const struct call *call, size_t index);
// x, with each element repeated `block_size` times along `axis`, and cut to `shape`.
struct value *spread_blocks(struct builder *b, struct value *x, struct tuple shape, int axis,
                            int64_t block_size);

// x less its zero point, computed in `dtype`.
struct value *centered(struct builder *b, struct value *x, struct value *zero_point,
                       enum dtype dtype);
// As float.
struct value *dequantize(struct builder *b, struct quantized x);
// Halves go to even, or with TFLite's rounding away from zero.
struct value *round_steps(struct builder *b, struct value *steps);
// Rounds and saturates a float that has been divided by its scale.
struct value *quantize_steps(struct builder *b, struct value *steps, struct value *zero_point,
                             enum dtype dtype);
// To uint8, with the scale and the zero point that span x's elements and 0.
struct quantized quantize_dynamically(struct builder *b, struct value *x);

// For an operator that is quantized; see `struct quantized_operator`.

// An operand with its parameters. It has no values if it is omitted, and no scale if it is plain.
struct quantized quantized_input(struct builder *b, const struct call *call, size_t index);
// What an operand stands for. Null if it is omitted.
struct value *real_operand(struct builder *b, const struct call *call, size_t index);
// The call with other operands, for the operator's own definition.
struct call *with_operands(struct builder *b, const struct call *call,
                           struct value *const *operands, size_t count);
struct value *apply_definition(struct builder *b, struct call *call);
// The same on what all the operands stand for.
struct value *apply_to_reals(struct builder *b, const struct call *call);
bool is_operator(const struct call *call, const char *type);
// Transposed or not.
bool is_convolution(const struct call *call);
struct value *lower_quantized(struct builder *b, struct call *call);

#endif
