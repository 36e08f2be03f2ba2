// Collects differences, and puts them into a report.
#include "client/report/differences.h"

#include "client/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { KIND, SUBJECT, FIRST, SECOND, FIRST_NODE, SECOND_NODE, COLUMN_COUNT };
enum { MAX_SPELLED_ELEMENTS = 12 };

struct difference {
    size_t rank, number;
    char *cells[COLUMN_COUNT]; // null where empty
};

struct phrase phrase(const char *pattern, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vsnprintf(phrase.text, PHRASE_SIZE, pattern, arguments);
    va_end(arguments);
    size_t end = PHRASE_SIZE - sizeof "...";
    while (length >= PHRASE_SIZE && end > 0 && (phrase.text[end] & 0xc0) == 0x80)
        end--;
    if (length >= PHRASE_SIZE)
        memcpy(phrase.text + end, "...", sizeof "...");
    return phrase;
}

static const struct kiln_column *column_of(const struct comparison *comparison, int side,
                                           const char *table, const char *name) {
    return kiln_report_find(comparison->sides[side].model.report, table, name);
}

void note_difference(struct comparison *comparison, size_t rank, struct pair nodes,
                     const char *kind, struct phrase subject, const struct phrase both[SIDES]) {
    if (comparison->count == comparison->capacity) {
        size_t capacity = 2 * comparison->capacity + 1;
        void *grown = reallocarray(comparison->differences, capacity, sizeof(struct difference));
        comparison->lacks_memory |= !grown;
        if (!grown)
            return;
        comparison->differences = grown;
        comparison->capacity = capacity;
    }
    const char *texts[COLUMN_COUNT] = {kind, subject.text, both[0].text, both[1].text};
    for (int side = 0; side < SIDES; side++)
        texts[FIRST_NODE + side] =
            text_at(column_of(comparison, side, "nodes", "origin"), nodes.at[side]);
    struct difference difference = {.rank = rank, .number = comparison->count};
    for (int i = 0; i < COLUMN_COUNT; i++) {
        difference.cells[i] = *texts[i] ? strdup(texts[i]) : NULL;
        comparison->lacks_memory |= *texts[i] && !difference.cells[i];
    }
    comparison->differences[comparison->count++] = difference;
}

void compare_phrases(struct comparison *comparison, struct pair nodes, const char *kind,
                     struct phrase subject, const struct phrase both[SIDES]) {
    if (!same_text(both[0].text, both[1].text))
        note_difference(comparison, nodes.at[0] == NO_ROW ? 0 : nodes.at[0], nodes, kind, subject,
                        both);
}

// Attributes.

// The elements of one attribute of one node, read one by one.
struct elements {
    const struct comparison *comparison;
    int side;
    const char *name;
    size_t row;
};

static bool is_at_element(const struct elements *elements) {
    const struct kiln_column *names =
        column_of(elements->comparison, elements->side, "attributes", "name");
    return elements->row != NO_ROW && same_text(text_at(names, elements->row), elements->name);
}

static void advance(struct elements *elements) {
    elements->row = elements->comparison->sides[elements->side].attributes.next[elements->row];
}

static struct elements elements_of(const struct comparison *comparison, int side, size_t node,
                                   const char *name) {
    struct elements elements = {comparison, side, name,
                                comparison->sides[side].attributes.first[node]};
    while (elements.row != NO_ROW && !is_at_element(&elements))
        advance(&elements);
    return elements;
}

static struct phrase element_text(const struct elements *elements) {
    const struct comparison *comparison = elements->comparison;
    int side = elements->side;
    if (!is_at_element(elements))
        return phrase("absent");
    struct kiln_cell real =
        cell_at(column_of(comparison, side, "attributes", "real"), elements->row);
    if (real.is_set)
        return phrase("%.9g", real.real);
    char buffer[NUMBER_TEXT_SIZE];
    const char *digest =
        text_at(column_of(comparison, side, "attributes", "digest"), elements->row);
    return phrase(
        "%s%s%s%.12s",
        cell_text(column_of(comparison, side, "attributes", "integer"), elements->row, buffer),
        text_at(column_of(comparison, side, "attributes", "text"), elements->row),
        *digest ? " with digest " : "", digest);
}

static struct phrase list_text(struct elements elements) {
    struct phrase list = element_text(&elements);
    for (int count = 1; is_at_element(&elements) && count <= MAX_SPELLED_ELEMENTS; count++) {
        advance(&elements);
        if (is_at_element(&elements))
            list = phrase("%s,%s", list.text,
                          count < MAX_SPELLED_ELEMENTS ? element_text(&elements).text : "...");
    }
    return list;
}

// A short list is shown whole, and a long one at the first element that differs.
static void compare_attribute(struct comparison *comparison, struct pair nodes, const char *name) {
    struct elements a = elements_of(comparison, 0, nodes.at[0], name),
                    b = elements_of(comparison, 1, nodes.at[1], name);
    struct phrase lists[SIDES] = {list_text(a), list_text(b)};
    compare_phrases(comparison, nodes, "attribute", phrase("attribute '%s'", name), lists);
    for (size_t i = 0;
         same_text(lists[0].text, lists[1].text) && (is_at_element(&a) || is_at_element(&b));
         i++, advance(&a), advance(&b)) {
        struct phrase both[SIDES] = {element_text(&a), element_text(&b)};
        compare_phrases(comparison, nodes, "attribute",
                        phrase("element %zu of attribute '%s'", i, name), both);
        if (!same_text(both[0].text, both[1].text) || !is_at_element(&a) || !is_at_element(&b))
            return;
    }
}

static void compare_attributes(struct comparison *comparison, struct pair nodes) {
    for (int side = 0; side < SIDES; side++) {
        const char *last = "";
        for_each_row (row, comparison->sides[side].attributes, nodes.at[side]) {
            const char *name = text_at(column_of(comparison, side, "attributes", "name"), row);
            if (!same_text(name, last) &&
                (side == 0 || elements_of(comparison, 0, nodes.at[0], name).row == NO_ROW))
                compare_attribute(comparison, nodes, name);
            last = name;
        }
    }
}

void compare_operators(struct comparison *comparison, struct pair nodes) {
    struct phrase types[SIDES], versions[SIDES];
    for (int side = 0; side < SIDES; side++) {
        size_t node = nodes.at[side];
        const char *domain = text_at(column_of(comparison, side, "nodes", "domain"), node);
        types[side] = phrase("%s%s%s", domain, *domain ? "::" : "",
                             text_at(comparison->sides[side].model.operators, node));
        versions[side] = phrase("that of opset %.0f",
                                number_at(column_of(comparison, side, "nodes", "version"), node));
    }
    compare_phrases(comparison, nodes, "operator", phrase("the operator"), types);
    if (!same_text(types[0].text, types[1].text))
        return;
    compare_phrases(comparison, nodes, "operator", phrase("the operator's meaning"), versions);
    compare_attributes(comparison, nodes);
}

// The report.

static int compare_ranks(const void *first, const void *second) {
    const struct difference *a = first, *b = second;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->number > b->number) - (a->number < b->number);
}

static bool put_columns(const struct comparison *comparison, kiln_report *report,
                        struct kiln_error *error) {
    static const char *const heads[COLUMN_COUNT][2] = {
        [KIND] = {"kind", "interface, operator, attribute, weight, node, wiring or other"},
        [SUBJECT] = {"subject", "What differs"},
        [FIRST] = {"first", "What it is in the first model"},
        [SECOND] = {"second", "What it is in the second"},
        [FIRST_NODE] = {"first_node", "The node of the first model where that is"},
        [SECOND_NODE] = {"second_node", "The node of the second"},
    };
    struct kiln_cell *cells = calloc(comparison->count + 1, sizeof *cells);
    bool is_put = cells || fail_memory(error);
    for (int i = 0; is_put && i < COLUMN_COUNT; i++) {
        for (size_t row = 0; row < comparison->count; row++) {
            const char *text = comparison->differences[row].cells[i];
            cells[row] = (struct kiln_cell){.is_set = text != NULL, .text = text};
        }
        is_put =
            kiln_report_put(report,
                            &(struct kiln_column){"differences", heads[i][0], "diff", heads[i][1],
                                                  KILN_COLUMN_TEXT, comparison->count, cells},
                            error);
    }
    free(cells);
    return is_put;
}

kiln_report *finish_comparison(struct comparison *comparison, struct kiln_error *error) {
    if (comparison->count > 1)
        qsort(comparison->differences, comparison->count, sizeof(struct difference), compare_ranks);
    kiln_report *report = kiln_report_new(error);
    if (report && !((!comparison->lacks_memory || fail_memory(error)) &&
                    put_columns(comparison, report, error))) {
        kiln_report_free(report);
        report = NULL;
    }
    for (size_t row = 0; row < comparison->count; row++)
        for (int i = 0; i < COLUMN_COUNT; i++)
            free(comparison->differences[row].cells[i]);
    free(comparison->differences);
    return report;
}
