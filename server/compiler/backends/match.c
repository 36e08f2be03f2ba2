// Finds where a back end's patterns match, and why they nearly do.
#include "server/compiler/backends/partition.h"

#include "server/compiler/analyses/uses.h"
#include "server/compiler/operators/lowering.h"

struct matcher {
    struct program *program;
    struct context *context;
    struct partition *partition;
    const size_t *use_counts; // by value
    struct node **first_user; // by value
    struct builder scratch;   // for the conditions
    struct composite trial;
};

// A library's operator has its domain in its type already.
const char *qualified_type(struct context *context, const char *domain, const char *type) {
    return *domain && !strstr(type, "::") ? format(context, "%s::%s", domain, type) : type;
}

const struct call *composite_first(const struct composite *composite) {
    const struct call *step = composite->steps;
    while (!step->node)
        step++;
    return step;
}

const struct call *composite_last(const struct composite *composite) {
    const struct call *step = &composite->steps[MAX_PATTERN_STEPS - 1];
    while (!step->node)
        step--;
    return step;
}

static void check_tensor(struct context *context, const struct value *value) {
    if (value && value->image && value->image->container)
        refuse(context, "it works on sequences or optionals");
}

// Later operators may need these values while they are being compiled.
static void check_result(struct context *context, const struct value *value) {
    check_tensor(context, value);
    if (value->image && (value->image->is_constant || value->image->elements))
        refuse(context, "its result follows from constants and shapes");
    if (shape_max_count(value->shape) == 0)
        refuse(context, "its result is empty");
}

static void check_step(const struct matcher *m, const struct node *node, bool is_last) {
    if (node->onnx->quantized && !m->trial.pattern->takes_quantized)
        refuse(m->context, "it is quantized");
    if (node->regions.count > 0)
        refuse(m->context, "it has subgraphs");
    for_each (input, node->inputs)
        check_tensor(m->context, input);
    for_each (output, node->outputs)
        check_result(m->context, output);
    if (node->outputs.count > 1 && (!is_last || m->trial.pattern->lower))
        refuse(m->context, "%s has several outputs", node->onnx->type);
    if (!is_last && m->use_counts[node->outputs.at[0]->id] > 1)
        refuse(m->context, "the result of %s has other uses too", node->onnx->type);
}

static void check_trial(void *argument) {
    struct matcher *m = argument;
    const struct call *last = composite_last(&m->trial);
    for (const struct call *step = m->trial.steps; step <= last; step++)
        if (step->node)
            check_step(m, step->node, step == last);
    if (m->trial.pattern->check)
        m->trial.pattern->check(&m->scratch, &m->trial);
}

// Shorter trials come later, so an operator keeps the reason that concerns it most.
static bool accept_trial(struct matcher *m) {
    const char *reason = context_catch_refusal(m->context, check_trial, m);
    struct composite *composite =
        reason ? NULL : duplicate(m->context, &m->trial, 1, sizeof m->trial);
    for (size_t i = 0; i < MAX_PATTERN_STEPS; i++) {
        if (!m->trial.steps[i].node)
            continue;
        struct placement *placement = placement_of(m->partition, m->trial.steps[i].node);
        placement->composite = composite;
        if (reason)
            note_near_miss(m->context, placement, m->trial.pattern, reason);
    }
    return !reason;
}

static struct node *next_in_chain(const struct matcher *m, const struct node *node) {
    struct node *user = node->outputs.count > 0 ? m->first_user[node->outputs.at[0]->id] : NULL;
    return user && !placement_of(m->partition, user)->composite ? user : NULL;
}

// Matches the steps from `index` on, of which the first that is present must be `node`.
static bool match_from(struct matcher *m, size_t index, struct node *node, bool has_begun) {
    const struct pattern_step *step = &m->trial.pattern->steps[index];
    if (index == MAX_PATTERN_STEPS || !step->types)
        return has_begun && accept_trial(m);
    if (node &&
        has_word(step->types, qualified_type(m->context, node->onnx->domain, node->onnx->type))) {
        m->trial.steps[index] = call_of(&m->scratch, node);
        m->trial.steps[index].inputs = node->inputs;
        m->trial.steps[index].outputs = node->outputs;
        if (match_from(m, index + 1, next_in_chain(m, node), true))
            return true;
        m->trial.steps[index] = (struct call){0};
    }
    return step->is_optional && match_from(m, index + 1, node, has_begun);
}

static void match_at(struct matcher *m, struct node *node) {
    const struct backend *backend = m->program->options.backend;
    for (size_t i = 0; i < backend->pattern_count; i++) {
        m->trial = (struct composite){.pattern = &backend->patterns[i]};
        if (match_from(m, 0, node, false))
            return;
    }
}

void match_patterns(struct program *program, struct partition *partition) {
    struct context *context = program->context;
    struct matcher *m = NEW(context, struct matcher);
    *m = (struct matcher){program,
                          context,
                          partition,
                          analysis_uses(program)->count,
                          NEW_ARRAY(context, struct node *, program->graph.value_count),
                          builder_for(program, NEW(context, struct region))};
    for_each (node, program->graph.body->nodes) {
        for_each (input, node->inputs) {
            if (input && !m->first_user[input->id])
                m->first_user[input->id] = node;
        }
    }
    for_each (node, program->graph.body->nodes) {
        check_cancelled(context);
        if (!placement_of(partition, node)->composite)
            match_at(m, node);
    }
}
