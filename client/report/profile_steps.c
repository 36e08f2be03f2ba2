// Times the steps of an artifact, which calls its probe as each one starts.
#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/report/cells.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_EVENTS = 100000, MAX_SAMPLES = 1 << 22, WARM_UP_SHARE = 5 };

// What a step, or all the steps of a node, did in one run.
struct tally {
    double runs, nanoseconds, macs, bytes;
    double then_count, else_count, trips;
    bool is_kernel, is_branch, is_loop; // it has a step of that kind
};

struct event {
    size_t step;
    uint64_t start, duration; // in nanoseconds, from the run's first step
};

struct trace {
    struct event *events;
    size_t count;
    uint64_t duration;
};

struct timer {
    size_t step_count;
    struct tally *steps;
    size_t current; // NO_ROW before the first step
    uint64_t run_start, step_start;
    bool is_foreign; // the artifact has steps that the report lacks
    struct trace trace, fastest;

    double *samples; // for each run, its whole time and then each step's
    size_t runs, max_runs;
};

static void end_step(struct timer *timer, uint64_t now) {
    if (timer->current == NO_ROW) {
        timer->run_start = now;
        return;
    }
    timer->steps[timer->current].nanoseconds += (double)(now - timer->step_start);
    if (timer->trace.count < MAX_EVENTS)
        timer->trace.events[timer->trace.count++] = (struct event){
            timer->current, timer->step_start - timer->run_start, now - timer->step_start};
}

static void on_step(void *user, size_t step, double macs, double bytes) {
    struct timer *timer = user;
    uint64_t now = clock_nanoseconds();
    timer->is_foreign |= step >= timer->step_count;
    if (timer->is_foreign)
        return;
    end_step(timer, now);
    timer->current = step;
    timer->step_start = now;
    timer->steps[step].runs++;
    timer->steps[step].macs += macs;
    timer->steps[step].bytes += bytes;
}

static bool run_once(struct timer *timer, kiln_session *session, const struct kiln_array *inputs,
                     size_t count, struct kiln_error *error) {
    memset(timer->steps, 0, timer->step_count * sizeof *timer->steps);
    timer->current = NO_ROW;
    timer->trace.count = 0;
    uint64_t start = clock_nanoseconds();
    if (!kiln_session_run(session, inputs, count, error))
        return false;
    uint64_t end = clock_nanoseconds();
    if (timer->is_foreign || (timer->current == NO_ROW && timer->step_count > 0))
        return fail(error, KILN_MISUSED,
                    "the artifact isn't that of the report with the option probe=steps");
    end_step(timer, end);
    timer->trace.duration = end - start;
    return true;
}

static size_t sample_size(const struct timer *timer) {
    return (1 + timer->step_count) * sizeof(double);
}

static double *sample_at(const struct timer *timer, size_t run) {
    return timer->samples + run * (1 + timer->step_count);
}

static void keep_run(struct timer *timer) {
    double *sample = sample_at(timer, timer->runs++);
    sample[0] = (double)timer->trace.duration;
    for (size_t step = 0; step < timer->step_count; step++)
        sample[1 + step] = timer->steps[step].nanoseconds;
    if (timer->runs == 1 || timer->trace.duration < timer->fastest.duration) {
        struct trace slower = timer->fastest;
        timer->fastest = timer->trace;
        timer->trace = slower;
    }
}

static bool run_all(struct timer *timer, kiln_session *session, const struct kiln_array *inputs,
                    size_t count, size_t runs, uint64_t milliseconds, struct kiln_error *error) {
    uint64_t end = clock_milliseconds() + milliseconds / WARM_UP_SHARE;
    do {
        if (!run_once(timer, session, inputs, count, error))
            return false;
    } while (clock_milliseconds() < end);
    end = clock_milliseconds() + milliseconds;
    do {
        if (!run_once(timer, session, inputs, count, error))
            return false;
        keep_run(timer);
    } while (timer->runs < timer->max_runs && (timer->runs < runs || clock_milliseconds() < end));
    return true;
}

static int compare_times(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

// The mean of one of the times, over the middle third of the sorted runs. Unlike each step's own
// median, these add up to a typical run on a busy machine too.
static double typical_time(const struct timer *timer, size_t column) {
    size_t first = timer->runs / 3, end = timer->runs - first;
    double sum = 0;
    for (size_t run = first; run < end; run++)
        sum += sample_at(timer, run)[column];
    return round(sum / (double)(end - first));
}

// Columns.

enum figure { TIME, SHARE, GFLOPS, BANDWIDTH, INTENSITY, RUNS, THEN, ELSE, TRIPS, FIGURE_COUNT };

static const struct kiln_column heads[FIGURE_COUNT] = {
    [TIME] = {.name = "time_ms",
              .type = KILN_COLUMN_REAL,
              .description = "The time that it takes in a typical run"},
    [SHARE] = {.name = "percent",
               .type = KILN_COLUMN_REAL,
               .description = "Its share of all the steps' time"},
    [GFLOPS] = {.name = "gflops",
                .type = KILN_COLUMN_REAL,
                .description = "GFLOP/s, at two for each multiply-add that it executes"},
    [BANDWIDTH] = {.name = "gb_per_s",
                   .type = KILN_COLUMN_REAL,
                   .description = "GB/s, with each buffer and weight counted once"},
    [INTENSITY] = {.name = "flops_per_byte",
                   .type = KILN_COLUMN_REAL,
                   .description = "The first of these over the second"},
    [RUNS] = {.name = "runs",
              .type = KILN_COLUMN_INTEGER,
              .description = "How often it ran in one run of the model"},
    [THEN] = {.name = "then_count",
              .type = KILN_COLUMN_INTEGER,
              .description = "How often an If took its first branch"},
    [ELSE] = {.name = "else_count",
              .type = KILN_COLUMN_INTEGER,
              .description = "How often it took the other"},
    [TRIPS] = {.name = "trips",
               .type = KILN_COLUMN_INTEGER,
               .description = "A loop's iterations, in all"},
};

// To three decimals; NaN unless there is something to divide.
static double ratio(double amount, double over) {
    return amount > 0 && over > 0 ? round(1000 * amount / over) / 1000 : NAN;
}

static double figure_of(const struct tally *tally, enum figure figure, double total) {
    switch (figure) {
    case TIME: return tally->runs > 0 ? tally->nanoseconds / 1e6 : NAN;
    case SHARE: return ratio(100 * tally->nanoseconds, total);
    case GFLOPS: return ratio(2 * tally->macs, tally->nanoseconds);
    case BANDWIDTH: return ratio(tally->bytes, tally->nanoseconds);
    case INTENSITY: return ratio(2 * tally->macs, tally->bytes);
    case RUNS: return tally->is_kernel ? tally->runs : NAN;
    case THEN: return tally->is_branch ? tally->then_count : NAN;
    case ELSE: return tally->is_branch ? tally->else_count : NAN;
    default: return tally->is_loop ? tally->trips : NAN;
    }
}

// Puts the figures before `end`.
static bool put_tallies(kiln_report *report, const char *table, const struct tally *tallies,
                        size_t count, enum figure end, double total, struct kiln_error *error) {
    double *numbers = calloc(count + 1, sizeof *numbers);
    bool is_put = numbers || fail_memory(error);
    for (enum figure figure = 0; is_put && figure < end; figure++) {
        for (size_t row = 0; row < count; row++)
            numbers[row] = figure_of(&tallies[row], figure, total);
        struct kiln_column head = heads[figure];
        head.table = table;
        head.group = "profile";
        head.count = count;
        is_put = put_numbers(report, head, numbers, error);
    }
    free(numbers);
    return is_put;
}

static void add_tally(struct tally *sum, const struct tally *step, const char *kind) {
    sum->nanoseconds += step->nanoseconds;
    sum->macs += step->macs;
    sum->bytes += step->bytes;
    sum->runs = fmax(sum->runs, step->runs);
    sum->is_kernel |= same_text(kind, "kernel");
    sum->is_branch |= same_text(kind, "if");
    sum->is_loop |= same_text(kind, "loop");
    sum->then_count += same_text(kind, "if") ? step->runs : 0;
    sum->else_count += same_text(kind, "else") ? step->runs : 0;
    sum->trips += same_text(kind, "loop") ? step->runs : 0;
}

static bool put_summary(kiln_report *report, const char *name, const char *description,
                        double number, struct kiln_error *error) {
    return put_numbers(
        report,
        (struct kiln_column){"summary", name, "profile", description, KILN_COLUMN_REAL, 1, NULL},
        &number, error);
}

static bool put_times(kiln_report *report, struct timer *timer, struct kiln_error *error) {
    const struct kiln_column *kinds = kiln_report_find(report, "steps", "kind"),
                             *owners = kiln_report_find(report, "steps", "node");
    size_t node_count = row_count(report, "nodes");
    struct tally *nodes = calloc(node_count + 1, sizeof *nodes), whole = {.runs = 1};
    if (!nodes)
        return fail_memory(error);
    qsort(timer->samples, timer->runs, sample_size(timer), compare_times);
    for (size_t step = 0; step < timer->step_count; step++) {
        struct tally *tally = &timer->steps[step];
        tally->nanoseconds = typical_time(timer, 1 + step);
        tally->is_kernel = true;
        add_tally(&whole, tally, "");
        size_t node = key_at(owners, step, node_count);
        if (node != NO_ROW)
            add_tally(&nodes[node], tally, text_at(kinds, step));
    }
    double total = whole.nanoseconds;
    bool is_put =
        put_tallies(report, "steps", timer->steps, timer->step_count, THEN, total, error) &&
        put_tallies(report, "nodes", nodes, node_count, FIGURE_COUNT, total, error);
    free(nodes);
    return is_put &&
           put_summary(report, "time_ms", "The sum of the steps' times", total / 1e6, error) &&
           put_summary(report, "run_ms", "The time of a whole run", typical_time(timer, 0) / 1e6,
                       error) &&
           put_summary(report, "gflops", heads[GFLOPS].description,
                       figure_of(&whole, GFLOPS, total), error) &&
           put_summary(report, "timed_runs", "How many runs were timed", (double)timer->runs,
                       error);
}

static bool put_events(kiln_report *report, const struct trace *trace, struct kiln_error *error) {
    const struct kiln_column events[] = {
        {"events", "step", "profile", "The step that ran", KILN_COLUMN_INTEGER, trace->count, NULL},
        {"events", "start_us", "profile", "When, in the fastest run", KILN_COLUMN_REAL,
         trace->count, NULL},
        {"events", "duration_us", "profile", "For how long", KILN_COLUMN_REAL, trace->count, NULL},
    };
    double *numbers = calloc(3 * trace->count + 1, sizeof *numbers);
    bool is_put = numbers || fail_memory(error);
    for (size_t i = 0; is_put && i < trace->count; i++) {
        numbers[i] = (double)trace->events[i].step;
        numbers[trace->count + i] = (double)trace->events[i].start / 1e3;
        numbers[2 * trace->count + i] = (double)trace->events[i].duration / 1e3;
    }
    for (size_t i = 0; is_put && i < 3; i++)
        is_put = put_numbers(report, events[i], numbers + i * trace->count, error);
    free(numbers);
    return is_put;
}

static bool allocate_timer(struct timer *timer, size_t runs, uint64_t milliseconds) {
    size_t room = milliseconds > 0 ? MAX_SAMPLES / (timer->step_count + 1) : 0;
    timer->max_runs = runs > room ? runs : room > 0 ? room : 1;
    timer->steps = calloc(timer->step_count + 1, sizeof *timer->steps);
    timer->samples = calloc(timer->max_runs, sample_size(timer));
    timer->trace.events = calloc(MAX_EVENTS, sizeof(struct event));
    timer->fastest.events = calloc(MAX_EVENTS, sizeof(struct event));
    return timer->steps && timer->samples && timer->trace.events && timer->fastest.events;
}

bool kiln_profile_steps(kiln_report *report, kiln_session *session, const struct kiln_array *inputs,
                        size_t count, size_t runs, uint64_t milliseconds,
                        struct kiln_error *error) {
    if (!kiln_report_find(report, "steps", "step"))
        return fail(error, KILN_MISUSED, "the report lacks the analysis 'steps'");
    struct timer timer = {.step_count = row_count(report, "steps")};
    const struct kiln_probe probe = {.user = &timer, .step = on_step};
    kiln_session_set_probe(session, &probe);
    bool is_done = (allocate_timer(&timer, runs, milliseconds) || fail_memory(error)) &&
                   run_all(&timer, session, inputs, count, runs, milliseconds, error) &&
                   put_times(report, &timer, error) && put_events(report, &timer.fastest, error);
    kiln_session_set_probe(session, NULL);
    free(timer.steps);
    free(timer.samples);
    free(timer.trace.events);
    free(timer.fastest.events);
    return is_done;
}
