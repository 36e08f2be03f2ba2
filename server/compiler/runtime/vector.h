/* What generated code needs for vectors of KILN_LANES floats.
 *
 * These are GCC's vector extensions, which clang has too. <immintrin.h> would add 0.4 s to each run
 * of the C compiler. The polynomials are minimax fits; tests/unit/vector_test.c holds their errors.
 */
#ifndef KILN_RUNTIME_VECTOR_H
#define KILN_RUNTIME_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef KILN_LANES
#define KILN_LANES 4
#endif

/* NOLINTBEGIN(misc-redundant-expression): `a != a` finds NaN. */

/* == kiln_vector == */
typedef float kiln_vector __attribute__((vector_size(4 * KILN_LANES)));
#ifdef __clang__
/* Some of the functions below are called only for other instruction sets. */
#pragma clang diagnostic ignored "-Wunused-function"
#endif

/* == kiln_mask == */
/* Truth values: every bit of a lane set, or none. */
typedef int32_t kiln_mask __attribute__((vector_size(4 * KILN_LANES)));

/* == kiln_splat == */
static inline kiln_vector kiln_splat(float a) {
    return a - (kiln_vector){0};
}

/* == kiln_splat_mask == */
static inline kiln_mask kiln_splat_mask(int32_t truth) {
    return (kiln_mask){0} - truth;
}

/* == kiln_load == */
static inline kiln_vector kiln_load(const void *from) {
    kiln_vector a;
    memcpy(&a, from, sizeof a);
    return a;
}

/* == kiln_store == */
static inline void kiln_store(void *to, kiln_vector a) {
    memcpy(to, &a, sizeof a);
}

/* == kiln_first_lanes == */
/* AVX-512's mask of the first `count` lanes, for a count below 16. */
static inline uint16_t kiln_first_lanes(ptrdiff_t count) {
    return (uint16_t)(count > 0 ? (1U << count) - 1 : 0);
}

/* == kiln_load_part == */
/* A copy of a few bytes into a vector stalls its next use, so masks do it where they exist. */
static inline kiln_vector kiln_load_part(const void *from, ptrdiff_t count) {
    kiln_vector a = {0};
    if (count >= KILN_LANES)
        return kiln_load(from);
#if KILN_LANES == 16 && defined(__AVX512F__)
    a = __builtin_ia32_loadups512_mask(from, a, kiln_first_lanes(count));
#elif KILN_LANES == 8 && defined(__AVX2__)
    a = __builtin_ia32_maskloadps256(from, (kiln_mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
#else
    if (count > 0)
        memcpy(&a, from, (size_t)count * sizeof(float));
#endif
    return a;
}

/* == kiln_store_part == */
static inline void kiln_store_part(void *to, kiln_vector a, ptrdiff_t count) {
    if (count >= KILN_LANES)
        kiln_store(to, a);
    else if (count > 0)
#if KILN_LANES == 16 && defined(__AVX512F__)
        __builtin_ia32_storeups512_mask(to, a, kiln_first_lanes(count));
#else
        memcpy(to, &a, (size_t)count * sizeof(float));
#endif
}

/* == kiln_prefetch == */
/* Into the second-level cache. The address is an integer, since it may lie past the array. */
static inline void kiln_prefetch(const void *array, ptrdiff_t offset) {
    uintptr_t address = (uintptr_t)array + (uintptr_t)offset;
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* == kiln_barrier == */
static inline void kiln_barrier(void) {
    __asm__ volatile("" ::: "memory");
}

/* == kiln_shuffle == */
/* Picks each lane from a and b side by side, which are any vectors of one type. */
#if defined(__clang__) || __GNUC__ >= 12
#define kiln_shuffle(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define kiln_shuffle(a, b, ...) __builtin_shuffle(a, b, (kiln_mask){__VA_ARGS__})
#endif

/* == kiln_select_vector == */
static inline kiln_vector kiln_select_vector(kiln_mask which, kiln_vector a, kiln_vector b) {
    return (kiln_vector)((which & (kiln_mask)a) | (~which & (kiln_mask)b));
}

/* == kiln_lesser == */
/* b if either is NaN, as on x86. */
static inline kiln_vector kiln_lesser(kiln_vector a, kiln_vector b) {
#if KILN_LANES == 16 && defined(__AVX512F__) && defined(__clang__)
    return __builtin_ia32_minps512(a, b, 4);
#elif KILN_LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_minps512_mask(a, b, a, -1, 4);
#elif KILN_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_minps256(a, b);
#elif KILN_LANES == 4 && defined(__SSE__)
    return __builtin_ia32_minps(a, b);
#else
    kiln_mask which = a < b;
    return (kiln_vector)((which & (kiln_mask)a) | (~which & (kiln_mask)b));
#endif
}

/* == kiln_greater == */
/* b if either is NaN, as on x86. */
static inline kiln_vector kiln_greater(kiln_vector a, kiln_vector b) {
#if KILN_LANES == 16 && defined(__AVX512F__) && defined(__clang__)
    return __builtin_ia32_maxps512(a, b, 4);
#elif KILN_LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_maxps512_mask(a, b, a, -1, 4);
#elif KILN_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_maxps256(a, b);
#elif KILN_LANES == 4 && defined(__SSE__)
    return __builtin_ia32_maxps(a, b);
#else
    kiln_mask which = a > b;
    return (kiln_vector)((which & (kiln_mask)a) | (~which & (kiln_mask)b));
#endif
}

/* == kiln_minimum_vector == */
/* A lane with every bit set is NaN. */
static inline kiln_vector kiln_minimum_vector(kiln_vector a, kiln_vector b) {
    return (kiln_vector)((kiln_mask)kiln_lesser(a, b) | (a != a));
}

/* == kiln_maximum_vector == */
static inline kiln_vector kiln_maximum_vector(kiln_vector a, kiln_vector b) {
    return (kiln_vector)((kiln_mask)kiln_greater(a, b) | (a != a));
}

/* == kiln_abs_vector == */
static inline kiln_vector kiln_abs_vector(kiln_vector a) {
    return (kiln_vector)((kiln_mask)a & INT32_MAX);
}

/* == kiln_with_sign == */
static inline kiln_vector kiln_with_sign(kiln_vector magnitude, kiln_vector sign) {
    return (kiln_vector)((kiln_mask)magnitude | ((kiln_mask)sign & INT32_MIN));
}

/* == kiln_rint_vector == */
static inline kiln_vector kiln_rint_vector(kiln_vector a) {
#if KILN_LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_rndscaleps_mask(a, 8, a, -1, 4);
#elif KILN_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_roundps256(a, 8);
#elif KILN_LANES == 4 && defined(__aarch64__)
    __asm__("frintn %0.4s, %0.4s" : "+w"(a));
    return a;
#else
    kiln_vector size = kiln_abs_vector(a);
    return kiln_select_vector(size < 0x1p23f, kiln_with_sign((size + 0x1p23f) - 0x1p23f, a), a);
#endif
}

/* == kiln_floor_vector == */
static inline kiln_vector kiln_floor_vector(kiln_vector a) {
    kiln_vector nearest = kiln_rint_vector(a);
    return kiln_select_vector(a < nearest, nearest - 1.0f, nearest);
}

/* == kiln_ceil_vector == */
static inline kiln_vector kiln_ceil_vector(kiln_vector a) {
    return -kiln_floor_vector(-a);
}

/* == kiln_sqrt_vector == */
static inline kiln_vector kiln_sqrt_vector(kiln_vector a) {
#if KILN_LANES == 16 && defined(__AVX512F__) && defined(__clang__)
    return __builtin_ia32_sqrtps512(a, 4);
#elif KILN_LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_sqrtps512_mask(a, a, -1, 4);
#elif KILN_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_sqrtps256(a);
#elif KILN_LANES == 4 && defined(__SSE__)
    return __builtin_ia32_sqrtps(a);
#elif KILN_LANES == 4 && defined(__aarch64__)
    __asm__("fsqrt %0.4s, %0.4s" : "+w"(a));
    return a;
#else
    for (int lane = 0; lane < KILN_LANES; lane++)
        a[lane] = sqrtf(a[lane]);
    return a;
#endif
}

/* == kiln_exp_vector == */
/* Within a relative 2e-7. A result below 1.7e-38 is 0, so a masked softmax meets no subnormal. */
static inline kiln_vector kiln_exp_vector(kiln_vector a) {
    typedef uint32_t bits __attribute__((vector_size(4 * KILN_LANES)));
    a = kiln_lesser(kiln_splat(89.0f), kiln_greater(kiln_splat(-87.3f), a));
    /* a = n ln 2 + r. The addition rounds, and leaves the exponent of 2^(n - 1) in the low bits. */
    const float shift = 0x1.8p23f + 126;
    kiln_vector shifted = a * 1.44269504f + shift, n = shifted - shift;
    kiln_vector r = (a - n * 0.693359375f) + n * 2.12194440e-4f;
    kiln_vector p = r * 0.00276291417f + 0.0167374611f;
    p = (((p * r + 0.083336778f) * r + 0.333330423f) * r + 0.999999881f) * r + 2.0f;
    return (p * r + 2.0f) * (kiln_vector)((bits)shifted << 23);
}

/* == kiln_log_vector == */
/* Within a relative 3e-7. */
static inline kiln_vector kiln_log_vector(kiln_vector a) {
    /* a = m 2^n, with m within a factor of sqrt(2) from 1. ln m is 2 atanh(s), as its series. */
    const int32_t least_m = 0x3f3504f3;
    kiln_mask is_tiny = a < 0x1p-126f;
    kiln_vector normal = kiln_select_vector(is_tiny, a * 0x1p24f, a);
    kiln_mask bits = (kiln_mask)kiln_abs_vector(normal) - least_m;
    kiln_vector n = __builtin_convertvector((bits >> 23) - (is_tiny & 24), kiln_vector);
    kiln_vector f = (kiln_vector)((bits & 0x7fffff) + least_m) - 1.0f, s = f / (f + 2.0f),
                z = s * s;
    kiln_vector rest = (((z * (2.0f / 9) + 2.0f / 7) * z + 2.0f / 5) * z + 2.0f / 3) * z;
    kiln_vector y = n * 0.693359375f + ((f - s * (f - rest)) - n * 2.12194440e-4f);
    kiln_vector edge =
        kiln_select_vector(a == 0, kiln_splat(-INFINITY), (kiln_vector)((kiln_mask)a | (a < 0)));
    return kiln_select_vector((a > 0) & (a < INFINITY), y, edge);
}

/* == kiln_log1p_vector == */
/* Within a relative 3e-7. The quotient makes up for what the sum has rounded away. */
static inline kiln_vector kiln_log1p_vector(kiln_vector a) {
    kiln_vector sum = a + 1.0f, kept = sum - 1.0f, y = kiln_log_vector(sum);
    y = kiln_select_vector((sum > 0) & (sum < 0x1p24f), y + (a - kept) / sum, y);
    return kiln_select_vector(kept == 0, a, y);
}

/* == kiln_sine == */
/* sin(a + quarters * pi / 2), within a relative 3e-7. Doubles take the multiples of pi / 2 off
 * exactly enough for all but a huge angle, which is left to `exact`. The rest is Taylor's series.
 */
static inline kiln_vector kiln_sine(kiln_vector a, int quarters, float (*exact)(float)) {
    typedef double wide __attribute__((vector_size(8 * KILN_LANES)));
    kiln_vector shifted = a * 0.636619747f + 0x1.8p23f;
    wide n = __builtin_convertvector(shifted - 0x1.8p23f, wide);
    wide rest = (__builtin_convertvector(a, wide) - n * 0x1.921fb544p0) - n * 6.077100506506192e-11;
    kiln_vector r = __builtin_convertvector(rest, kiln_vector), z = r * r;
    kiln_vector sine = ((z * (1 / 362880.0f) - 1 / 5040.0f) * z + 1 / 120.0f) * z - 1 / 6.0f;
    kiln_vector cosine = ((z * (1 / 40320.0f) - 1 / 720.0f) * z + 1 / 24.0f) * z - 0.5f;
    kiln_mask quadrant = ((kiln_mask)shifted & 3) + quarters;
    kiln_vector y =
        kiln_select_vector((quadrant & 1) != 0, cosine * z + 1.0f, (sine * z + 1.0f) * r);
    y = kiln_select_vector((quadrant & 2) != 0, -y, y);
    kiln_mask is_modest = kiln_abs_vector(a) < 0x1p16f;
    int32_t are_all_modest = -1;
    for (int lane = 0; lane < KILN_LANES; lane++)
        are_all_modest &= is_modest[lane];
    for (int lane = 0; !are_all_modest && lane < KILN_LANES; lane++)
        y[lane] = is_modest[lane] ? y[lane] : exact(a[lane]);
    return y;
}

/* == kiln_sin_vector == */
static inline kiln_vector kiln_sin_vector(kiln_vector a) {
    return kiln_sine(a, 0, sinf);
}

/* == kiln_cos_vector == */
static inline kiln_vector kiln_cos_vector(kiln_vector a) {
    return kiln_sine(a, 1, cosf);
}

/* == kiln_tanh_vector == */
/* Within a relative 3e-7. */
static inline kiln_vector kiln_tanh_vector(kiln_vector a) {
    kiln_vector size = kiln_abs_vector(a), z = a * a;
    kiln_vector p = z * -0.00571704237f + 0.0206505843f;
    p = ((p * z - 0.0537434965f) * z + 0.133314908f) * z - 0.333332837f;
    kiln_vector large = 1.0f - 2.0f / (kiln_exp_vector(size + size) + 1.0f);
    return kiln_with_sign(kiln_select_vector(size < 0.625f, p * z * size + size, large), a);
}

/* == kiln_erf_vector == */
/* Within a relative 3e-7. */
static inline kiln_vector kiln_erf_vector(kiln_vector a) {
    kiln_vector size = kiln_lesser(kiln_splat(4.0f), kiln_abs_vector(a)), z = size * size;
    kiln_vector p = (z * 7.88912294e-05f - 0.000802084222f) * z + 0.00518953567f;
    p = (((p * z - 0.0268544443f) * z + 0.112836003f) * z - 0.37612626f) * z + 1.12837911f;
    kiln_vector q = (size * 0.000185574216f - 0.00293960935f) * size + 0.0218053274f;
    q = (((q * size - 0.103037387f) * size - 0.638225675f) * size - 1.12704003f) * size -
        0.00035371611f;
    return kiln_with_sign(kiln_select_vector(size < 1.0f, p * size, 1.0f - kiln_exp_vector(q)), a);
}

/* == end == */
/* NOLINTEND(misc-redundant-expression) */
#endif
