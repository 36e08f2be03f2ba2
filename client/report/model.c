// Indexes the tables of the analysis `graph`.
#include "client/report/model.h"

#include "client/base/error.h"

enum { MAX_REGION_DEPTH = 256 };

static bool open_list(struct value_list *list, const kiln_report *report, const char *table,
                      const char *key, size_t key_count) {
    list->values = kiln_report_find(report, table, "value");
    list->names = kiln_report_find(report, table, "name");
    return row_index_build(&list->index, kiln_report_find(report, table, key), key_count);
}

static bool build_indices(struct model *model) {
    const kiln_report *report = model->report;
    return open_list(&model->inputs, report, "inputs", "node", model->node_count) &&
           open_list(&model->parameters, report, "parameters", "region", model->region_count) &&
           open_list(&model->results, report, "results", "region", model->region_count) &&
           row_index_build(&model->outputs, model->producers, model->node_count) &&
           row_index_build(&model->subgraphs, kiln_report_find(report, "regions", "node"),
                           model->node_count) &&
           row_index_build(&model->members, kiln_report_find(report, "nodes", "region"),
                           model->region_count);
}

static bool nests_properly(const struct model *model, size_t region, int depth) {
    for_each_row (node, model->members, region) {
        for_each_row (inner, model->subgraphs, node) {
            if (inner <= region || depth == MAX_REGION_DEPTH ||
                !nests_properly(model, inner, depth + 1))
                return false;
        }
    }
    return true;
}

bool model_open(struct model *model, const kiln_report *report, struct kiln_error *error) {
    *model = (struct model){
        .report = report,
        .node_count = row_count(report, "nodes"),
        .value_count = row_count(report, "values"),
        .region_count = row_count(report, "regions"),
        .names = kiln_report_find(report, "nodes", "name"),
        .operators = kiln_report_find(report, "nodes", "op"),
        .producers = kiln_report_find(report, "values", "node"),
        .value_names = kiln_report_find(report, "values", "value_name"),
        .kinds = kiln_report_find(report, "values", "kind"),
    };
    if (!build_indices(model))
        return fail_memory(error);
    return (model->region_count > 0 && nests_properly(model, 0, 0)) ||
           fail(error, KILN_MISUSED, "the report has no well-formed graph");
}

void model_close(struct model *model) {
    row_index_free(&model->inputs.index);
    row_index_free(&model->parameters.index);
    row_index_free(&model->results.index);
    row_index_free(&model->outputs);
    row_index_free(&model->subgraphs);
    row_index_free(&model->members);
}

size_t model_producer(const struct model *model, size_t value) {
    return key_at(model->producers, value, model->node_count);
}

size_t model_listed_value(const struct model *model, const struct value_list *list, size_t row) {
    return key_at(list->values, row, model->value_count);
}

bool model_is_constant(const struct model *model, size_t value) {
    return same_text(text_at(model->kinds, value), "constant");
}
