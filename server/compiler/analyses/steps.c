// The analysis `steps`.
#include "server/compiler/analyses/steps.h"

#include "server/compiler/analyses/cost.h"
#include "server/compiler/analyses/outlines.h"
#include "server/compiler/analyses/report.h"
#include "server/compiler/base/text.h"
#include "server/compiler/ir/staging.h"
#include "server/compiler/loops/schedule.h"

enum { MAX_NAMED_OPERATORS = 12 };

static struct nodes list_primitives(struct program *program, const struct step *step) {
    struct nodes primitives = {0};
    if (step->kind != STEP_KERNEL)
        return primitives;
    const struct value *root = step->node->outputs.at[0];
    for (size_t i = root->staging ? root->staging->stages.count : 1; i-- > 0;) {
        const struct value *stage = root->staging ? root->staging->stages.at[i].root : root;
        for_each (node, analysis_outlines(program)->of[stage->id]->nodes)
            push(program->context, &primitives, node);
    }
    return primitives;
}

// Products count by their size, and before any other anchor; views count least.
static double weight_of(struct context *context, const struct node *node) {
    return (double)primitive_macs(context, node)->high + node_is_anchor(node) +
           (node->kind != NODE_VIEW);
}

// A copy that no operator asked for, as into an output, belongs to the one whose result it copies.
static const struct node *owner_of(struct context *context, const struct step *step,
                                   struct nodes primitives) {
    const struct node *heaviest = NULL;
    for_each (node, primitives) {
        if (node->source && (!heaviest || weight_of(context, node) > weight_of(context, heaviest)))
            heaviest = node;
    }
    const struct node *node = heaviest ? heaviest : step->node;
    while (node && !node->source && node->inputs.count > 0)
        node = node->inputs.at[0]->producer;
    return node ? node->source : NULL;
}

// Of a table or a larger tensor, a kernel reads no more than it picks.
static const struct expr *bytes_touched(struct context *context, const struct value *buffer,
                                        struct nodes primitives) {
    const struct expr *whole = value_bytes(context, buffer), *picked = expr_constant(context, 0);
    for_each (node, primitives) {
        for (size_t i = 0; i < node->inputs.count; i++) {
            if (node->inputs.at[i] != buffer)
                continue;
            if (i > 0 || (node->kind != NODE_GATHER && node->kind != NODE_VIEW))
                return whole;
            picked = expr_add(picked, value_bytes(context, node->outputs.at[0]));
        }
    }
    return picked->high > 0 && picked->high < whole->high ? picked : whole;
}

static struct step_work work_of(struct program *program, const struct step *step) {
    struct context *context = program->context;
    struct step_work work = {list_primitives(program, step), NULL, expr_constant(context, 0),
                             expr_constant(context, 0)};
    work.owner = owner_of(context, step, work.primitives);
    for_each (node, work.primitives)
        work.macs = expr_add(work.macs, primitive_macs(context, node));
    if (step->kind == STEP_COPY)
        work.bytes = expr_times(value_bytes(context, step->operands.at[1]), 2);
    for_each (buffer, step->operands) {
        if ((step->kind == STEP_KERNEL || step->kind == STEP_OFFLOAD) && !buffer->slab)
            work.bytes = expr_add(work.bytes, bytes_touched(context, buffer, work.primitives));
    }
    return work;
}

static const void *compute(struct program *program) {
    const struct schedule *schedule = program->schedule;
    struct step_work *works = NEW_ARRAY(program->context, struct step_work, schedule->steps.count);
    for (size_t i = 0; i < schedule->steps.count; i++)
        works[i] = work_of(program, &schedule->steps.at[i]);
    return works;
}

static const char *const kind_names[] = {
    [STEP_KERNEL] = "kernel", [STEP_OFFLOAD] = "offload", [STEP_COPY] = "copy",
    [STEP_REQUIRE] = "check", [STEP_MEASURE] = "measure", [STEP_PROBE] = "probe",
    [STEP_IF] = "if",         [STEP_ELSE] = "else",       [STEP_LOOP] = "loop",
    [STEP_END] = "end",
};

static void put_sources(struct context *context, struct row row, struct nodes sources) {
    struct text numbers = {.context = context}, types = {.context = context};
    for (size_t i = 0; i < sources.count; i++) {
        text_add_item(&numbers, " ", format(context, "%zu", sources.at[i]->onnx->position));
        if (i <= MAX_NAMED_OPERATORS)
            text_add_item(&types, " ", i < MAX_NAMED_OPERATORS ? sources.at[i]->onnx->type : "...");
    }
    put_text(row, "nodes", numbers.chars);
    put_text(row, "operators", types.chars);
}

static void describe(struct program *program, struct report *report) {
    for (size_t i = 0; i < program->schedule->steps.count; i++) {
        const struct step *step = &program->schedule->steps.at[i];
        const struct step_work *work = &analysis_steps(program)[i];
        struct row row = {report, STEPS, i};
        put_row(row, "step", row);
        put_text(row, "kind", kind_names[step->kind]);
        put_row(row, "node", node_row(report, work->owner));
        put_text(row, "name", work->owner ? work->owner->onnx->origin.name : NULL);
        put_sources(program->context, row, step->sources);
        put_integer(row, "macs", at_bounds(work->macs));
        put_integer(row, "bytes", at_bounds(work->bytes));
    }
}

static const struct column columns[] = {
    {STEPS, "step", COMPILER_INTEGER, "Its position in the schedule"},
    {STEPS, "kind", COMPILER_TEXT, "kernel, offload, copy, check, measure, if, else, loop or end"},
    {STEPS, "node", COMPILER_INTEGER, "The node that does most of its work, and gets its time"},
    {STEPS, "name", COMPILER_TEXT, "That node's name"},
    {STEPS, "operators", COMPILER_TEXT, "The operators that it has a part of"},
    {STEPS, "nodes", COMPILER_TEXT, "Their nodes"},
    {STEPS, "macs", COMPILER_INTEGER, "The multiply-adds that it executes each time"},
    {STEPS, "bytes", COMPILER_INTEGER, "What it reads and writes each time, weights included"},
    {0},
};

const struct analysis steps_analysis = {
    .name = "steps",
    .needs = OUTLINES_ANALYSIS,
    .after = "plan",
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
