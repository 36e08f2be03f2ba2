/* What generated code needs to add up products of narrow integers, exactly, in lanes of 32 bits. */
#include "server/compiler/runtime/integers.h"

/* == kiln_load_pairs == */
/* Two bytes to a lane, each extended to a half of it. */
static inline kiln_integers kiln_load_pairs(const int8_t *from) {
    typedef int16_t halves __attribute__((vector_size(sizeof(kiln_vector))));
    typedef int8_t narrow __attribute__((vector_size(sizeof(kiln_vector) / 2)));
    narrow bytes;
    halves a;
    memcpy(&bytes, from, sizeof bytes);
#if KILN_X86_LEVEL >= 3 && !defined(__clang__)
    __asm__("vpmovsxbw %1, %0" : "=v"(a) : "vm"(bytes));
#elif KILN_X86_LEVEL == 1 && !defined(__clang__)
    __asm__("movq %1, %0\n\tpunpcklbw %0, %0\n\tpsraw $8, %0" : "=x"(a) : "xm"(bytes));
#else
    a = __builtin_convertvector(bytes, halves);
#endif
    return (kiln_integers)a;
}

/* == kiln_dot_2 == */
/* Adds the products of the two signed halves of each lane to its total. */
static inline kiln_integers kiln_dot_2(kiln_integers total, kiln_integers a, kiln_integers b) {
#if KILN_X86_LEVEL == 4 && defined(__AVX512VNNI__)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#elif KILN_X86_LEVEL == 3 && defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
#elif KILN_X86_LEVEL >= 3
    /* Apart, the compiler would do all of a tile's multiplications first, and spill them. */
    kiln_integers sums;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(total), "=v"(sums) : "v"(a), "v"(b));
    return total;
#elif KILN_X86_LEVEL == 1
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
    return total + a;
#elif KILN_LANES == 4 && defined(__aarch64__)
    kiln_integers low, high;
    __asm__("smull %1.4s, %3.4h, %4.4h\n\tsmull2 %2.4s, %3.8h, %4.8h\n\t"
            "addp %1.4s, %1.4s, %2.4s\n\tadd %0.4s, %0.4s, %1.4s"
            : "+w"(total), "=&w"(low), "=&w"(high)
            : "w"(a), "w"(b));
    return total;
#else
    return total + kiln_wrap_signed(a, 16) * kiln_wrap_signed(b, 16) +
           (kiln_integers)((kiln_mask)a >> 16) * (kiln_integers)((kiln_mask)b >> 16);
#endif
}

/* == kiln_dot_1 == */
/* total + a * b, for factors that fit in an int16. */
static inline kiln_integers kiln_dot_1(kiln_integers total, kiln_integers a, kiln_integers b) {
#if KILN_X86_LEVEL > 0
    return kiln_dot_2(total, a, b & 0xffff);
#else
    return total + a * b;
#endif
}

/* == kiln_dot_4 == */
/* Adds the products of each lane's four bytes to its total: a's are unsigned, and b's signed.
 * pmaddubsw would saturate, so without VNNI the even and the odd bytes are widened in turn. */
static inline kiln_integers kiln_dot_4(kiln_integers total, kiln_integers a, kiln_integers b) {
#if KILN_X86_LEVEL == 4 && defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#elif KILN_X86_LEVEL == 3 && defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
#else
    typedef int16_t pairs __attribute__((vector_size(sizeof(kiln_vector))));
    typedef uint16_t unsigned_pairs __attribute__((vector_size(sizeof(kiln_vector))));
    total = kiln_dot_2(total, (kiln_integers)((unsigned_pairs)a & 0xff),
                       (kiln_integers)((pairs)((unsigned_pairs)b << 8) >> 8));
    return kiln_dot_2(total, (kiln_integers)((unsigned_pairs)a >> 8),
                      (kiln_integers)((pairs)b >> 8));
#endif
}

/* == end == */
