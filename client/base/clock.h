// The monotonic clock.
#ifndef KILN_CLIENT_BASE_CLOCK_H
#define KILN_CLIENT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_milliseconds(void) {
    return clock_nanoseconds() / 1000000;
}

#endif
