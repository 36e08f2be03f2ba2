// Quantized operators in integer arithmetic alone.
//
// TFLite's rounding is defined that way. A microcontroller may have no floating point, so there
// ONNX's rounding takes the same path, and differs in how a product is rounded.
#ifndef KILN_COMPILER_FIXED_POINT_H
#define KILN_COMPILER_FIXED_POINT_H

#include "server/compiler/operators/fixed_point/parameters.h"

bool uses_fixed_point(const struct program *program);
// These two serve the pass `quantize`, if it does. ONNX has no operator for a difference's square.
const struct node *fold_squared_difference(struct program *program, const struct node *node);
// Turns a QLinearConv, or one of its kind, into the quantized form of the plain operator.
void respell_qlinear_operator(struct builder *b, struct node *node);
// Null unless the program uses fixed point, and the operator has such a form.
struct value *lower_in_fixed_point(struct builder *b, const struct call *call);

// For kernels that take int8 alone. An int8 stands for the uint8 that is greater by 128.

struct value *to_signed(struct builder *b, struct value *x);
struct value *from_signed(struct builder *b, struct value *x, enum dtype dtype);
// What is added to an operand to center it, and to the result's steps to store them.
int32_t input_offset(const struct call *call, size_t index);
int32_t output_offset(const struct call *call);
struct range signed_range(const struct call *call);
// Refuses weights that are computed or asymmetric.
struct value *symmetric_weights(struct builder *b, const struct call *call);
// The same for a Gemm or a MatMul of rows by one matrix, as [column, depth].
struct value *dense_weights(struct builder *b, const struct call *call);

// What the files of this folder share.

// An operand less its zero point, as int32.
struct value *centered_operand(struct builder *b, const struct call *call, size_t index);
struct value *rescale(struct builder *b, struct value *x, struct multiplier multiplier);
// From steps of the result's scale, as int32, to the result.
struct value *finish_steps(struct builder *b, const struct call *call, struct value *steps);
struct value *finish_within(struct builder *b, const struct call *call, struct value *steps,
                            struct range range);
// From sums of stored numbers to the result. Halves go away from zero, as in TFLite's pools.
struct value *finish_average(struct builder *b, const struct call *call, struct value *sums,
                             struct value *counts);
// What an operand of one element stands for. Refuses one that isn't constant.
double constant_operand(struct builder *b, const struct call *call, size_t index,
                        double if_omitted);
// Every value of a byte type, in the order of its bits.
struct value *every_byte(struct builder *b, enum dtype dtype);
// The result for the operand x, given the steps for each of every_byte.
struct value *tabulated(struct builder *b, const struct call *call, struct value *x,
                        struct value *steps);
// The entry of a vector at each of `positions`.
struct value *look_up(struct builder *b, struct value *table, struct value *positions);

// Methods, which give the operator's result or refuse.
struct value *compact_convolution(struct builder *b, const struct call *call);
struct value *compact_dense(struct builder *b, const struct call *call);
struct value *fixed_product(struct builder *b, const struct call *call);
struct value *fixed_addition(struct builder *b, const struct call *call);
struct value *fixed_multiplication(struct builder *b, const struct call *call);
struct value *fixed_division(struct builder *b, const struct call *call);
struct value *fixed_average_pool(struct builder *b, const struct call *call);
struct value *fixed_global_average(struct builder *b, const struct call *call);
struct value *fixed_reduction(struct builder *b, const struct call *call);
struct value *fixed_clip(struct builder *b, const struct call *call);
struct value *fixed_abs(struct builder *b, const struct call *call);
struct value *fixed_leaky_relu(struct builder *b, const struct call *call);
struct value *fixed_prelu(struct builder *b, const struct call *call);
struct value *fixed_hard_swish(struct builder *b, const struct call *call);
struct value *fixed_table(struct builder *b, const struct call *call);
struct value *fixed_selection(struct builder *b, const struct call *call);
struct value *fixed_pad(struct builder *b, const struct call *call);
struct value *fixed_bilinear(struct builder *b, const struct call *call);
struct value *fixed_squared_difference(struct builder *b, const struct call *call);
struct value *fixed_rsqrt(struct builder *b, const struct call *call);
struct value *fixed_l2_normalization(struct builder *b, const struct call *call);
struct value *fixed_softmax(struct builder *b, const struct call *call);

#endif
