// The analysis `calls`.
#include "server/compiler/analyses/calls.h"

#include "server/compiler/analyses/report.h"
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"

struct search {
    struct context *context;
    struct table functions; // by domain, name and overload
    struct table edges;     // by caller and callee
    struct call_graph *graph;
};

static void **function_slot(struct search *search, const char *domain, const char *name,
                            const char *overload) {
    struct text key = {.context = search->context};
    text_add(&key, "%s%c%s%c%s", domain, 0, name, 0, overload);
    return table_slot(&search->functions, key.chars, key.size);
}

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
        const struct onnx_operator *onnx = node->onnx;
        const struct function *callee =
            *function_slot(search, onnx->domain, onnx->type, onnx->overload);
        if (callee)
            count_call(search, (struct call_edge){caller, callee});
        for_each (inner, node->regions)
            find_calls(search, caller, inner);
    }
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    struct search search = {
        context, {.context = context}, {.context = context}, NEW(context, struct call_graph)};
    struct function *functions = program->functions.at;
    for (size_t i = 0; i < program->functions.count; i++)
        *function_slot(&search, functions[i].domain, functions[i].name, functions[i].overload) =
            &functions[i];
    find_calls(&search, NULL, program->graph.body);
    for (size_t i = 0; i < program->functions.count; i++)
        if (functions[i].body)
            find_calls(&search, &functions[i], functions[i].body);
    return search.graph;
}

static const char *function_text(struct context *context, const struct function *function) {
    if (!function)
        return NULL;
    return format(context, "%s::%s%s%s", function->domain, function->name,
                  *function->overload ? ":" : "", function->overload);
}

static void describe(struct program *program, struct report *report) {
    for_each (edge, *analysis_calls(program)) {
        struct row row = next_row(report, "calls");
        put_text(row, "caller", function_text(program->context, edge->caller));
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
