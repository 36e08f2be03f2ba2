// The pass `schedule`: turns the fused graph into steps, and generates each kernel.
#include "server/compiler/loops/schedule.h"

#include "server/compiler/analyses/aliases.h"
#include "server/compiler/analyses/outlines.h"
#include "server/compiler/ir/staging.h"
#include "server/compiler/passes/passes.h"

#include <stdlib.h>

struct scheduler {
    struct program *program;
    struct context *context;
    struct schedule *schedule;
    size_t outer;
    const struct outlines *outlines;
    const struct aliases *aliases;
    const struct node *node; // being scheduled
};

static size_t add_step(struct scheduler *scheduler, struct step step, struct value *const *operands,
                       size_t count) {
    for (size_t i = 0; i < count; i++)
        push(scheduler->context, &step.operands, operands[i]);
    for (size_t i = 0; i < step.operands.count; i++)
        if (!step.operands.at[i]->slab)
            step.operands.at[i] = memory_of(scheduler->aliases, step.operands.at[i]);
    step.outer = scheduler->outer;
    step.node = scheduler->node;
    push(scheduler->context, &scheduler->schedule->steps, step);
    return scheduler->schedule->steps.count - 1;
}

static void list_sources(struct scheduler *scheduler, const struct value *root,
                         struct nodes *sources) {
    for_each (node, scheduler->outlines->of[root->id]->nodes) {
        if (node->source)
            push(scheduler->context, sources, (struct node *)node->source);
    }
}

static int compare_positions(const void *a, const void *b) {
    size_t first = (*(struct node *const *)a)->onnx->position,
           second = (*(struct node *const *)b)->onnx->position;
    return (first > second) - (first < second);
}

static void sort_sources(struct nodes *sources) {
    if (sources->count > 1)
        qsort(sources->at, sources->count, sizeof *sources->at, compare_positions);
    size_t kept = 0;
    for_each (source, *sources) {
        if (kept == 0 || sources->at[kept - 1] != source)
            sources->at[kept++] = source;
    }
    sources->count = kept;
}

static void schedule_kernel(struct scheduler *scheduler, const struct value *root) {
    struct context *context = scheduler->context;
    const struct kernel *kernel = generate_kernel(scheduler->program, root);
    struct step step = {.kind = STEP_KERNEL, .kernel = kernel};
    list_sources(scheduler, root, &step.sources);
    for (size_t i = 1; root->staging && i < root->staging->stages.count; i++)
        list_sources(scheduler, root->staging->stages.at[i].root, &step.sources);
    sort_sources(&step.sources);
    for_each (input, kernel->inputs)
        push(context, &step.operands, input);
    add_step(scheduler, step, kernel->outputs.at, kernel->outputs.count);
}

static void schedule_offload(struct scheduler *scheduler, const struct node *node) {
    struct step step = {.kind = STEP_OFFLOAD};
    push(scheduler->context, &step.sources, (struct node *)node->source);
    for_each (input, node->inputs)
        push(scheduler->context, &step.operands, input);
    add_step(scheduler, step, node->outputs.at, node->outputs.count);
}

static void schedule_region(struct scheduler *scheduler, const struct region *region);

static void add_copy(struct scheduler *scheduler, struct value *to, struct value *from,
                     struct value *slice) {
    if (shape_max_count(to->shape) > 0)
        add_step(scheduler, (struct step){.kind = STEP_COPY}, (struct value *[]){to, from, slice},
                 slice ? 3 : 2);
}

static void open_block(struct scheduler *scheduler, struct step step, const struct node *node) {
    scheduler->outer = add_step(scheduler, step, node->outputs.at, node->outputs.count);
}

static void close_block(struct scheduler *scheduler) {
    size_t opening = scheduler->outer;
    struct step step = scheduler->schedule->steps.at[opening];
    scheduler->outer = step.outer;
    size_t end =
        add_step(scheduler, (struct step){.kind = STEP_END}, step.operands.at, step.operands.count);
    scheduler->schedule->steps.at[opening].end = end;
}

static void schedule_if(struct scheduler *scheduler, const struct node *node) {
    struct step step = {.kind = STEP_IF};
    push(scheduler->context, &step.operands, node->inputs.at[0]);
    open_block(scheduler, step, node);
    for_each (branch, node->regions) {
        if (branch != node->regions.at[0])
            add_step(scheduler, (struct step){.kind = STEP_ELSE}, NULL, 0);
        schedule_region(scheduler, branch);
        for (size_t i = 0; i < node->outputs.count; i++)
            add_copy(scheduler, node->outputs.at[i], branch->results.at[i], NULL);
    }
    close_block(scheduler);
}

// The carried values live in the body's parameters.
static void schedule_loop(struct scheduler *scheduler, const struct node *node) {
    const struct region *body = node->regions.at[0];
    struct value *const *parameters = body->parameters.at;
    size_t count = body->parameters.count;
    for (size_t i = 1; i < count; i++)
        add_copy(scheduler, parameters[i], node->inputs.at[i], NULL);
    struct step step = {.kind = STEP_LOOP,
                        .expr = node->outputs.count > count ? node->outputs.at[count]->shape.at[0]
                                                            : NULL};
    push(scheduler->context, &step.operands, parameters[0]);
    push(scheduler->context, &step.operands, node->inputs.at[0]);
    push(scheduler->context, &step.operands, parameters[1]);
    open_block(scheduler, step, node);
    schedule_region(scheduler, body);
    for (size_t i = 1; i < node->outputs.count; i++)
        add_copy(scheduler, i < count ? parameters[i] : node->outputs.at[i],
                 body->results.at[i - 1], i < count ? NULL : parameters[0]);
    close_block(scheduler);
    for (size_t i = 0; i < count; i++)
        add_copy(scheduler, node->outputs.at[i], parameters[i], NULL);
}

static void add_plain_step(struct scheduler *scheduler, enum step_kind kind,
                           const struct node *node) {
    add_step(scheduler, (struct step){.kind = kind, .expr = node->expr}, node->inputs.at,
             node->inputs.count);
}

static bool stores_anything(const struct node *node) {
    for_each (output, node->outputs) {
        if (output->is_stored && !output->slab && shape_max_count(output->shape) > 0)
            return true;
    }
    return false;
}

static void schedule_region(struct scheduler *scheduler, const struct region *region) {
    const struct node *owner = scheduler->node;
    for_each (node, region->nodes) {
        check_cancelled(scheduler->context);
        scheduler->node = node;
        struct blame blame;
        blame_node(scheduler->context, &blame, node);
        for_each (output, node->outputs)
            value_max_bytes(scheduler->context, output);
        if (node->kind == NODE_REQUIRE)
            add_plain_step(scheduler, STEP_REQUIRE, node);
        else if (node->kind == NODE_MEASURE)
            add_plain_step(scheduler, STEP_MEASURE, node);
        else if (node->kind == NODE_PROBE)
            add_plain_step(scheduler, STEP_PROBE, node);
        else if (node->kind == NODE_IF)
            schedule_if(scheduler, node);
        else if (node->kind == NODE_LOOP)
            schedule_loop(scheduler, node);
        else if (node->offload)
            schedule_offload(scheduler, node);
        else if (stores_anything(node) &&
                 !scheduler->aliases->needs_no_kernel[node->outputs.at[0]->id])
            schedule_kernel(scheduler, node->outputs.at[0]);
        blame_end(&blame);
    }
    scheduler->node = owner;
}

void schedule_kernels(struct program *program) {
    warn_of_split_calls(program);
    program->schedule = NEW(program->context, struct schedule);
    struct scheduler scheduler = {program, program->context,           program->schedule,
                                  NO_STEP, analysis_outlines(program), analysis_aliases(program)};
    schedule_region(&scheduler, program->graph.body);
}
