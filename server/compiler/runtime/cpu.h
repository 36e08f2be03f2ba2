/* How an artifact checks that the CPU has its instructions. */
#include <stddef.h>
#include <stdint.h>

/* == kiln_cpu_has == */
/* Each need is a CPUID leaf, subleaf and register, the bits wanted there, and those of XCR0. */
static inline int kiln_cpu_has(const uint32_t (*needs)[5], size_t count, int *verdict) {
#if defined(__x86_64__) && !defined(KILN_SKIP_CPU_CHECK)
    /* CPUID traps in a virtual machine, so the answer is kept. Threads that race store the same. */
    int known = __atomic_load_n(verdict, __ATOMIC_RELAXED);
    if (known)
        return known > 0;
    known = 1;
    for (size_t i = 0; i < count && known > 0; i++) {
        uint32_t r[4], highest_leaf, saved_state = 0;
        __asm__ volatile("cpuid"
                         : "=a"(highest_leaf), "=b"(r[1]), "=c"(r[2]), "=d"(r[3])
                         : "a"(needs[i][0] & 0x80000000U), "c"(0));
        __asm__ volatile("cpuid"
                         : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3])
                         : "a"(needs[i][0]), "c"(needs[i][1]));
        int has = needs[i][0] <= highest_leaf && (r[needs[i][2]] & needs[i][3]) == needs[i][3];
        /* The first need includes OSXSAVE, without which XGETBV is illegal. */
        if (has && needs[i][4])
            __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(r[3]) : "c"(0));
        known = has && (saved_state & needs[i][4]) == needs[i][4] ? 1 : -1;
    }
    __atomic_store_n(verdict, known, __ATOMIC_RELAXED);
    return known > 0;
#else
    (void)needs, (void)count, (void)verdict;
    return 1;
#endif
}

/* == end == */
