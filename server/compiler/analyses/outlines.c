// Finds the nodes and the inputs of each kernel.
#include "server/compiler/analyses/outlines.h"

struct survey {
    struct context *context;
    struct outlines *outlines;
    const struct outline **met_by; // by value: the last outline that came across it
};

// Returns whether the anchor lies at or below `node`.
static bool add_node(struct survey *survey, struct outline *outline, struct node *node) {
    bool leads_to_anchor = node_is_anchor(node);
    if (leads_to_anchor)
        outline->anchor = node;
    for_each (input, node->inputs) {
        if (survey->met_by[input->id] == outline)
            continue;
        survey->met_by[input->id] = outline;
        if (!input->is_stored && value_computer(input)) {
            leads_to_anchor |= add_node(survey, outline, input->producer);
        } else {
            push(survey->context, &outline->inputs, input);
            survey->outlines->readers[input->id]++;
        }
    }
    if (leads_to_anchor && node->kind == NODE_VIEW)
        push(survey->context, &outline->anchor_views, node);
    push(survey->context, &outline->nodes, node);
    return leads_to_anchor;
}

static void survey_region(struct survey *survey, const struct region *region) {
    for_each (node, region->nodes) {
        struct value *root = node->outputs.count > 0 ? node->outputs.at[0] : NULL;
        if (root && !root->is_stored)
            continue;
        struct outline *outline = NEW(survey->context, struct outline);
        outline->root = root;
        add_node(survey, outline, node);
        if (root)
            survey->outlines->of[root->id] = outline;
        for_each (inner, node->regions)
            survey_region(survey, inner);
    }
    for_each (result, region->results)
        survey->outlines->readers[result->id]++;
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    size_t count = program->graph.value_count;
    struct outlines *outlines = NEW(context, struct outlines);
    outlines->value_count = count;
    outlines->of = NEW_ARRAY(context, const struct outline *, count);
    outlines->readers = NEW_ARRAY(context, size_t, count);
    survey_region(
        &(struct survey){context, outlines, NEW_ARRAY(context, const struct outline *, count)},
        program->graph.body);
    return outlines;
}

static bool agrees(const void *kept, const void *fresh) {
    const struct outlines *before = kept, *now = fresh;
    for (size_t id = 0; id < before->value_count; id++) {
        const struct outline *was = before->of[id], *is = now->of[id];
        if (before->readers[id] != now->readers[id] || !was != !is ||
            (was && (was->anchor != is->anchor || was->nodes.count != is->nodes.count)))
            return false;
    }
    return true;
}

const struct analysis outlines_analysis = {
    .name = "outlines", .compute = compute, .agrees = agrees};
