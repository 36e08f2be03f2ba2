// Counts how long things took, for the metrics. One thread may use it at a time.
#ifndef KILN_SERVER_BASE_HISTOGRAM_H
#define KILN_SERVER_BASE_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

enum { HISTOGRAM_BUCKETS = 14 };

// In seconds.
static const double histogram_bounds[HISTOGRAM_BUCKETS] = {
    0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000};

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS + 1]; // the last is for what passes all bounds
    double seconds;
};

static inline void histogram_add(struct histogram *histogram, uint64_t nanoseconds) {
    double seconds = (double)nanoseconds / 1e9;
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BUCKETS && seconds > histogram_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->seconds += seconds;
}

#endif
