// The analysis `calls`.
#include "server/compiler/analyses/calls.h"

#include "server/compiler/analyses/report.h"
#include "server/compiler/base/table.h"
#include "server/compiler/library/library.h"
#include "server/compiler/operators/resolver.h"

struct search {
    struct context *context;
    const struct program *program;
    struct table edges; // by caller and callee
    struct call_graph *graph;
};

static void count_call(struct search *search, struct call_edge call) {
    void **slot = table_slot(&search->edges, &call, sizeof call);
    if (!*slot) {
        *slot = duplicate(search->context, &call, 1, sizeof call);
        push(search->context, search->graph, *slot);
    }
    ((struct call_edge *)*slot)->count++;
}

static void find_calls(struct search *search, const struct function *caller,
                       const struct region *region) {
    for_each (node, region->nodes) {
        const struct function *callee = find_function(search->program, node->onnx);
        if (callee)
            count_call(search, (struct call_edge){caller, callee});
        for_each (inner, node->regions)
            find_calls(search, caller, inner);
    }
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    struct search search = {
        context, program, {.context = context}, NEW(context, struct call_graph)};
    find_calls(&search, NULL, program->graph.body);
    for_each (library, program->libraries) {
        for_each (function, library->functions) {
            if (function->body)
                find_calls(&search, function, function->body);
        }
    }
    return search.graph;
}

static void describe(struct program *program, struct report *report) {
    for_each (edge, *analysis_calls(program)) {
        struct row row = next_row(report, "calls");
        put_text(row, "caller",
                 edge->caller ? function_text(program->context, edge->caller) : NULL);
        put_text(row, "callee", function_text(program->context, edge->callee));
        put_integer(row, "count", (int64_t)edge->count);
    }
}

static const struct column columns[] = {
    {"calls", "caller", COMPILER_TEXT, "The function that calls; empty for the model's graph"},
    {"calls", "callee", COMPILER_TEXT, "The function that it calls"},
    {"calls", "count", COMPILER_INTEGER, "How many of its nodes do so"},
    {0},
};

const struct analysis calls_analysis = {
    .name = "calls",
    .after = "import",
    .is_lasting = true,
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
