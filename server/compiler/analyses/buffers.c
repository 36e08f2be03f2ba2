// Matches buffers with the model's values.
#include "server/compiler/analyses/buffers.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/images.h"
#include "server/compiler/analyses/liveness.h"
#include "server/compiler/analyses/shapes.h"

// Of several buffers with the same elements, an output takes the last candidate. Any other takes
// the one whose operator made it, or else the first.
static size_t take_candidate(const struct model_graph *graph, struct value_numbers candidates,
                             const struct value *buffer, bool is_output, bool *is_taken) {
    size_t chosen = NO_NUMBER, maker = model_node_number(graph, buffer->producer);
    for_each (number, candidates) {
        if (is_taken[number])
            continue;
        if (chosen == NO_NUMBER || is_output ||
            (maker != NO_NUMBER && graph->makers[number] == maker))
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
    const struct images *images = analysis_images(program);
    const struct region *body = program->graph.body;
    struct row *rows = NEW_ARRAY(context, struct row, program->graph.value_count);
    bool *is_taken = NEW_ARRAY(context, bool, graph->values.count);
    struct values lists[] = {body->parameters, body->results, analysis_liveness(program)->values};
    size_t next = graph->values.count;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for_each (buffer, lists[i]) {
            check_cancelled(context);
            if (buffer->is_folded || rows[buffer->id].table)
                continue;
            const struct value *original = images->originals[buffer->id];
            size_t number = take_candidate(graph, images->held[(original ? original : buffer)->id],
                                           buffer, i == 1, is_taken);
            rows[buffer->id] = number == NO_NUMBER ? add_temporary(program, report, buffer, next++)
                                                   : (struct row){report, VALUES, number};
        }
    }
    return rows;
}
