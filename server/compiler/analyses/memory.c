// The analysis `memory`: a view of the places that the pass `plan` has given the buffers.
#include "server/compiler/analyses/buffers.h"
#include "server/compiler/analyses/liveness.h"
#include "server/compiler/loops/schedule.h"

static const char *const place_names[] = {[PLACE_INPUT] = "input",
                                          [PLACE_OUTPUT] = "output",
                                          [PLACE_WORKSPACE] = "workspace",
                                          [PLACE_SCRATCH] = "scratch"};

// One thread's scratch follows the other buffers.
static bool is_in_workspace(struct place place) {
    return place.kind == PLACE_WORKSPACE || place.kind == PLACE_SCRATCH;
}

// Returns the step at which the most bytes of the workspace are live.
static size_t find_peak(struct program *program, size_t *peak_bytes) {
    const struct schedule *schedule = program->schedule;
    const struct liveness *liveness = analysis_liveness(program);
    size_t *changes = NEW_ARRAY(program->context, size_t, schedule->steps.count + 1);
    for_each (value, liveness->values) {
        if (!is_in_workspace(schedule->places[value->id]))
            continue;
        changes[liveness->lifetimes[value->id].first] += buffer_bytes(program->context, value);
        changes[liveness->lifetimes[value->id].last + 1] -= buffer_bytes(program->context, value);
    }
    size_t peak = 0;
    for (size_t step = 0, live = 0; step < schedule->steps.count; step++) {
        live += changes[step];
        if (live > *peak_bytes) {
            *peak_bytes = live;
            peak = step;
        }
    }
    return peak;
}

static void describe_buffer(struct program *program, struct row row, const struct value *value,
                            size_t peak) {
    struct place place = program->schedule->places[value->id];
    struct lifetime lifetime = analysis_liveness(program)->lifetimes[value->id];
    put_text(row, "place", place_names[place.kind]);
    if (!is_in_workspace(place))
        return;
    place.at += place.kind == PLACE_SCRATCH ? program->schedule->workspace_bytes : 0;
    put_integer(row, "offset", (int64_t)place.at);
    put_integer(row, "size", (int64_t)buffer_bytes(program->context, value));
    put_truth(row, "at_peak", lifetime.first <= peak && peak <= lifetime.last);
}

static void describe(struct program *program, struct report *report) {
    const struct row *rows = buffer_rows(program, report);
    size_t peak_bytes = 0, peak = find_peak(program, &peak_bytes);
    for_each (value, analysis_liveness(program)->values) {
        if (!value->is_folded)
            describe_buffer(program, rows[value->id], value, peak);
    }
    struct row summary = summary_row(report);
    put_integer(summary, "workspace_bytes", (int64_t)schedule_workspace_size(program->schedule));
    put_integer(summary, "peak_bytes", (int64_t)peak_bytes);
    if (peak_bytes > 0)
        put_integer(summary, "peak_step", (int64_t)peak);
}

static const struct column columns[] = {
    {VALUES, "place", COMPILER_TEXT,
     "input, output, workspace or scratch; empty if it has no buffer"},
    {VALUES, "offset", COMPILER_INTEGER, "Where its buffer starts in the workspace"},
    {VALUES, "size", COMPILER_INTEGER, "The bytes that it takes there, aligned"},
    {VALUES, "at_peak", COMPILER_TRUTH, "Whether it is live when the most bytes are"},
    {SUMMARY, "workspace_bytes", COMPILER_INTEGER, "The artifact's workspace, on one thread"},
    {SUMMARY, "peak_bytes", COMPILER_INTEGER, "The most bytes of it that are live at once"},
    {SUMMARY, "peak_step", COMPILER_INTEGER, "The step at which they are"},
    {0},
};

const struct analysis memory_analysis = {
    .name = "memory",
    .needs = GRAPH_ANALYSIS | IMAGES_ANALYSIS | LIVENESS_ANALYSIS,
    .after = "plan",
    .columns = columns,
    .describe = describe,
};
