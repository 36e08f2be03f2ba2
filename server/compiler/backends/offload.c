// The operator that stands for an offload.
#include "server/compiler/backends/partition.h"

#include "server/compiler/operators/lowering.h"

// kiln lowers the operators too. That types their values, and makes the checks on sizes that a run
// needs. The rest of it is dead once the back end's values have taken its place.
static void lower_members(struct builder *b, const struct offload *offload) {
    struct region members = {0};
    for_each (composite, offload->composites) {
        for (size_t i = 0; i < MAX_PATTERN_STEPS; i++)
            if (composite->steps[i].node)
                push(b->context, &members.nodes, (struct node *)composite->steps[i].node);
    }
    lower_region(b, &members, (struct values){0}, NULL);
}

static struct values lowered_forms(struct context *context, struct values values) {
    struct values forms = {0};
    for_each (value, values)
        push(context, &forms, lowered_form(value));
    return forms;
}

static struct value *lower_composite(struct builder *b, struct composite composite) {
    for (struct call *step = composite.steps; step < composite.steps + MAX_PATTERN_STEPS; step++) {
        step->builder = b;
        step->inputs = lowered_forms(b->context, step->inputs);
        step->outputs = lowered_forms(b->context, step->outputs);
    }
    return composite.pattern->lower(b, &composite);
}

static struct value *lower_offload(struct builder *b, struct call *call) {
    const struct backend *backend = b->program->options.backend;
    const struct offload *offload = call->node->offload;
    if (backend->merges && !backend->lower)
        defect(b->context, "the back end '%s' merges, but lowers only patterns", backend->name);
    lower_members(b, offload);
    if (!backend->lower)
        return lower_composite(b, *offload->composites.at[0]);
    call->outputs = backend->lower(b, offload);
    return call->outputs.at[0];
}

static const struct definition offload_definition = {.type = "Offload",
                                                     .max_inputs = VARIADIC,
                                                     .attributes = "",
                                                     .lower = lower_offload,
                                                     .flags = KEEPS_TYPES};

// In messages and comments it goes by its first operator's place, and its first pattern's name.
// That may be an operator's name too, so a domain of its own keeps it from being taken for one.
struct node *offload_operator(struct context *context, struct offload *offload) {
    const struct composite *first = offload->composites.at[0];
    const struct onnx_operator *onnx = composite_first(first)->node->onnx;
    struct node *node = node_new(context, NODE_OPERATOR);
    node->onnx = NEW(context, struct onnx_operator);
    *node->onnx = (struct onnx_operator){.domain = "kiln.offload",
                                         .type = first->pattern->name,
                                         .definition = &offload_definition,
                                         .position = onnx->position,
                                         .origin = onnx->origin};
    node->offload = offload;
    node->inputs = offload->inputs;
    for_each (output, offload->outputs)
        node_add_output(context, node, output);
    return node;
}
