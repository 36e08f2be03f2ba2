// The analysis `shapes`: a view of the types that the pass `infer` has given the values.
#include "server/compiler/analyses/shapes.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/base/text.h"
#include "server/compiler/operators/containers.h"

void put_type(struct row row, struct context *context, const struct value *value) {
    if (!has_column(row, "dtype") || value->dtype == DTYPE_NONE)
        return;
    struct text sizes = {.context = context};
    for (int axis = 0; axis < value->shape.rank; axis++)
        text_add_item(&sizes, ",", expr_full_text(value->shape.at[axis]));
    put_text(row, "dtype", dtype_name(value->dtype));
    put_text(row, "shape", format(context, "[%s]", text_string(&sizes)));
    put_integer(row, "elements", shape_max_count(value->shape));
}

static void describe(struct program *program, struct report *report) {
    for_each (value, analysis_graph(program)->values) {
        struct row row = value_row(report, value);
        if (!value->is_folded && value->image && value->image->container)
            put_text(row, "dtype", value->image->container->is_sequence ? "sequence" : "optional");
        else
            put_type(row, program->context, value);
    }
}

static const struct column columns[] = {
    {VALUES, "dtype", COMPILER_TEXT, "Its element type; empty in a branch that is never taken"},
    {VALUES, "shape", COMPILER_TEXT, "Its sizes, as expressions of the free dimensions"},
    {VALUES, "elements", COMPILER_INTEGER, "The most elements that it can have"},
    {0},
};

const struct analysis shapes_analysis = {
    .name = "shapes",
    .needs = GRAPH_ANALYSIS,
    .after = "infer",
    .columns = columns,
    .describe = describe,
};
