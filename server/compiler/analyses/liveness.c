// The analysis `liveness`.
#include "server/compiler/analyses/liveness.h"

#include "server/compiler/analyses/buffers.h"
#include "server/compiler/loops/schedule.h"

// A value from before a loop is needed in every iteration, and so until the loop's end.
static size_t last_need(const struct schedule *schedule, size_t first, size_t step) {
    size_t last = step;
    for (size_t outer = schedule->steps.at[step].outer; outer != NO_STEP && outer >= first;
         outer = schedule->steps.at[outer].outer)
        if (schedule->steps.at[outer].kind == STEP_LOOP)
            last = schedule->steps.at[outer].end;
    return last;
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    const struct schedule *schedule = program->schedule;
    struct liveness *liveness = NEW(context, struct liveness);
    struct lifetime *lifetimes = NEW_ARRAY(context, struct lifetime, program->graph.value_count);
    bool *is_listed = NEW_ARRAY(context, bool, program->graph.value_count);
    for (size_t step = 0; step < schedule->steps.count; step++) {
        for_each (value, schedule->steps.at[step].operands) {
            struct lifetime *lifetime = &lifetimes[value->id];
            if (!is_listed[value->id]) {
                is_listed[value->id] = true;
                lifetime->first = step;
                push(context, &liveness->values, value);
            }
            size_t last = last_need(schedule, lifetime->first, step);
            lifetime->last = last > lifetime->last ? last : lifetime->last;
        }
    }
    liveness->lifetimes = lifetimes;
    return liveness;
}

static bool agrees(const void *kept, const void *fresh) {
    const struct liveness *before = kept, *now = fresh;
    bool agree = before->values.count == now->values.count;
    for (size_t i = 0; agree && i < now->values.count; i++) {
        size_t id = now->values.at[i]->id;
        agree = before->values.at[i] == now->values.at[i] &&
                before->lifetimes[id].first == now->lifetimes[id].first &&
                before->lifetimes[id].last == now->lifetimes[id].last;
    }
    return agree;
}

static void describe(struct program *program, struct report *report) {
    const struct liveness *liveness = analysis_liveness(program);
    const struct row *rows = buffer_rows(program, report);
    for_each (value, liveness->values) {
        put_integer(rows[value->id], "first_step", (int64_t)liveness->lifetimes[value->id].first);
        put_integer(rows[value->id], "last_step", (int64_t)liveness->lifetimes[value->id].last);
    }
}

static const struct column columns[] = {
    {VALUES, "first_step", COMPILER_INTEGER, "The first step that uses its buffer, if it has one"},
    {VALUES, "last_step", COMPILER_INTEGER, "The last step that needs the buffer left alone"},
    {0},
};

const struct analysis liveness_analysis = {
    .name = "liveness",
    .needs = GRAPH_ANALYSIS | IMAGES_ANALYSIS,
    .after = "plan",
    .compute = compute,
    .agrees = agrees,
    .columns = columns,
    .describe = describe,
};
