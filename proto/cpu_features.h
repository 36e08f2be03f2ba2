// The x86-64 features that targets need and descriptors name, and where CPUID reports each.
#ifndef KILN_PROTO_CPU_FEATURES_H
#define KILN_PROTO_CPU_FEATURES_H

#include <stddef.h>
#include <stdint.h>

enum cpuid_register { CPUID_EAX, CPUID_EBX, CPUID_ECX, CPUID_EDX };

struct cpu_feature {
    const char *name;
    int level; // the first x86-64 level that includes it, or 0 for none
    uint32_t leaf, subleaf;
    enum cpuid_register reg;
    int bit;
    uint32_t saved_state; // the bits of XCR0 that the operating system must have enabled
};

extern const struct cpu_feature cpu_features[];
extern const size_t cpu_feature_count;

// Returns NULL for an unknown name.
const struct cpu_feature *cpu_feature_find(const char *name, size_t length);

#endif
