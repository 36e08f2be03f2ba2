// Reads --seconds and --runs.
#include "client/cli/timing.h"

enum { MIN_RUNS = 5, MAX_RUNS = 1000000, DEFAULT_MILLISECONDS = 1000 };

const struct flag timing_flags[] = {
    {.name = "seconds",
     .value = "SECONDS",
     .help = "how long to measure; default 1, and at least five runs"},
    {.name = "runs", .value = "N", .help = "measure exactly this many runs instead"},
    {0},
};

bool timing_read(struct timing *timing, const struct arguments *arguments,
                 struct kiln_error *error) {
    *timing = (struct timing){MIN_RUNS, MAX_RUNS, DEFAULT_MILLISECONDS};
    if (!arguments_duration(arguments, "seconds", &timing->milliseconds, error) ||
        !arguments_count(arguments, "runs", 1, MAX_RUNS, &timing->min_runs, error))
        return false;
    if (arguments_value(arguments, "runs"))
        timing->max_runs = timing->min_runs;
    return true;
}
