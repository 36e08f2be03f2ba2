// The flags that say how long `kiln bench` and `kiln profile` measure.
#ifndef KILN_CLIENT_CLI_TIMING_H
#define KILN_CLIENT_CLI_TIMING_H

#include "client/cli/command.h"

extern const struct flag timing_flags[];

// Run `min_runs` times, and then on until `milliseconds` have passed or `max_runs` are done.
struct timing {
    size_t min_runs, max_runs;
    uint64_t milliseconds;
};

bool timing_read(struct timing *timing, const struct arguments *arguments,
                 struct kiln_error *error);

#endif
