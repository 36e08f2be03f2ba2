// Runs each operator's definition.
#include "server/compiler/operators/lowering.h"

#include "server/compiler/operators/containers.h"
#include "server/compiler/operators/quantization.h"

struct value *lowered_form(struct value *value) {
    return !value || value->is_folded ? value : value->image;
}

struct call call_of(struct builder *b, const struct node *node) {
    const struct definition *definition = node->onnx->definition;
    return (struct call){
        .builder = b, .node = node, .version = definition->since, .variant = definition->variant};
}

static void set_image(struct value *value, struct value *image) {
    value->image = image;
    value->dtype = image ? image->dtype : DTYPE_NONE;
    value->shape = image ? image->shape : (struct tuple){0};
}

static void note_image(struct builder *b, struct value *value, struct value *image) {
    set_image(value, image);
    push(b->context, &b->region->lowered, (struct lowered){value, image});
}

static void check_supported(struct context *context, const struct value *value) {
    if (!dtype_is(value->dtype, CLASS_ANY))
        refuse(context, "kiln doesn't support tensors of %s", dtype_name(value->dtype));
}

// Returns the first narrow type that it met, or float.
static enum dtype widen_inputs(struct call *call) {
    enum dtype narrow = DTYPE_FLOAT;
    for (size_t i = 0; i < call->inputs.count; i++) {
        struct value *x = call->inputs.at[i];
        if (x && dtype_is(x->dtype, CLASS_FLOAT) && !dtype_is_native(x->dtype)) {
            narrow = narrow == DTYPE_FLOAT ? x->dtype : narrow;
            call->inputs.at[i] = cast(call->builder, x, DTYPE_FLOAT);
        }
    }
    return narrow;
}

static void lower_node(void *argument) {
    struct call *call = argument;
    struct builder *b = call->builder;
    const struct node *node = call->node;
    const struct definition *definition = node->onnx->definition;
    struct blame blame;
    blame_node(b->context, &blame, node);
    b->source = node;
    for_each (value, node->inputs) {
        if (value && !lowered_form(value)->container)
            check_supported(b->context, value);
        else if (value && !(definition->flags & TAKES_CONTAINERS))
            refuse(b->context, "input %zu should be a tensor, but is %s", call->inputs.count,
                   kind_text(lowered_form(value)));
        push(b->context, &call->inputs, lowered_form(value));
    }
    while (call->outputs.count < node->outputs.count)
        push(b->context, &call->outputs, NULL);
    enum dtype narrow = definition->flags & KEEPS_TYPES ? DTYPE_FLOAT : widen_inputs(call);
    set_output(call, 0, (node->onnx->quantized ? lower_quantized : definition->lower)(b, call));
    for (size_t i = 0; i < node->outputs.count; i++) {
        struct value *output = call->outputs.at[i];
        if (!output)
            refuse(b->context, "it has %zu outputs, but gives only %zu", node->outputs.count, i);
        output = output->container ? output : abbreviate_sizes(b, output);
        note_image(b, node->outputs.at[i],
                   output->dtype == DTYPE_FLOAT ? cast(b, output, narrow) : output);
    }
    blame_end(&blame);
}

static bool is_lost(struct value *value, const struct region *region) {
    return value && !lowered_form(value) && value->producer && value->producer->region == region;
}

// A value that only a subgraph uses counts too.
static bool depends_on_fault(const struct node *node, const struct region *outermost) {
    bool depends = false;
    for_each (input, node->inputs)
        depends |= is_lost(input, outermost);
    for_each (region, node->regions) {
        for_each (result, region->results)
            depends |= is_lost(result, outermost);
        for_each (inner, region->nodes)
            depends |= depends_on_fault(inner, outermost);
    }
    return depends;
}

static void lower_or_note(struct call *call, struct strings *faults) {
    struct context *context = call->builder->context;
    bool is_skipped = faults->count > 0 && depends_on_fault(call->node, call->node->region);
    const char *fault = is_skipped ? NULL : context_catch_refusal(context, lower_node, call);
    if (fault)
        push(context, faults, fault);
    for (size_t i = 0; (fault || is_skipped) && i < call->node->outputs.count; i++)
        set_image(call->node->outputs.at[i], NULL);
}

// Containers may leave an operator's subgraph, but not the model's graph.
static struct value *checked_result(struct builder *b, struct value *result,
                                    struct strings *faults) {
    struct value *image = lowered_form(result);
    if (image && !image->container)
        check_supported(b->context, result);
    if (!image || !image->container || b->source)
        return image;
    const char *fault =
        format(b->context,
               "output '%s' is %s, but an artifact gives only tensors\n"
               "  make it one in the model, as with ConcatFromSequence or SequenceAt",
               printable(b->context, result->name ? result->name : ""), kind_text(image));
    if (!faults)
        refuse(b->context, "%s", fault);
    push(b->context, faults, fault);
    return NULL;
}

struct values lower_region(struct builder *b, const struct region *region, struct values arguments,
                           struct strings *faults) {
    if (arguments.count != region->parameters.count)
        refuse(b->context, "its subgraph has %zu inputs, but needs %zu", region->parameters.count,
               arguments.count);
    const struct node *outer_source = b->source;
    for (size_t i = 0; i < arguments.count; i++)
        note_image(b, region->parameters.at[i], arguments.at[i]);
    for_each (node, region->nodes) {
        check_cancelled(b->context);
        struct call call = call_of(b, node);
        if (faults)
            lower_or_note(&call, faults);
        else
            lower_node(&call);
    }
    b->source = outer_source;
    struct values results = {0};
    for_each (result, region->results)
        push(b->context, &results, checked_result(b, result, faults));
    return results;
}
