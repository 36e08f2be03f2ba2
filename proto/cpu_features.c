// The table of x86-64 features. The levels are those of the x86-64 psABI.
#include "proto/cpu_features.h"

#include <string.h>

enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };

const struct cpu_feature cpu_features[] = {
    {"sse3", 2, 1, 0, CPUID_ECX, 0, 0},
    {"ssse3", 2, 1, 0, CPUID_ECX, 9, 0},
    {"cx16", 2, 1, 0, CPUID_ECX, 13, 0},
    {"sse4.1", 2, 1, 0, CPUID_ECX, 19, 0},
    {"sse4.2", 2, 1, 0, CPUID_ECX, 20, 0},
    {"popcnt", 2, 1, 0, CPUID_ECX, 23, 0},
    {"lahf", 2, 0x80000001, 0, CPUID_ECX, 0, 0},
    {"fma", 3, 1, 0, CPUID_ECX, 12, YMM_STATE},
    {"movbe", 3, 1, 0, CPUID_ECX, 22, 0},
    {"osxsave", 3, 1, 0, CPUID_ECX, 27, 0},
    {"avx", 3, 1, 0, CPUID_ECX, 28, YMM_STATE},
    {"f16c", 3, 1, 0, CPUID_ECX, 29, YMM_STATE},
    {"bmi1", 3, 7, 0, CPUID_EBX, 3, 0},
    {"avx2", 3, 7, 0, CPUID_EBX, 5, YMM_STATE},
    {"bmi2", 3, 7, 0, CPUID_EBX, 8, 0},
    {"lzcnt", 3, 0x80000001, 0, CPUID_ECX, 5, 0},
    {"avx512f", 4, 7, 0, CPUID_EBX, 16, ZMM_STATE},
    {"avx512dq", 4, 7, 0, CPUID_EBX, 17, ZMM_STATE},
    {"avx512cd", 4, 7, 0, CPUID_EBX, 28, ZMM_STATE},
    {"avx512bw", 4, 7, 0, CPUID_EBX, 30, ZMM_STATE},
    {"avx512vl", 4, 7, 0, CPUID_EBX, 31, ZMM_STATE},
    {"avx512vnni", 0, 7, 0, CPUID_ECX, 11, ZMM_STATE},
    {"avxvnni", 0, 7, 1, CPUID_EAX, 4, YMM_STATE},
};

const size_t cpu_feature_count = sizeof cpu_features / sizeof *cpu_features;

const struct cpu_feature *cpu_feature_find(const char *name, size_t length) {
    for (size_t i = 0; i < cpu_feature_count; i++) {
        const struct cpu_feature *feature = &cpu_features[i];
        if (strlen(feature->name) == length && memcmp(feature->name, name, length) == 0)
            return feature;
    }
    return NULL;
}

bool is_bare_metal_target(const char *name) {
    static const char prefix[] = "cortex-m";
    return strncmp(name, prefix, sizeof prefix - 1) == 0;
}
