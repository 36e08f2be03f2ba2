// The analysis `fusion`: what became of each of the model's operators.
#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/images.h"
#include "server/compiler/analyses/report.h"
#include "server/compiler/analyses/steps.h"
#include "server/compiler/base/text.h"
#include "server/compiler/loops/schedule.h"

enum fate { REMOVED, FOLDED, ABSORBED, INDEXED, COMPUTED, OFFLOADED, CONTROL };

static const char *const fate_names[] = {
    [REMOVED] = "removed", [FOLDED] = "folded",     [ABSORBED] = "absorbed",
    [INDEXED] = "indexed", [COMPUTED] = "computed", [OFFLOADED] = "offloaded",
    [CONTROL] = "control"};

struct outcome {
    enum fate fate;
    size_t step; // unless it is removed or folded
    struct LIST_OF(size_t) steps;
    bool is_idle; // its output is a value that there was before
};

struct tracer {
    struct program *program;
    const struct model_graph *graph;
    struct outcome *outcomes; // by position
};

// An operator ends in the last step that computes a part of it. A view, which any number of kernels
// may read through, ends in the first.
static void note(const struct tracer *tracer, size_t number, enum fate fate, size_t step) {
    if (number == NO_NUMBER)
        return;
    struct outcome *outcome = &tracer->outcomes[number];
    if (fate > outcome->fate || (fate == outcome->fate && fate == COMPUTED)) {
        outcome->fate = fate;
        outcome->step = step;
    }
    if (outcome->steps.count == 0 || outcome->steps.at[outcome->steps.count - 1] != step)
        push(tracer->program->context, &outcome->steps, step);
}

static void trace_step(const struct tracer *tracer, size_t index) {
    const struct step *step = &tracer->program->schedule->steps.at[index];
    if (step->kind == STEP_OFFLOAD || step->kind == STEP_IF || step->kind == STEP_LOOP)
        note(tracer, model_node_number(tracer->graph, step->node),
             step->kind == STEP_OFFLOAD ? OFFLOADED : CONTROL, index);
    for_each (node, analysis_steps(tracer->program)[index].primitives)
        note(tracer, model_node_number(tracer->graph, node),
             node->kind == NODE_VIEW ? INDEXED : COMPUTED, index);
}

// An operator that another has replaced, as a QuantizeLinear is, ends where its output is computed.
static void trace_outputs(const struct tracer *tracer, size_t index, const struct node *node) {
    for_each (output, node->outputs) {
        for_each (number, analysis_images(tracer->program)->held[output->id]) {
            size_t maker = tracer->graph->makers[number];
            if (maker != NO_NUMBER && tracer->outcomes[maker].fate == REMOVED &&
                !tracer->outcomes[maker].is_idle)
                note(tracer, maker, ABSORBED, index);
        }
    }
}

static size_t maker_of(const struct tracer *tracer, const struct value *value) {
    size_t number = model_value_number(tracer->graph, value);
    return number == NO_NUMBER ? NO_NUMBER : tracer->graph->makers[number];
}

static void trace_sketch(const struct tracer *tracer) {
    struct region_tree tree = region_tree_of(tracer->program->context, tracer->program->sketch);
    bool *is_seen = NEW_ARRAY(tracer->program->context, bool, tracer->program->graph.value_count);
    for_each (nested, tree) {
        for_each (lowered, nested->region->lowered) {
            const struct value *image = lowered.image;
            size_t number = maker_of(tracer, lowered.value);
            bool is_idle = is_seen[image->id];
            is_seen[image->id] = true;
            if (number == NO_NUMBER)
                continue;
            struct outcome *outcome = &tracer->outcomes[number];
            outcome->is_idle = is_idle;
            if (outcome->fate == REMOVED && (image->is_constant || image->elements))
                outcome->fate = FOLDED;
        }
    }
}

// The rest, such as a DequantizeLinear, went into an operator that reads them, if that is anywhere.
static void trace_readers(const struct tracer *tracer) {
    for (size_t number = tracer->graph->nodes.count; number-- > 0;) {
        const struct outcome *reader = &tracer->outcomes[number];
        for_each (input, tracer->graph->inputs[number]) {
            size_t maker = maker_of(tracer, input);
            if (maker != NO_NUMBER && reader->fate >= ABSORBED &&
                tracer->outcomes[maker].fate == REMOVED && !tracer->outcomes[maker].is_idle)
                note(tracer, maker, reader->fate == OFFLOADED ? OFFLOADED : ABSORBED, reader->step);
        }
    }
}

static struct outcome *trace(struct program *program) {
    const struct model_graph *graph = analysis_graph(program);
    struct tracer tracer = {program, graph,
                            NEW_ARRAY(program->context, struct outcome, graph->nodes.count)};
    const struct schedule *schedule = program->schedule;
    for (size_t i = 0; i < schedule->steps.count; i++)
        trace_step(&tracer, i);
    trace_sketch(&tracer);
    for (size_t i = 0; i < schedule->steps.count; i++) {
        for_each (node, analysis_steps(program)[i].primitives)
            trace_outputs(&tracer, i, node);
        if (schedule->steps.at[i].kind == STEP_OFFLOAD)
            trace_outputs(&tracer, i, schedule->steps.at[i].node);
    }
    trace_readers(&tracer);
    return tracer.outcomes;
}

static const char *why_stored(const struct program *program, const struct step *step) {
    const struct value *root = step->node->outputs.at[0];
    if (root->why_stored)
        return root->why_stored;
    for_each (result, step->node->region->results) {
        if (result == root)
            return step->node->region == program->graph.body ? "it is an output of the model"
                                                             : "it is a result of a subgraph";
    }
    return root->demand != DEMAND_NONE ? "its reader needs it laid out in memory"
                                       : "its chain of views is too long";
}

static const char *steps_text(struct context *context, const struct outcome *outcome) {
    struct text text = {.context = context};
    for_each (step, outcome->steps)
        text_add_item(&text, " ", format(context, "%zu", step));
    return text.chars;
}

// Why a kernel ends is said beside the last node that ends in it.
static void describe(struct program *program, struct report *report) {
    const struct model_graph *graph = analysis_graph(program);
    const struct schedule *schedule = program->schedule;
    const struct outcome *outcomes = trace(program);
    struct row *last = NEW_ARRAY(program->context, struct row, schedule->steps.count);
    for (size_t number = 0; number < graph->nodes.count; number++) {
        struct row row = {report, NODES, number};
        const struct outcome *outcome = &outcomes[row.index];
        put_text(row, "fate", fate_names[outcome->fate]);
        if (outcome->fate < ABSORBED)
            continue;
        put_integer(row, "kernel", (int64_t)outcome->step);
        put_text(row, "kernels", steps_text(program->context, outcome));
        if (outcome->fate == COMPUTED || !last[outcome->step].table)
            last[outcome->step] = row;
    }
    int64_t kernels = 0;
    for (size_t i = 0; i < schedule->steps.count; i++) {
        if (schedule->steps.at[i].kind != STEP_KERNEL)
            continue;
        const char *reason = why_stored(program, &schedule->steps.at[i]);
        put_text((struct row){report, STEPS, i}, "stopped", reason);
        put_text(last[i], "stopped", reason);
        kernels++;
    }
    put_integer(summary_row(report), "kernels", kernels);
}

static const struct column columns[] = {
    {NODES, "fate", COMPILER_TEXT,
     "computed, indexed, absorbed, folded, removed, control or offloaded"},
    {NODES, "kernel", COMPILER_INTEGER, "The step that it ends in"},
    {NODES, "kernels", COMPILER_TEXT, "Every step that has a part of it"},
    {NODES, "stopped", COMPILER_TEXT, "For a kernel's last node: why its result is stored"},
    {STEPS, "stopped", COMPILER_TEXT, "Why the kernel's result is stored"},
    {SUMMARY, "kernels", COMPILER_INTEGER, "The steps that call a kernel"},
    {0},
};

const struct analysis fusion_analysis = {
    .name = "fusion",
    .needs = GRAPH_ANALYSIS | IMAGES_ANALYSIS | STEPS_ANALYSIS,
    .after = "plan",
    .columns = columns,
    .describe = describe,
};
