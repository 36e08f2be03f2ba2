/* What generated code needs for vectors of KILN_LANES integers.
 *
 * Whatever its type, an element has a lane of 32 bits, extended with its sign if it has one. So any
 * vector has as many lanes as one of floats, loads widen and stores narrow. Floats of 16 bits are
 * held as their bits. Where gcc makes poor code of a conversion, it is spelled in assembly. */
#include "server/compiler/runtime/scalar.h"
#include "server/compiler/runtime/vector.h"

/* == kiln_integers == */
/* Unsigned, so that arithmetic wraps. kiln_mask is the same lanes with a sign. */
typedef uint32_t kiln_integers __attribute__((vector_size(sizeof(kiln_vector))));
#if KILN_LANES == 16 && defined(__AVX512BW__) && defined(__AVX512VL__)
#define KILN_X86_LEVEL 4
#elif KILN_LANES == 8 && defined(__AVX2__)
#define KILN_X86_LEVEL 3
#elif KILN_LANES == 4 && defined(__SSE2__)
#define KILN_X86_LEVEL 1
#else
#define KILN_X86_LEVEL 0
#endif

/* == kiln_splat_integers == */
static inline kiln_integers kiln_splat_integers(uint32_t a) {
    return (kiln_integers){0} + a;
}

/* == kiln_wrap_signed == */
static inline kiln_integers kiln_wrap_signed(kiln_integers a, int bits) {
    return (kiln_integers)((kiln_mask)(a << (32 - bits)) >> (32 - bits));
}

/* == kiln_wrap_unsigned == */
static inline kiln_integers kiln_wrap_unsigned(kiln_integers a, int bits) {
    return a & ((1U << bits) - 1);
}

/* == kiln_bytes == */
/* A byte for each lane, and then zeros. */
typedef char kiln_bytes __attribute__((vector_size(16)));

/* == kiln_load_bytes == */
static inline kiln_bytes kiln_load_bytes(const void *from, ptrdiff_t count) {
    typedef uint64_t halves __attribute__((vector_size(16)));
#if KILN_X86_LEVEL == 4
    if (count < KILN_LANES)
        return __builtin_ia32_loaddquqi128_mask(from, (kiln_bytes){0}, kiln_first_lanes(count));
#endif
    kiln_bytes all = {0};
    uint64_t low = 0;
    void *to = KILN_LANES > 8 ? (void *)&all : (void *)&low;
    if (count >= KILN_LANES)
        memcpy(to, from, KILN_LANES);
    else if (count > 0)
        memcpy(to, from, (size_t)count);
    return KILN_LANES > 8 ? all : (kiln_bytes)(halves){low, 0};
}

/* == kiln_load_uint8 == */
static inline kiln_integers kiln_load_uint8(const uint8_t *from, ptrdiff_t count) {
    kiln_bytes bytes = kiln_load_bytes(from, count);
    kiln_integers a = {0};
#if KILN_X86_LEVEL >= 3
    __asm__("vpmovzxbd %1, %0" : "=v"(a) : "v"(bytes));
#elif KILN_X86_LEVEL == 1
    __asm__("punpcklbw %1, %0\n\tpunpcklwd %1, %0" : "+&x"(bytes) : "x"(a));
    a = (kiln_integers)bytes;
#elif KILN_LANES == 4 && defined(__aarch64__)
    __asm__("uxtl %0.8h, %1.8b\n\tuxtl %0.4s, %0.4h" : "=w"(a) : "w"(bytes));
#else
    for (int lane = 0; lane < KILN_LANES; lane++)
        a[lane] = (uint8_t)bytes[lane];
#endif
    return a;
}

/* == kiln_load_int8 == */
static inline kiln_integers kiln_load_int8(const int8_t *from, ptrdiff_t count) {
#if KILN_X86_LEVEL >= 3
    kiln_integers a;
    __asm__("vpmovsxbd %1, %0" : "=v"(a) : "v"(kiln_load_bytes(from, count)));
    return a;
#else
    return kiln_wrap_signed(kiln_load_uint8((const uint8_t *)from, count), 8);
#endif
}

/* == kiln_shorts == */
typedef uint16_t kiln_shorts __attribute__((vector_size(sizeof(kiln_vector) / 2)));

/* == kiln_load_uint16 == */
static inline kiln_integers kiln_load_uint16(const uint16_t *from, ptrdiff_t count) {
    kiln_shorts shorts = {0};
    if (count >= KILN_LANES)
        memcpy(&shorts, from, sizeof shorts);
    else if (count > 0)
        memcpy(&shorts, from, (size_t)count * sizeof *from);
#if KILN_X86_LEVEL >= 3
    kiln_integers a;
    __asm__("vpmovzxwd %1, %0" : "=v"(a) : "v"(shorts));
    return a;
#else
    return __builtin_convertvector(shorts, kiln_integers);
#endif
}

/* == kiln_load_int16 == */
static inline kiln_integers kiln_load_int16(const int16_t *from, ptrdiff_t count) {
    return kiln_wrap_signed(kiln_load_uint16((const uint16_t *)from, count), 16);
}

/* == kiln_load_32 == */
static inline kiln_integers kiln_load_32(const void *from, ptrdiff_t count) {
    return (kiln_integers)kiln_load_part(from, count);
}

/* == kiln_load_bool == */
static inline kiln_mask kiln_load_bool(const uint8_t *from, ptrdiff_t count) {
    return kiln_load_uint8(from, count) != 0;
}

/* == kiln_store_8 == */
static inline void kiln_store_8(void *to, kiln_integers a, ptrdiff_t count) {
#if KILN_X86_LEVEL == 4
    kiln_bytes bytes;
    __asm__("vpmovdb %1, %0" : "=v"(bytes) : "v"(a));
    if (count < KILN_LANES) {
        __builtin_ia32_storedquqi128_mask(to, bytes, kiln_first_lanes(count));
        return;
    }
#elif KILN_X86_LEVEL == 3
    typedef uint64_t quarters __attribute__((vector_size(32)));
    __asm__("vpshufb %2, %1, %0" : "=x"(a) : "x"(a), "x"(kiln_splat_integers(0x0c080400)));
    __asm__("vpermd %1, %2, %0" : "=x"(a) : "x"(a), "x"((kiln_integers){0, 4}));
    uint64_t bytes = ((quarters)a)[0];
#elif KILN_X86_LEVEL == 1
    a &= 0xff;
    __asm__("packssdw %0, %0\n\tpackuswb %0, %0" : "+x"(a));
    uint32_t bytes = a[0];
#elif KILN_LANES == 4 && defined(__aarch64__)
    __asm__("xtn %0.4h, %0.4s\n\txtn %0.8b, %0.8h" : "+w"(a));
    uint32_t bytes = a[0];
#else
    typedef uint8_t narrow __attribute__((vector_size(KILN_LANES)));
    narrow bytes = __builtin_convertvector(__builtin_convertvector(a, kiln_shorts), narrow);
#endif
    if (count >= KILN_LANES)
        memcpy(to, &bytes, sizeof bytes);
    else if (count > 0)
        memcpy(to, &bytes, (size_t)count);
}

/* == kiln_store_16 == */
static inline void kiln_store_16(void *to, kiln_integers a, ptrdiff_t count) {
    kiln_shorts shorts = __builtin_convertvector(a, kiln_shorts);
    if (count >= KILN_LANES)
        memcpy(to, &shorts, sizeof shorts);
    else if (count > 0)
        memcpy(to, &shorts, (size_t)count * sizeof(uint16_t));
}

/* == kiln_store_32 == */
static inline void kiln_store_32(void *to, kiln_integers a, ptrdiff_t count) {
    kiln_store_part(to, (kiln_vector)a, count);
}

/* == kiln_store_bool == */
static inline void kiln_store_bool(uint8_t *to, kiln_mask a, ptrdiff_t count) {
    kiln_store_8(to, (kiln_integers)a & 1, count);
}

/* == kiln_select_integers == */
static inline kiln_integers kiln_select_integers(kiln_mask which, kiln_integers a,
                                                 kiln_integers b) {
    return ((kiln_integers)which & a) | (~(kiln_integers)which & b);
}

/* == kiln_equal_integers == */
static inline kiln_mask kiln_equal_integers(kiln_integers a, kiln_integers b) {
    return a == b;
}

/* == kiln_less_integers == */
/* Like those below, this reads a lane with its sign, which suits every type but uint32. */
static inline kiln_mask kiln_less_integers(kiln_integers a, kiln_integers b) {
    return (kiln_mask)a < (kiln_mask)b;
}

/* == kiln_less_equal_integers == */
static inline kiln_mask kiln_less_equal_integers(kiln_integers a, kiln_integers b) {
    return (kiln_mask)a <= (kiln_mask)b;
}

/* == kiln_minimum_integers == */
static inline kiln_integers kiln_minimum_integers(kiln_integers a, kiln_integers b) {
#if KILN_X86_LEVEL >= 3
    __asm__("vpminsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return kiln_select_integers(kiln_less_integers(a, b), a, b);
#endif
}

/* == kiln_maximum_integers == */
static inline kiln_integers kiln_maximum_integers(kiln_integers a, kiln_integers b) {
#if KILN_X86_LEVEL >= 3
    __asm__("vpmaxsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#else
    return kiln_select_integers(kiln_less_integers(a, b), b, a);
#endif
}

/* == kiln_abs_integers == */
static inline kiln_integers kiln_abs_integers(kiln_integers a) {
    return kiln_maximum_integers(a, -a);
}

/* == kiln_less_uint32 == */
static inline kiln_mask kiln_less_uint32(kiln_integers a, kiln_integers b) {
    return a < b;
}

/* == kiln_less_equal_uint32 == */
static inline kiln_mask kiln_less_equal_uint32(kiln_integers a, kiln_integers b) {
    return a <= b;
}

/* == kiln_minimum_uint32 == */
static inline kiln_integers kiln_minimum_uint32(kiln_integers a, kiln_integers b) {
    return kiln_select_integers(a < b, a, b);
}

/* == kiln_maximum_uint32 == */
static inline kiln_integers kiln_maximum_uint32(kiln_integers a, kiln_integers b) {
    return kiln_select_integers(a < b, b, a);
}

/* == kiln_shift_left_integers == */
static inline kiln_integers kiln_shift_left_integers(kiln_integers a, kiln_integers b) {
    return (a << (b & 31)) & (kiln_integers)(b < 32);
}

/* == kiln_shift_right_integers == */
static inline kiln_integers kiln_shift_right_integers(kiln_integers a, kiln_integers b) {
    return (a >> (b & 31)) & (kiln_integers)(b < 32);
}

/* == kiln_truncate_vector == */
/* The low 32 bits of kiln_truncate. Taking whole multiples of 2^32 off a float is exact. */
static inline kiln_integers kiln_truncate_vector(kiln_vector a) {
    kiln_vector wrapped = a - kiln_rint_vector(a * 0x1p-32f) * 0x1p32f;
    kiln_mask fits = kiln_abs_vector(wrapped) < 0x1p31f;
    kiln_mask low = __builtin_convertvector((kiln_vector)((kiln_mask)wrapped & fits), kiln_mask);
    return (kiln_integers)(low | ((kiln_abs_vector(wrapped) == 0x1p31f) & INT32_MIN) |
                           (a >= 0x1p63f));
}

/* == kiln_float_of_bfloat16_vector == */
static inline kiln_vector kiln_float_of_bfloat16_vector(kiln_integers a) {
    return (kiln_vector)(a << 16);
}

/* == kiln_bfloat16_of_float_vector == */
static inline kiln_integers kiln_bfloat16_of_float_vector(kiln_vector a) {
    kiln_integers bits = (kiln_integers)a, high = bits >> 16;
    kiln_mask is_nan = (kiln_mask)kiln_abs_vector(a) > 0x7f800000;
    return kiln_select_integers(is_nan, high | 0x40, (bits + 0x7fff + (high & 1)) >> 16);
}

/* == kiln_float_of_float16_vector == */
/* As kiln_float_of_float16 does it, where there is no instruction. */
static inline kiln_vector kiln_float_of_float16_vector(kiln_integers a) {
#if KILN_X86_LEVEL == 4 || (KILN_X86_LEVEL == 3 && defined(__F16C__))
    kiln_vector wide;
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(__builtin_convertvector(a, kiln_shorts)));
    return wide;
#elif KILN_LANES == 4 && defined(__aarch64__)
    kiln_vector wide;
    __asm__("xtn %0.4h, %1.4s\n\tfcvtl %0.4s, %0.4h" : "=w"(wide) : "w"(a));
    return wide;
#else
    kiln_mask code = (kiln_mask)a & 0x7fff;
    kiln_mask normal = ((code << 13) + (112 << 23)) | ((code >= 0x7c00) & 0x7f800000) |
                       ((code > 0x7c00) & 0x400000);
    kiln_vector subnormal = __builtin_convertvector(code, kiln_vector) * 0x1p-24f;
    return kiln_with_sign(kiln_select_vector(code < 0x400, subnormal, (kiln_vector)normal),
                          (kiln_vector)(a << 16));
#endif
}

/* == kiln_float16_of_float_vector == */
/* As kiln_float16_of_float does it, where there is no instruction. */
static inline kiln_integers kiln_float16_of_float_vector(kiln_vector a) {
#if KILN_X86_LEVEL == 4 || (KILN_X86_LEVEL == 3 && defined(__F16C__))
    kiln_shorts shorts;
    kiln_integers codes;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(shorts) : "v"(a));
    __asm__("vpmovzxwd %1, %0" : "=v"(codes) : "v"(shorts));
    return codes;
#elif KILN_LANES == 4 && defined(__aarch64__)
    kiln_integers codes;
    __asm__("fcvtn %0.4h, %1.4s\n\tuxtl %0.4s, %0.4h" : "=w"(codes) : "w"(a));
    return codes;
#else
    kiln_integers size = (kiln_integers)kiln_abs_vector(a);
    kiln_integers normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    kiln_integers subnormal = (kiln_integers)((kiln_vector)size + 0.5f) - 0x3f000000;
    kiln_integers code = kiln_select_integers((kiln_mask)size < 113 << 23, subnormal, normal);
    code = kiln_select_integers((kiln_mask)size > 0x7f800000, 0x7e00 | (size >> 13 & 0x3ff),
                                kiln_minimum_integers(code, kiln_splat_integers(0x7c00)));
    return code | ((kiln_integers)a >> 16 & 0x8000);
#endif
}

/* == kiln_rescale_twice_integers == */
/* kiln_rescale_twice_signed in each lane. A comparison gives -1 where it holds. */
static inline kiln_integers kiln_rescale_twice_integers(kiln_integers a, kiln_integers multiplier,
                                                        kiln_integers shift) {
    typedef uint64_t wide __attribute__((vector_size(2 * sizeof(kiln_vector))));
    const kiln_integers left = shift & (kiln_integers)((kiln_mask)shift > 0), right = left - shift;
    const wide product = __builtin_convertvector((kiln_mask)(a << left), wide) *
                         __builtin_convertvector((kiln_mask)multiplier, wide);
    const kiln_mask high = __builtin_convertvector((product + (1 << 30)) >> 31, kiln_mask);
    const kiln_mask mask = (kiln_mask)((1 << right) - 1);
    return (kiln_integers)(high >> (kiln_mask)right) -
           (kiln_integers)((high & mask) > (mask >> 1) - (high < 0));
}

/* == end == */
