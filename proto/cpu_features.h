// What both ends know of CPUs: the x86-64 features that targets need and descriptors name, with
// where CPUID reports each, and which targets are microcontrollers.
#ifndef KILN_PROTO_CPU_FEATURES_H
#define KILN_PROTO_CPU_FEATURES_H

#include <stdbool.h>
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

// Whether a target's name is that of a microcontroller, which implies C source.
bool is_bare_metal_target(const char *name);

#endif
