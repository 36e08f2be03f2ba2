// The integers that stand for a quantized operator's scales, derived as TFLite derives them.
//
// kiln's fixed-point kernels and CMSIS-NN get the same ones. Where an operator has none, these
// functions refuse, with the reason.
#ifndef KILN_COMPILER_FIXED_POINT_PARAMETERS_H
#define KILN_COMPILER_FIXED_POINT_PARAMETERS_H

#include "server/compiler/operators/definition.h"

// It stands for value * 2^(shift - 31), where the value's magnitude is 0 or at least 2^30.
struct multiplier {
    int32_t value, shift;
};

// For numbers of a magnitude up to `largest`. TFLite's rounding shifts them left first, so it can't
// take a multiplier with which they might wrap around.
struct multiplier to_multiplier(const struct call *call, double real, double largest);
// The greatest difference between two elements of an integer operand.
double operand_span(const struct call *call, size_t index);

// A tensor with one scale. TFLite does some of its arithmetic on scales in float, and that shows.
struct affine {
    float scale;
    int32_t zero_point;
};

// These two take integers of up to 16 bits. TFLite also rescales to int32.
struct affine operand_affine(const struct call *call, size_t index);
struct affine result_affine(const struct call *call);
// An operand's scale over the result's, divided in double.
struct multiplier exact_ratio(const struct call *call, size_t index, double largest);
// The first `count` operands and the result must be quantized to 8 bits.
void require_bytes(const struct call *call, size_t count);
// The stored numbers for the reals from `low` to `high`, that the folded activation lets through.
struct range clipped_range(const struct call *call, double low, double high);
struct range result_range(const struct call *call);

// How the sums of a convolution or a matrix product become its result.
struct weighting {
    size_t channels, scale_count; // there is one scale, or one for each channel
    int32_t *bias, *multipliers, *shifts;
};

struct weighting read_weighting(const struct call *call);
// Whether every zero point of an operand is this one.
bool has_zero_point(const struct call *call, size_t index, int64_t zero_point);

// Terms are shifted left by this, and brought to a common scale, before they are added.
enum { ADDITION_SHIFT = 20 };

struct addition {
    struct multiplier terms[2], sum;
};

struct addition read_addition(const struct call *call);
struct multiplier read_multiplication(const struct call *call);

// Whether an average can be taken of the stored numbers as they are.
bool keeps_quantization(const struct call *call);

// It turns a difference from the row's maximum into a number with 26 bits of fraction.
struct softmax_scaling {
    struct multiplier multiplier;
    int32_t least_difference; // below which an element counts as 0
};

// Whether the result counts in 256ths from its type's least value, as TFLite's kernel requires.
bool has_softmax_quantization(const struct call *call);
struct softmax_scaling read_softmax_scaling(const struct call *call);

#endif
