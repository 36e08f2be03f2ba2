// The analyses, and the cache of their results.
#include "server/compiler/passes/analysis.h"

#include "server/compiler/loops/schedule.h"

static void count_uses(const struct region *region, size_t *count) {
    for_each (node, region->nodes) {
        for_each (input, node->inputs) {
            if (input)
                count[input->id]++;
        }
        for_each (inner, node->regions)
            count_uses(inner, count);
    }
    for_each (result, region->results)
        count[result->id]++;
}

static const void *compute_uses(struct program *program) {
    size_t *count = NEW_ARRAY(program->context, size_t, program->graph.value_count);
    count_uses(program->graph.body, count);
    return duplicate(program->context, &(struct uses){count}, 1, sizeof(struct uses));
}

// A value from before a loop is needed in every iteration, and so until the loop's end.
static size_t last_need(const struct schedule *schedule, size_t first, size_t step) {
    size_t last = step;
    for (size_t outer = schedule->steps.at[step].outer; outer != NO_STEP && outer >= first;
         outer = schedule->steps.at[outer].outer)
        if (schedule->steps.at[outer].kind == STEP_LOOP)
            last = schedule->steps.at[outer].end;
    return last;
}

static const void *compute_liveness(struct program *program) {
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

static const void *(*const computations[ANALYSIS_COUNT])(struct program *) = {
    [ANALYSIS_USES] = compute_uses,
    [ANALYSIS_LIVENESS] = compute_liveness,
};

static const void *result_of(struct program *program, enum analysis_id id) {
    if (!program->analyses[id])
        program->analyses[id] = computations[id](program);
    return program->analyses[id];
}

const struct uses *analysis_uses(struct program *program) {
    return result_of(program, ANALYSIS_USES);
}

const struct liveness *analysis_liveness(struct program *program) {
    return result_of(program, ANALYSIS_LIVENESS);
}

void analysis_compute(struct program *program, unsigned analyses) {
    for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++)
        if (analyses & ANALYSIS_BIT(id))
            result_of(program, id);
}

void analysis_keep_only(struct program *program, unsigned analyses) {
    for (enum analysis_id id = 0; id < ANALYSIS_COUNT; id++)
        if (!(analyses & ANALYSIS_BIT(id)))
            program->analyses[id] = NULL;
}
