// Asks CPUID for the features in the shared table.
#include "client/base/host_cpu.h"

#include "proto/cpu_features.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

static uint32_t read_saved_state(void) {
    unsigned eax, ebx, ecx = 0, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
        return 0;
    __asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    return eax;
}

static void read_leaf(const struct cpu_feature *feature, unsigned registers[4]) {
    memset(registers, 0, 4 * sizeof *registers);
    __get_cpuid_count(feature->leaf, feature->subleaf, &registers[CPUID_EAX], &registers[CPUID_EBX],
                      &registers[CPUID_ECX], &registers[CPUID_EDX]);
}

cpu_feature_set host_cpu_features(void) {
    uint32_t state = read_saved_state();
    unsigned registers[4];
    cpu_feature_set set = 0;
    for (size_t i = 0; i < cpu_feature_count; i++) {
        const struct cpu_feature *feature = &cpu_features[i];
        // CPUID traps in a virtual machine, so neighbours in the table share one.
        if (i == 0 || feature->leaf != feature[-1].leaf || feature->subleaf != feature[-1].subleaf)
            read_leaf(feature, registers);
        if ((registers[feature->reg] >> feature->bit & 1) && !(feature->saved_state & ~state))
            set |= (cpu_feature_set)1 << i;
    }
    return set;
}

const char *host_cpu_target(void) {
    return cpu_feature_set_target(host_cpu_features());
}

#else

cpu_feature_set host_cpu_features(void) {
    return 0;
}

const char *host_cpu_target(void) {
    return "aarch64"; // the only other architecture that the loader supports
}

#endif

bool cpu_feature_set_has(cpu_feature_set set, const char *name, size_t length) {
    const struct cpu_feature *feature = cpu_feature_find(name, length);
    return feature && (set >> (feature - cpu_features) & 1);
}

static bool has(cpu_feature_set set, const char *name) {
    return cpu_feature_set_has(set, name, strlen(name));
}

static bool reaches_level(cpu_feature_set set, int level) {
    for (size_t i = 0; i < cpu_feature_count; i++)
        if (cpu_features[i].level != 0 && cpu_features[i].level <= level && !(set >> i & 1))
            return false;
    return true;
}

const char *cpu_feature_set_target(cpu_feature_set set) {
    if (reaches_level(set, 4))
        return has(set, "avx512vnni") ? "x86-64-v4+vnni" : "x86-64-v4";
    if (reaches_level(set, 3))
        return has(set, "avxvnni") ? "x86-64-v3+vnni" : "x86-64-v3";
    return "x86-64";
}
