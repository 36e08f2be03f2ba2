/* What generated code needs for scalars, beyond C's operators: see ir/operation.h for the meanings.
 *
 * The files in this folder are C99, and are copied into artifacts a section at a time. A section
 * runs from one marker to the next, and is copied if the code mentions the name in its marker. */
#ifndef KILN_RUNTIME_SCALAR_H
#define KILN_RUNTIME_SCALAR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* == kiln_load_word == */
static inline int32_t kiln_load_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

/* == kiln_floor_divide == */
static inline ptrdiff_t kiln_floor_divide(ptrdiff_t a, ptrdiff_t b) {
    return b > 0 ? a / b - (a % b < 0) : 0;
}

/* == kiln_floor_modulo == */
static inline ptrdiff_t kiln_floor_modulo(ptrdiff_t a, ptrdiff_t b) {
    return b > 0 ? a % b + (a % b < 0 ? b : 0) : 0;
}

/* == kiln_min == */
static inline ptrdiff_t kiln_min(ptrdiff_t a, ptrdiff_t b) {
    return a < b ? a : b;
}

/* == kiln_max == */
static inline ptrdiff_t kiln_max(ptrdiff_t a, ptrdiff_t b) {
    return a > b ? a : b;
}

/* == kiln_is_outside == */
static inline int kiln_is_outside(int64_t index, ptrdiff_t size) {
    return index < 0 || index >= size;
}

/* == kiln_data_index == */
/* Hides where an index comes from. If gcc 12.2 sees that it is the 0 or 1 of a comparison, its
 * vectorizer indexes by the comparison's mask instead, and reads the wrong element. */
static inline ptrdiff_t kiln_data_index(int64_t index) {
    ptrdiff_t at = (ptrdiff_t)index;
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("" : "+r"(at));
#endif
    return at;
}

/* == kiln_minimum_float == */
static inline float kiln_minimum_float(float a, float b) {
    return a < b || a != a ? a : b;
}

/* == kiln_maximum_float == */
static inline float kiln_maximum_float(float a, float b) {
    return a > b || a != a ? a : b;
}

/* == kiln_minimum_double == */
static inline double kiln_minimum_double(double a, double b) {
    return a < b || a != a ? a : b;
}

/* == kiln_maximum_double == */
static inline double kiln_maximum_double(double a, double b) {
    return a > b || a != a ? a : b;
}

/* == kiln_minimum_signed == */
static inline int64_t kiln_minimum_signed(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* == kiln_maximum_signed == */
static inline int64_t kiln_maximum_signed(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* == kiln_equal_signed == */
/* As functions, comparisons draw no warning when a type or a literal decides them. */
static inline int kiln_equal_signed(int64_t a, int64_t b) {
    return a == b;
}

/* == kiln_less_signed == */
static inline int kiln_less_signed(int64_t a, int64_t b) {
    return a < b;
}

/* == kiln_less_equal_signed == */
static inline int kiln_less_equal_signed(int64_t a, int64_t b) {
    return a <= b;
}

/* == kiln_minimum_unsigned == */
static inline uint64_t kiln_minimum_unsigned(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* == kiln_maximum_unsigned == */
static inline uint64_t kiln_maximum_unsigned(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* == kiln_equal_unsigned == */
static inline int kiln_equal_unsigned(uint64_t a, uint64_t b) {
    return a == b;
}

/* == kiln_less_unsigned == */
static inline int kiln_less_unsigned(uint64_t a, uint64_t b) {
    return a < b;
}

/* == kiln_less_equal_unsigned == */
static inline int kiln_less_equal_unsigned(uint64_t a, uint64_t b) {
    return a <= b;
}

/* == kiln_divide_signed == */
static inline int64_t kiln_divide_signed(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

/* == kiln_remainder_signed == */
static inline int64_t kiln_remainder_signed(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

/* == kiln_abs_signed == */
static inline int64_t kiln_abs_signed(int64_t a) {
    return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
}

/* == kiln_pow_signed == */
static inline int64_t kiln_pow_signed(int64_t base, int64_t exponent) {
    uint64_t result = 1, square = (uint64_t)base;
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    for (uint64_t rest = (uint64_t)exponent; rest > 0; rest >>= 1, square *= square)
        result *= rest & 1 ? square : 1;
    return (int64_t)result;
}

/* == kiln_divide_unsigned == */
static inline uint64_t kiln_divide_unsigned(uint64_t a, uint64_t b) {
    return b == 0 ? 0 : a / b;
}

/* == kiln_remainder_unsigned == */
static inline uint64_t kiln_remainder_unsigned(uint64_t a, uint64_t b) {
    return b == 0 ? 0 : a % b;
}

/* == kiln_shift_left_unsigned == */
static inline uint64_t kiln_shift_left_unsigned(uint64_t a, uint64_t b) {
    return b < 64 ? a << b : 0;
}

/* == kiln_shift_right_unsigned == */
static inline uint64_t kiln_shift_right_unsigned(uint64_t a, uint64_t b) {
    return b < 64 ? a >> b : 0;
}

/* == kiln_truncate == */
static inline int64_t kiln_truncate(double a) {
    return a >= 0x1p63 ? INT64_MAX : a >= -0x1p63 ? (int64_t)a : a < 0 ? INT64_MIN : 0;
}

/* == kiln_truncate_unsigned == */
static inline uint64_t kiln_truncate_unsigned(double a) {
    return a >= 0x1p64 ? UINT64_MAX : a >= 0x1p63 ? (uint64_t)a : (uint64_t)kiln_truncate(a);
}

/* == kiln_bits_of_float == */
static inline uint32_t kiln_bits_of_float(float a) {
    uint32_t bits;
    memcpy(&bits, &a, sizeof bits);
    return bits;
}

/* == kiln_float_of_bits == */
static inline float kiln_float_of_bits(uint32_t bits) {
    float a;
    memcpy(&a, &bits, sizeof a);
    return a;
}

/* == kiln_bits_of_double == */
static inline uint64_t kiln_bits_of_double(double a) {
    uint64_t bits;
    memcpy(&bits, &a, sizeof bits);
    return bits;
}

/* == kiln_double_of_bits == */
static inline double kiln_double_of_bits(uint64_t bits) {
    double a;
    memcpy(&a, &bits, sizeof a);
    return a;
}

/* == kiln_float_of_bfloat16 == */
static inline float kiln_float_of_bfloat16(uint16_t a) {
    return kiln_float_of_bits((uint32_t)a << 16);
}

/* == kiln_bfloat16_of_float == */
/* Adding just under a half, and the last bit that stays, rounds halves to even. */
static inline uint16_t kiln_bfloat16_of_float(float a) {
    uint32_t bits = kiln_bits_of_float(a), high = bits >> 16;
    return (uint16_t)(a != a ? high | 0x40 : (bits + 0x7fff + (high & 1)) >> 16);
}

/* == kiln_float_of_float16 == */
/* The exponents' biases differ by 112. A NaN keeps its payload and becomes quiet, as on x86. */
static inline float kiln_float_of_float16(uint16_t a) {
    uint32_t code = a & 0x7fffU, bits = (code << 13) + ((uint32_t)112 << 23);
    if (code >= 0x7c00)
        bits |= code > 0x7c00 ? 0x7fc00000 : 0x7f800000;
    if (code < 0x400)
        bits = kiln_bits_of_float((float)code * 0x1p-24f);
    return kiln_float_of_bits(bits | (uint32_t)(a & 0x8000) << 16);
}

/* == kiln_float16_of_float == */
static inline uint16_t kiln_float16_of_float(float a) {
    uint32_t bits = kiln_bits_of_float(a), size = bits & 0x7fffffff;
    uint32_t code = (size - ((uint32_t)112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    /* The last bit of 0.5 is worth the least subnormal, so adding it does the rounding. */
    if (size < (uint32_t)113 << 23)
        code = kiln_bits_of_float(kiln_float_of_bits(size) + 0.5f) - 0x3f000000;
    if (code > 0x7c00)
        code = a != a ? 0x7e00 | (size >> 13 & 0x3ff) : 0x7c00;
    return (uint16_t)(code | (bits >> 16 & 0x8000));
}

/* == kiln_exp_float == */
/* Within a relative 2e-7. Calling expf would tie a program to glibc 2.27 or later. */
static inline float kiln_exp_float(float a) {
    if (!(a >= -104.0f && a <= 89.0f))
        return a < 0 ? 0 : a * INFINITY;
    /* a = n ln 2 + r, and the polynomial is 2 exp(r). */
    int32_t n = (int32_t)(a * 1.44269504f + (a < 0 ? -0.5f : 0.5f));
    float r = (a - (float)n * 0.693359375f) + (float)n * 2.12194440e-4f;
    float p = r * 0.00276291417f + 0.0167374611f;
    p = ((((p * r + 0.083336778f) * r + 0.333330423f) * r + 0.999999881f) * r + 2.0f) * r + 2.0f;
    /* 2^(n - 1) goes in as two factors, since it may be too small for a float. */
    return p * kiln_float_of_bits((uint32_t)(n / 2 + 126) << 23) *
           kiln_float_of_bits((uint32_t)(n - n / 2 + 127) << 23);
}

/* == end == */
#endif
