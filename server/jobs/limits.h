// How much work the daemon takes on. Each limit is a setting, whose name its refusal gives.
#ifndef KILN_JOBS_LIMITS_H
#define KILN_JOBS_LIMITS_H

#include "server/compiler/compiler.h"

struct job_limits {
    uint64_t queue;
    uint64_t model_size, upload_memory, compile_memory; // in bytes
    uint64_t compile_time;                              // in seconds
    struct compiler_limits compiler;
};

#endif
