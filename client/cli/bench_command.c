// kiln bench: times an artifact's runs.
#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/base/json.h"
#include "client/cli/seeded_inputs.h"
#include "client/cli/timing.h"

#include <stdlib.h>

enum { WARM_UP_SHARE = 5 };

struct samples {
    double *milliseconds;
    size_t count;
};

static bool measure(struct runner *runner, const struct timing *phase, struct samples *samples,
                    struct kiln_error *error) {
    uint64_t now = clock_nanoseconds(), end = now + phase->milliseconds * 1000000;
    samples->count = 0;
    while (samples->count < phase->min_runs || (samples->count < phase->max_runs && now < end)) {
        uint64_t start = clock_nanoseconds();
        if (!runner_run(runner, error))
            return false;
        now = clock_nanoseconds();
        samples->milliseconds[samples->count++] = (double)(now - start) / 1e6;
    }
    return true;
}

static int compare_times(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

// Interpolates between the two nearest of the sorted samples.
static double quantile(const struct samples *samples, double share) {
    double position = share * (double)(samples->count - 1);
    size_t below = (size_t)position, above = below + 1 < samples->count ? below + 1 : below;
    const double *times = samples->milliseconds;
    return times[below] + (position - (double)below) * (times[above] - times[below]);
}

static void print_input_shapes(struct json *json, const struct runner *runner) {
    json_open(json, "inputs", '{');
    for (size_t i = 0; i < runner->descriptor->input_count; i++) {
        json_open(json, runner->descriptor->inputs[i].name, '[');
        for (size_t axis = 0; axis < runner->views[i].rank; axis++)
            json_count(json, NULL, runner->views[i].shape[axis]);
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void print_json(const struct runner *runner, const struct samples *samples) {
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_real(&json, "median_ms", quantile(samples, 0.5));
    json_real(&json, "min_ms", quantile(samples, 0));
    json_real(&json, "p90_ms", quantile(samples, 0.9));
    json_real(&json, "max_ms", quantile(samples, 1));
    json_count(&json, "runs", samples->count);
    json_count(&json, "threads", runner->threads);
    json_text(&json, "target", kiln_session_target(runner->session));
    print_input_shapes(&json, runner);
    json_close(&json, '}');
}

static void report(const struct runner *runner, struct samples *samples, bool as_json) {
    qsort(samples->milliseconds, samples->count, sizeof *samples->milliseconds, compare_times);
    if (as_json)
        print_json(runner, samples);
    else
        printf("median %.4g ms, min %.4g ms, 90th percentile %.4g ms (%zu runs, %s)\n",
               quantile(samples, 0.5), quantile(samples, 0), quantile(samples, 0.9), samples->count,
               kiln_session_target(runner->session));
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    bool has_files = arguments->operand_count > 1;
    if (has_files && arguments_value(arguments, "dim"))
        return fail(error, KILN_MISUSED,
                    "--dim is for made-up inputs; input files have their own sizes");
    struct timing timed;
    if (!timing_read(&timed, arguments, error))
        return false;
    struct timing warm_up = {1, timed.max_runs, timed.milliseconds / WARM_UP_SHARE};
    struct runner runner;
    struct samples samples = {.milliseconds = calloc(timed.max_runs, sizeof(double))};
    bool done =
        runner_open(&runner, arguments, error) && (samples.milliseconds || fail_memory(error)) &&
        (has_files ? runner_read_inputs : seed_inputs)(&runner, arguments, error) &&
        measure(&runner, &warm_up, &samples, error) && measure(&runner, &timed, &samples, error);
    if (done)
        report(&runner, &samples, arguments_value(arguments, "json"));
    free(samples.milliseconds);
    runner_close(&runner);
    return done;
}

static const struct flag flags[] = {
    {.name = "dim",
     .value = "NAME=SIZE",
     .help = "a free dimension's size; default its largest; repeats"},
    {.name = "json", .help = "print one object, with median_ms and min_ms"},
    {0},
};

const struct command bench_command = {
    .name = "bench",
    .summary = "time a compiled model",
    .usage = "ARTIFACT.so [INPUT...] [FLAGS]",
    .description =
        "Times the runs of a shared object after a warm-up. Inputs are as for 'kiln run'. With "
        "none,\n"
        "it makes up the same ones every time: floats from -1 to 1, and 0 or 1 for other types.",
    .examples = "  kiln bench resnet.so\n"
                "  kiln bench bert.so --dim seq=128 --seconds 5 --json\n"
                "  kiln bench resnet.so image.npy --runs 100",
    .flags = {flags, timing_flags, runner_flags},
    .first_operand = "ARTIFACT.so",
    .more_operands = true,
    .run = run,
};
