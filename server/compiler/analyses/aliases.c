// Lets a stored view share its source's memory. Routines read and write whole buffers, so without
// this a copy would stand between each two of them, and behind the last.
#include "server/compiler/analyses/aliases.h"

#include "server/compiler/ir/address.h"

// The buffer that has the view's elements in the same order and no others, or null.
static struct value *identical_source(struct context *context, const struct node *node) {
    const struct value *value = node->outputs.at[0];
    if (node->view->padded_axes)
        return NULL;
    struct address address = address_of(context, node->inputs.at[0], node->view->source);
    struct value *base = address.base;
    if (base->is_folded || (base->producer && !base->is_stored) ||
        shape_count(context, base->shape) != shape_count(context, value->shape))
        return NULL;
    const struct expr *own = element_offset(context, value, shape_index(value->shape));
    return expr_recombine(address.offset) == own ? base : NULL;
}

struct value *memory_of(const struct aliases *aliases, struct value *value) {
    while (aliases->shared_with[value->id])
        value = aliases->shared_with[value->id];
    return value;
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    const struct region *body = program->graph.body;
    size_t count = program->graph.value_count;
    struct aliases aliases = {NEW_ARRAY(context, struct value *, count),
                              NEW_ARRAY(context, bool, count), count};
    bool *is_callers = NEW_ARRAY(context, bool, count);
    for_each (parameter, body->parameters)
        is_callers[parameter->id] = true;
    for_each (result, body->results)
        is_callers[result->id] = true;
    for_each (node, body->nodes) {
        if (node->kind != NODE_VIEW || !node->outputs.at[0]->is_stored)
            continue;
        struct value *value = node->outputs.at[0], *source = identical_source(context, node);
        source = source ? memory_of(&aliases, source) : NULL;
        if (!source || (is_callers[value->id] && is_callers[source->id]))
            continue;
        if (is_callers[value->id])
            aliases.shared_with[source->id] = value;
        else
            aliases.shared_with[value->id] = source;
        aliases.needs_no_kernel[value->id] = true;
    }
    return duplicate(context, &aliases, 1, sizeof aliases);
}

static bool agrees(const void *kept, const void *fresh) {
    const struct aliases *before = kept, *now = fresh;
    return memcmp(before->shared_with, now->shared_with,
                  before->value_count * sizeof(struct value *)) == 0;
}

const struct analysis aliases_analysis = {.name = "aliases", .compute = compute, .agrees = agrees};
