// What this machine's CPU can run, and the target that `native` means on it.
#ifndef KILN_CLIENT_BASE_HOST_CPU_H
#define KILN_CLIENT_BASE_HOST_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Bit i stands for cpu_features[i].
typedef uint64_t cpu_feature_set;

// The features that both the CPU and the operating system support.
cpu_feature_set host_cpu_features(void);

// An unknown name is in no set.
bool cpu_feature_set_has(cpu_feature_set set, const char *name, size_t length);

// The best x86-64 target for a CPU with these features.
const char *cpu_feature_set_target(cpu_feature_set set);

const char *host_cpu_target(void);

#endif
