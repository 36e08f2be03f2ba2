// The analysis `control`. It reads the primitives that `infer` has sketched.
#include "server/compiler/analyses/control.h"

#include "server/compiler/analyses/dataflow.h"
#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/report.h"

// Backward: whether a value decides a branch, a loop or a size.
struct steering {
    struct dataflow flow;
    bool *steers; // by value
};

static bool join_steering(struct dataflow *flow, struct value *to, struct value *from,
                          bool widens) {
    (void)widens;
    bool *steers = ((struct steering *)flow)->steers, was = steers[to->id];
    steers[to->id] |= steers[from->id];
    return steers[to->id] != was;
}

static void transfer_steering(struct dataflow *flow, const struct node *node) {
    bool *steers = ((struct steering *)flow)->steers;
    if (node->kind == NODE_LOOP)
        steers[node->regions.at[0]->parameters.at[1]->id] = true;
    if (node->kind == NODE_IF || node->kind == NODE_LOOP || node->kind == NODE_MEASURE) {
        steers[node->inputs.at[0]->id] = true;
        return;
    }
    for_each (output, node->outputs) {
        for_each (input, node->inputs)
            join_steering(flow, input, output, false);
    }
}

static const bool *find_steering(struct program *program) {
    struct steering steering = {{program->context, transfer_steering, join_steering},
                                NEW_ARRAY(program->context, bool, program->graph.value_count)};
    solve_backward(&steering.flow, program->sketch);
    return steering.steers;
}

static bool is_loop_body(const struct nested_region *nested) {
    return nested->owner && nested->owner->kind == NODE_LOOP;
}

const struct expr *region_runs(struct context *context, const struct nested_region *nested) {
    const struct expr *runs = expr_constant(context, 1);
    for (; nested; nested = nested->parent)
        if (is_loop_body(nested) && nested->owner->expr)
            runs = expr_mul(runs, nested->owner->expr);
    return runs;
}

static bool is_in_unbounded_loop(const struct nested_region *nested) {
    while (nested && (!is_loop_body(nested) || nested->owner->expr))
        nested = nested->parent;
    return nested != NULL;
}

// An operator runs once for each time that its first output is lowered.
static void count_runs(struct program *program, const struct nested_region *nested,
                       const bool *steers, struct node_control *controls) {
    const struct model_graph *graph = analysis_graph(program);
    const struct expr *runs = region_runs(program->context, nested);
    for_each (lowered, nested->region->lowered) {
        const struct node *producer = lowered.value->producer;
        size_t number = model_node_number(graph, producer);
        if (number == NO_NUMBER || model_value_number(graph, lowered.value) == NO_NUMBER)
            continue;
        struct node_control *control = &controls[number];
        control->steers |= steers[lowered.image->id];
        control->is_unbounded |= is_in_unbounded_loop(nested);
        if (lowered.value == producer->outputs.at[0])
            control->runs = expr_add(control->runs, runs);
    }
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    const struct model_graph *graph = analysis_graph(program);
    struct node_control *controls = NEW_ARRAY(context, struct node_control, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++)
        controls[i].runs = expr_constant(context, 0);
    const bool *steers = find_steering(program);
    struct region_tree tree = region_tree_of(context, program->sketch);
    for_each (nested, tree) {
        count_runs(program, nested, steers, controls);
        size_t owner = model_node_number(graph, nested->owner);
        if (owner != NO_NUMBER && is_loop_body(nested) && !controls[owner].loop)
            controls[owner].loop = nested->owner;
        else if (owner != NO_NUMBER)
            controls[owner].branches |= nested->owner->kind == NODE_IF;
    }
    return controls;
}

static const char *flow_text(const struct node *node, const struct node_control *control) {
    if (control->loop)
        return "loop";
    if (control->branches)
        return "branch";
    return node->regions.count > 0 && !expr_is(control->runs, 0) ? "resolved" : NULL;
}

static void describe(struct program *program, struct report *report) {
    for_each (nested, analysis_graph(program)->regions) {
        for_each (node, nested->region->nodes) {
            struct row row = node_row(report, node);
            const struct node_control *control = &analysis_control(program)[row.index];
            put_row(row, "within", node_row(report, nested->owner));
            put_text(row, "subgraph", region_attribute(nested));
            put_integer(row, "depth", nested->depth);
            put_text(row, "flow", flow_text(node, control));
            if (control->loop && control->loop->expr)
                put_integer(row, "max_trips", control->loop->expr->high);
            if (!control->is_unbounded)
                put_integer(row, "max_runs", control->runs->high);
            put_truth(row, "steers", control->steers);
        }
    }
}

static const struct column columns[] = {
    {NODES, "within", COMPILER_INTEGER, "The node in whose subgraph it stands"},
    {NODES, "subgraph", COMPILER_TEXT, "Which of that node's subgraphs"},
    {NODES, "depth", COMPILER_INTEGER, "How many subgraphs enclose it"},
    {NODES, "flow", COMPILER_TEXT, "branch, loop, or resolved if the compiler has decided it"},
    {NODES, "max_trips", COMPILER_INTEGER, "The bound on a loop's iterations, if it has one"},
    {NODES, "max_runs", COMPILER_INTEGER, "How often it can run; empty if that has no bound"},
    {NODES, "steers", COMPILER_TRUTH, "Whether a condition, a trip count or a size depends on it"},
    {0},
};

const struct analysis control_analysis = {
    .name = "control",
    .needs = GRAPH_ANALYSIS,
    .after = "infer",
    .is_lasting = true,
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
