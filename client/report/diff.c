// Pairs the nodes of two models from their outputs back, as the graph hash walks them.
//
// Names play no part. Where the two nodes behind a pair of values are unlike, the walk looks a few
// nodes further back on each side, so that a layer that was put in or taken out is one difference.
#include "client/report/differences.h"

#include "client/base/error.h"

#include <stdlib.h>

enum { MAX_SKIPPED_NODES = 8 };

struct walk {
    struct comparison comparison;
    size_t *partners[SIDES]; // by value: the other model's, plus one; 0 until it has one
    struct pair *pending;    // nodes to compare
    size_t pending_count;
    bool *is_paired; // by node of the first model
};

// The place where two values are read.
struct use {
    struct pair nodes;
    struct phrase subject;
};

static const struct model *model_of(const struct walk *walk, int side) {
    return &walk->comparison.sides[side].model;
}

static const char *text_of(const struct walk *walk, int side, const char *table, const char *column,
                           size_t row) {
    return text_at(kiln_report_find(model_of(walk, side)->report, table, column), row);
}

static struct phrase value_text(const struct walk *walk, int side, size_t value) {
    const struct model *model = model_of(walk, side);
    const char *name = text_at(model->value_names, value);
    struct phrase quoted = *name ? phrase("'%s' ", name) : phrase("%s", "");
    size_t producer = model_producer(model, value);
    if (value == NO_ROW)
        return phrase("absent");
    if (model_is_constant(model, value))
        return phrase("%s%s with digest %.12s", quoted.text,
                      text_of(walk, side, "values", "contents", value),
                      text_of(walk, side, "values", "digest", value));
    if (producer == NO_ROW)
        return phrase("the %s '%s'", text_at(model->kinds, value), name);
    return phrase("%sfrom %s", quoted.text, text_of(walk, side, "nodes", "origin", producer));
}

static size_t rank_of(const struct walk *walk, const struct use *use) {
    return use->nodes.at[0] == NO_ROW ? model_of(walk, 0)->node_count : use->nodes.at[0];
}

static void note_values(struct walk *walk, const struct use *use, const char *kind,
                        struct pair values) {
    struct phrase both[SIDES] = {value_text(walk, 0, values.at[0]),
                                 value_text(walk, 1, values.at[1])};
    note_difference(&walk->comparison, rank_of(walk, use), use->nodes, kind, use->subject, both);
}

// The first input of the value's node that isn't a constant, or NO_ROW.
static size_t step_back(const struct model *model, size_t value) {
    size_t node = model_producer(model, value);
    if (node == NO_ROW)
        return NO_ROW;
    for_each_row (row, model->inputs.index, node) {
        size_t input = model_listed_value(model, &model->inputs, row);
        if (input != NO_ROW && !model_is_constant(model, input))
            return input;
    }
    return NO_ROW;
}

enum likeness { UNLIKE, SAME_OPERATOR, SAME_LAYER, SAME_VALUE };

static enum likeness likeness_of(const struct walk *walk, struct pair values) {
    const struct fingerprints *a = &walk->comparison.sides[0], *b = &walk->comparison.sides[1];
    if (walk->partners[0][values.at[0]] == values.at[1] + 1 ||
        a->of_values[values.at[0]] == b->of_values[values.at[1]])
        return SAME_VALUE;
    size_t x = model_producer(&a->model, values.at[0]), y = model_producer(&b->model, values.at[1]);
    if (x == NO_ROW || y == NO_ROW || a->of_operators[x] != b->of_operators[y])
        return UNLIKE;
    return a->of_layers[x] == b->of_layers[y] ? SAME_LAYER : SAME_OPERATOR;
}

// Whether the two nodes are unlike only in themselves, since what lies behind them is alike.
static bool is_replacement(const struct walk *walk, struct pair values, enum likeness rival) {
    struct pair behind = {
        {step_back(model_of(walk, 0), values.at[0]), step_back(model_of(walk, 1), values.at[1])}};
    return behind.at[0] != NO_ROW && behind.at[1] != NO_ROW && likeness_of(walk, behind) >= rival;
}

// Returns the nearest pair, going back on one side, that is more alike than any before it.
static struct pair find_likest(const struct walk *walk, struct pair values) {
    struct pair best = values, reached[SIDES] = {values, values};
    enum likeness most = likeness_of(walk, values);
    for (int steps = 0; steps < MAX_SKIPPED_NODES && most < SAME_VALUE; steps++) {
        for (int side = 0; side < SIDES; side++) {
            size_t *value = &reached[side].at[side];
            *value = step_back(model_of(walk, side), *value);
            if (*value != NO_ROW && likeness_of(walk, reached[side]) > most) {
                best = reached[side];
                most = likeness_of(walk, best);
            }
        }
    }
    return is_replacement(walk, values, most) ? values : best;
}

static void note_skipped(struct walk *walk, const struct use *use, int side, size_t from,
                         size_t to) {
    const struct model *model = model_of(walk, side);
    for (; from != to && !walk->partners[side][from]; from = step_back(model, from)) {
        struct pair nodes = {{NO_ROW, NO_ROW}};
        nodes.at[side] = model_producer(model, from);
        struct phrase both[SIDES] = {phrase("absent"), phrase("absent")};
        both[side] = phrase("present");
        note_difference(&walk->comparison, side == 0 ? nodes.at[0] : rank_of(walk, use), nodes,
                        "node", phrase("the node"), both);
        walk->partners[side][from] = SIZE_MAX;
    }
}

static bool is_in_other(const struct walk *walk, int side, size_t value) {
    const struct fingerprints *sides = walk->comparison.sides;
    return fingerprints_include(&sides[!side], sides[side].of_values[value]);
}

static size_t output_position(const struct model *model, size_t value) {
    return value - model->outputs.first[model_producer(model, value)];
}

static void pair_computed(struct walk *walk, const struct use *use, struct pair values) {
    struct pair nodes = {{model_producer(model_of(walk, 0), values.at[0]),
                          model_producer(model_of(walk, 1), values.at[1])}};
    if (walk->partners[0][values.at[0]] == values.at[1] + 1)
        return;
    if (nodes.at[0] == NO_ROW || nodes.at[1] == NO_ROW || walk->partners[0][values.at[0]] ||
        walk->partners[1][values.at[1]] ||
        output_position(model_of(walk, 0), values.at[0]) !=
            output_position(model_of(walk, 1), values.at[1])) {
        note_values(walk, use, "wiring", values);
        return;
    }
    walk->partners[0][values.at[0]] = values.at[1] + 1;
    walk->partners[1][values.at[1]] = values.at[0] + 1;
    if (!walk->is_paired[nodes.at[0]])
        walk->pending[walk->pending_count++] = nodes;
    walk->is_paired[nodes.at[0]] = true;
}

static void compare_values(struct walk *walk, const struct use *use, struct pair values) {
    size_t a = values.at[0], b = values.at[1];
    if (a == NO_ROW || b == NO_ROW) {
        if (a != b)
            note_values(walk, use, "wiring", values);
        return;
    }
    bool is_weight[SIDES] = {model_is_constant(model_of(walk, 0), a),
                             model_is_constant(model_of(walk, 1), b)};
    if (is_weight[0] || is_weight[1]) {
        if (!same_text(text_of(walk, 0, "values", "digest", a),
                       text_of(walk, 1, "values", "digest", b)))
            note_values(walk, use, is_weight[0] && is_weight[1] ? "weight" : "wiring", values);
        return;
    }
    if (likeness_of(walk, values) < SAME_VALUE && is_in_other(walk, 0, a) &&
        is_in_other(walk, 1, b)) {
        note_values(walk, use, "wiring", values);
        return;
    }
    struct pair likest = find_likest(walk, values);
    for (int side = 0; side < SIDES; side++)
        note_skipped(walk, use, side, values.at[side], likest.at[side]);
    pair_computed(walk, use, likest);
}

static struct pair first_rows(const struct row_index *a, const struct row_index *b,
                              struct pair keys) {
    return (struct pair){{a->first[keys.at[0]], b->first[keys.at[1]]}};
}

static struct pair next_rows(const struct row_index *a, const struct row_index *b,
                             struct pair rows) {
    return (struct pair){{rows.at[0] == NO_ROW ? NO_ROW : a->next[rows.at[0]],
                          rows.at[1] == NO_ROW ? NO_ROW : b->next[rows.at[1]]}};
}

// Runs the statement with the rows of both models side by side, until both have run out.
#define for_each_pair(rows, a, b, keys)             \
    for (struct pair rows = first_rows(a, b, keys); \
         (rows).at[0] != NO_ROW || (rows).at[1] != NO_ROW; (rows) = next_rows(a, b, rows))

static struct pair listed_values(const struct walk *walk, const struct value_list *a,
                                 const struct value_list *b, struct pair rows) {
    return (struct pair){{model_listed_value(model_of(walk, 0), a, rows.at[0]),
                          model_listed_value(model_of(walk, 1), b, rows.at[1])}};
}

static void compare_declarations(struct walk *walk, const char *table, const char *word,
                                 size_t position, struct pair rows) {
    struct phrase both[SIDES];
    for (int side = 0; side < SIDES; side++)
        both[side] = rows.at[side] == NO_ROW
                         ? phrase("absent")
                         : phrase("'%s' %s", text_of(walk, side, table, "name", rows.at[side]),
                                  text_of(walk, side, table, "declared", rows.at[side]));
    compare_phrases(&walk->comparison, (struct pair){{NO_ROW, NO_ROW}}, "interface",
                    phrase("%s %zu", word, position), both);
}

// `owners` are NO_ROW for the models' own graphs.
static void compare_regions(struct walk *walk, struct pair owners, struct pair regions) {
    const struct model *a = model_of(walk, 0), *b = model_of(walk, 1);
    bool is_outermost = owners.at[0] == NO_ROW;
    const char *name = text_of(walk, 0, "regions", "attribute", regions.at[0]);
    size_t position = 0;
    for_each_pair (rows, &a->parameters.index, &b->parameters.index, regions) {
        struct pair values = listed_values(walk, &a->parameters, &b->parameters, rows);
        if (is_outermost)
            compare_declarations(walk, "parameters", "input", position, rows);
        for (int side = 0; values.at[0] != NO_ROW && values.at[1] != NO_ROW && side < SIDES; side++)
            walk->partners[side][values.at[side]] = values.at[!side] + 1;
        position++;
    }
    position = 0;
    for_each_pair (rows, &a->results.index, &b->results.index, regions) {
        struct use use = {owners, phrase("output %zu%s%s", position, *name ? " of " : "", name)};
        if (is_outermost)
            compare_declarations(walk, "results", "output", position, rows);
        if (!is_outermost || (rows.at[0] != NO_ROW && rows.at[1] != NO_ROW))
            compare_values(walk, &use, listed_values(walk, &a->results, &b->results, rows));
        position++;
    }
}

static struct phrase output_count(const struct model *model, size_t node) {
    size_t count = 0;
    for_each_row (output, model->outputs, node)
        count++;
    return phrase("%zu", count);
}

static void compare_nodes(struct walk *walk, struct pair nodes) {
    const struct model *a = model_of(walk, 0), *b = model_of(walk, 1);
    compare_operators(&walk->comparison, nodes);
    compare_phrases(&walk->comparison, nodes, "wiring", phrase("the number of outputs"),
                    (struct phrase[]){output_count(a, nodes.at[0]), output_count(b, nodes.at[1])});
    size_t position = 0;
    for_each_pair (rows, &a->inputs.index, &b->inputs.index, nodes)
        compare_values(walk, &(struct use){nodes, phrase("input %zu", position++)},
                       listed_values(walk, &a->inputs, &b->inputs, rows));
    for_each_pair (regions, &a->subgraphs, &b->subgraphs, nodes) {
        if (regions.at[0] != NO_ROW && regions.at[1] != NO_ROW)
            compare_regions(walk, nodes, regions);
    }
}

static void compare_models(struct walk *walk) {
    struct pair none = {{NO_ROW, NO_ROW}};
    struct phrase hashes[SIDES] = {phrase("%s", text_of(walk, 0, "summary", "graph_hash", 0)),
                                   phrase("%s", text_of(walk, 1, "summary", "graph_hash", 0))};
    if (same_text(hashes[0].text, hashes[1].text))
        return;
    compare_regions(walk, none, (struct pair){{0, 0}});
    for (size_t i = 0; i < walk->pending_count; i++)
        compare_nodes(walk, walk->pending[i]);
    if (walk->comparison.count == 0)
        compare_phrases(&walk->comparison, none, "other", phrase("the graph hash"), hashes);
}

static bool allocate_walk(struct walk *walk) {
    for (int side = 0; side < SIDES; side++)
        walk->partners[side] = calloc(model_of(walk, side)->value_count + 1, sizeof(size_t));
    walk->pending = calloc(model_of(walk, 0)->node_count + 1, sizeof *walk->pending);
    walk->is_paired = calloc(model_of(walk, 0)->node_count + 1, sizeof *walk->is_paired);
    return walk->partners[0] && walk->partners[1] && walk->pending && walk->is_paired;
}

kiln_report *kiln_diff(const kiln_report *first, const kiln_report *second,
                       struct kiln_error *error) {
    struct walk walk = {0};
    kiln_report *report = NULL;
    if (fingerprints_open(&walk.comparison.sides[0], first, error) &&
        fingerprints_open(&walk.comparison.sides[1], second, error) &&
        (allocate_walk(&walk) || fail_memory(error))) {
        compare_models(&walk);
        report = finish_comparison(&walk.comparison, error);
    }
    for (int side = 0; side < SIDES; side++) {
        fingerprints_close(&walk.comparison.sides[side]);
        free(walk.partners[side]);
    }
    free(walk.pending);
    free(walk.is_paired);
    return report;
}
