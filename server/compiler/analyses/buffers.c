// Matches buffers with the model's values.
#include "server/compiler/analyses/buffers.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/liveness.h"
#include "server/compiler/analyses/shapes.h"

static bool only_rearranges(const struct node *node) {
    return node && node->kind == NODE_VIEW && node->view->has_inverse && !node->view->padded_axes &&
           shape_max_count(node->inputs.at[0]->shape) ==
               shape_max_count(node->outputs.at[0]->shape);
}

// The first value that has the same elements, after the passes' replacements.
static const struct value *original_of(const struct value *value) {
    for (;;) {
        if (!value->is_folded && value->image)
            value = value->image;
        else if (only_rearranges(value_computer(value)))
            value = value->producer->inputs.at[0];
        else
            return value;
    }
}

// By original value: the model's values that have its elements, in order.
static struct values *list_candidates(struct program *program) {
    struct context *context = program->context;
    struct values *candidates = NEW_ARRAY(context, struct values, program->graph.value_count);
    struct region_tree tree = region_tree_of(context, program->graph.body);
    for_each (nested, tree) {
        for_each (lowered, nested->region->lowered)
            push(context, &candidates[original_of(lowered.image)->id], lowered.value);
    }
    return candidates;
}

// Of several buffers with the same elements, an output takes the last candidate. Any other takes
// the one whose operator made it, or else the first.
static size_t take_candidate(const struct model_graph *graph, struct values candidates,
                             const struct value *buffer, bool is_output, bool *is_taken) {
    size_t chosen = NO_NUMBER, maker = model_node_number(graph, buffer->producer);
    for_each (candidate, candidates) {
        size_t number = model_value_number(graph, candidate);
        if (number == NO_NUMBER || is_taken[number])
            continue;
        if (chosen == NO_NUMBER || is_output ||
            (maker != NO_NUMBER && model_node_number(graph, candidate->producer) == maker))
            chosen = number;
    }
    if (chosen != NO_NUMBER)
        is_taken[chosen] = true;
    return chosen;
}

static struct row add_temporary(struct program *program, struct report *report,
                                const struct value *buffer, size_t number) {
    struct row row = {report, VALUES, number};
    put_row(row, "value", row);
    put_row(row, "node", node_row(report, buffer->producer));
    put_text(row, "kind", "temporary");
    put_type(row, program->context, buffer);
    return row;
}

const struct row *buffer_rows(struct program *program, struct report *report) {
    struct context *context = program->context;
    const struct model_graph *graph = analysis_graph(program);
    const struct values *candidates = list_candidates(program);
    const struct region *body = program->graph.body;
    struct row *rows = NEW_ARRAY(context, struct row, program->graph.value_count);
    bool *is_taken = NEW_ARRAY(context, bool, graph->values.count);
    struct values lists[] = {body->parameters, body->results, analysis_liveness(program)->values};
    size_t next = graph->values.count;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for_each (buffer, lists[i]) {
            if (buffer->is_folded || rows[buffer->id].table)
                continue;
            size_t number = take_candidate(graph, candidates[original_of(buffer)->id], buffer,
                                           i == 1, is_taken);
            rows[buffer->id] = number == NO_NUMBER ? add_temporary(program, report, buffer, next++)
                                                   : (struct row){report, VALUES, number};
        }
    }
    return rows;
}
