// The analysis `images`.
#include "server/compiler/analyses/images.h"

#include "server/compiler/analyses/graph.h"

static bool only_rearranges(const struct node *node) {
    return node && node->kind == NODE_VIEW && node->view->has_inverse && !node->view->padded_axes &&
           !node->view->cropped_axes &&
           shape_max_count(node->inputs.at[0]->shape) ==
               shape_max_count(node->outputs.at[0]->shape);
}

// The value that this one has its elements from, or null.
static struct value *predecessor_of(struct value *value) {
    if (value_replacement(value) != value)
        return value_replacement(value);
    return only_rearranges(value_computer(value)) ? value->producer->inputs.at[0] : NULL;
}

// It notes the result all along the way, so that a long chain of views is followed once.
static struct value *find_original(struct value **originals, struct value *value) {
    struct value *original = value;
    while (!originals[original->id] && predecessor_of(original))
        original = predecessor_of(original);
    original = originals[original->id] ? originals[original->id] : original;
    for (; value && !originals[value->id]; value = predecessor_of(value))
        originals[value->id] = original;
    return original;
}

static struct value **find_originals(struct program *program) {
    struct value **originals =
        NEW_ARRAY(program->context, struct value *, program->graph.value_count);
    struct region_tree tree = region_tree_of(program->context, program->graph.body);
    for_each (nested, tree) {
        for_each (parameter, nested->region->parameters)
            find_original(originals, parameter);
        for_each (node, nested->region->nodes) {
            for_each (output, node->outputs)
                find_original(originals, output);
        }
    }
    return originals;
}

// By the number of the model's value.
static struct values *list_images(struct program *program, struct region *body) {
    const struct model_graph *graph = analysis_graph(program);
    struct values *images = NEW_ARRAY(program->context, struct values, graph->values.count);
    struct region_tree tree = region_tree_of(program->context, body);
    for_each (nested, tree) {
        for_each (lowered, nested->region->lowered) {
            size_t number = model_value_number(graph, lowered.value);
            if (number != NO_NUMBER && !lowered.image->container)
                push(program->context, &images[number], lowered.image);
        }
    }
    return images;
}

// The output of an operator that does nothing is never lowered again, but the sketch has its twin.
static void adopt_twins(struct program *program, struct values *images) {
    const struct values *sketched = list_images(program, program->sketch);
    struct values *by_sketch =
        NEW_ARRAY(program->context, struct values, program->graph.value_count);
    for (size_t number = 0; number < analysis_graph(program)->values.count; number++) {
        if (sketched[number].count != 1)
            continue;
        struct values *twins = &by_sketch[sketched[number].at[0]->id];
        if (images[number].count > 0)
            *twins = images[number];
        else
            images[number] = *twins;
    }
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    struct values *images = list_images(program, program->graph.body);
    adopt_twins(program, images);
    struct value **originals = find_originals(program);
    struct value_numbers *held =
        NEW_ARRAY(context, struct value_numbers, program->graph.value_count);
    for (size_t number = 0; number < analysis_graph(program)->values.count; number++) {
        for_each (image, images[number])
            push(context, &held[find_original(originals, image)->id], number);
    }
    return duplicate(context, &(struct images){originals, held}, 1, sizeof(struct images));
}

const struct analysis images_analysis = {
    .name = "images", .needs = GRAPH_ANALYSIS, .compute = compute};
