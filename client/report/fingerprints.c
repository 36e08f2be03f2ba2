// Computes fingerprints with FNV-1a. They only guide the search: differences are found in the
// cells.
#include "client/report/fingerprints.h"

#include "client/base/error.h"

#include <stdlib.h>

static const uint64_t offset_basis = 0xcbf29ce484222325, prime = 0x100000001b3;

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * prime;
    return hash;
}

static uint64_t add_number(uint64_t hash, uint64_t number) {
    return add_bytes(hash, &number, sizeof number);
}

static uint64_t add_cell(uint64_t hash, const struct model *model, const char *table,
                         const char *column, size_t row) {
    char buffer[NUMBER_TEXT_SIZE];
    const char *text = cell_text(kiln_report_find(model->report, table, column), row, buffer);
    return add_bytes(hash, text, strlen(text) + 1);
}

static uint64_t add_values(uint64_t hash, const struct fingerprints *prints,
                           const struct value_list *list, size_t key, bool only_constants) {
    for_each_row (row, list->index, key) {
        size_t value = model_listed_value(&prints->model, list, row);
        if (value != NO_ROW && (!only_constants || model_is_constant(&prints->model, value)))
            hash = add_number(hash, prints->of_values[value]);
    }
    return hash;
}

static void hash_region(struct fingerprints *prints, size_t region, uint64_t depth);

static void hash_node(struct fingerprints *prints, size_t node, uint64_t depth) {
    static const char *const parts[] = {"name", "integer", "real", "text", "digest"};
    const struct model *model = &prints->model;
    uint64_t hash = add_cell(offset_basis, model, "nodes", "op", node);
    hash = prints->of_operators[node] = add_cell(hash, model, "nodes", "domain", node);
    hash = add_cell(hash, model, "nodes", "version", node);
    for_each_row (row, prints->attributes, node) {
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            hash = add_cell(hash, model, "attributes", parts[i], row);
    }
    prints->of_layers[node] = add_values(hash, prints, &model->inputs, node, true);
    hash = add_values(hash, prints, &model->inputs, node, false);
    for_each_row (inner, model->subgraphs, node) {
        hash_region(prints, inner, depth + 1);
        hash = add_values(hash, prints, &model->results, inner, false);
    }
    for_each_row (output, model->outputs, node)
        hash = prints->of_values[output] = add_number(hash, 1);
}

static void hash_region(struct fingerprints *prints, size_t region, uint64_t depth) {
    const struct model *model = &prints->model;
    uint64_t hash = add_number(offset_basis, depth);
    for_each_row (row, model->parameters.index, region) {
        size_t value = model_listed_value(model, &model->parameters, row);
        if (value != NO_ROW)
            hash = prints->of_values[value] = add_number(hash, 1);
    }
    for_each_row (node, model->members, region)
        hash_node(prints, node, depth);
}

static int compare_hashes(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

bool fingerprints_open(struct fingerprints *prints, const kiln_report *report,
                       struct kiln_error *error) {
    *prints = (struct fingerprints){0};
    const struct model *model = &prints->model;
    const struct kiln_column *owners = kiln_report_find(report, "attributes", "node");
    if (!owners)
        return fail(error, KILN_MISUSED, "a report lacks the analysis 'attributes'");
    if (!model_open(&prints->model, report, error))
        return false;
    prints->of_operators = calloc(model->node_count + 1, sizeof(uint64_t));
    prints->of_layers = calloc(model->node_count + 1, sizeof(uint64_t));
    prints->of_values = calloc(model->value_count + 1, sizeof(uint64_t));
    prints->sorted = calloc(model->value_count + 1, sizeof(uint64_t));
    if (!prints->of_operators || !prints->of_layers || !prints->of_values || !prints->sorted ||
        !row_index_build(&prints->attributes, owners, model->node_count))
        return fail_memory(error);
    for (size_t value = 0; value < model->value_count; value++)
        prints->of_values[value] = add_cell(offset_basis, model, "values", "digest", value);
    hash_region(prints, 0, 0);
    memcpy(prints->sorted, prints->of_values, model->value_count * sizeof(uint64_t));
    qsort(prints->sorted, model->value_count, sizeof(uint64_t), compare_hashes);
    return true;
}

void fingerprints_close(struct fingerprints *prints) {
    model_close(&prints->model);
    row_index_free(&prints->attributes);
    free(prints->of_operators);
    free(prints->of_layers);
    free(prints->of_values);
    free(prints->sorted);
}

bool fingerprints_include(const struct fingerprints *prints, uint64_t value) {
    return bsearch(&value, prints->sorted, prints->model.value_count, sizeof value, compare_hashes);
}
