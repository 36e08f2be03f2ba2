// The conditions of a description: tests on a match, joined by `and` and `or`.
#ifndef KILN_COMPILER_CONDITION_H
#define KILN_COMPILER_CONDITION_H

#include "server/compiler/backends/description.h"
#include "server/compiler/import/parser.h"

// A word, a number, or a size that is chosen at run time.
struct item {
    const char *word;
    double number;
    const struct expr *size;
};

// What a quantity comes to for one tensor or attribute.
struct reading {
    struct LIST_OF(struct item) items;
    bool is_list; // one item that isn't a list is compared with each of the other side's
};

enum quantity_kind {
    QUANTITY_LITERAL,
    QUANTITY_ATTRIBUTE,
    QUANTITY_TYPE,
    QUANTITY_RANK,
    QUANTITY_SHAPE,
    QUANTITY_ELEMENTS,
    QUANTITY_VALUES,
    // These are 1 or 0.
    QUANTITY_CONSTANT,
    QUANTITY_FIXED,
    QUANTITY_PRESENT,
};

struct quantity {
    enum quantity_kind kind;
    struct selector tensors; // an attribute's step too
    const char *attribute;
    struct reading literal;
    bool is_text, has_index;
    int64_t index, modulus; // a modulus of 0 is none
};

// A relation is the set of outcomes that it allows.
enum outcome { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4 };

struct test {
    struct quantity left, right;
    unsigned relation;
    bool is_membership;      // equal to any one of the right side's items
    bool starts_alternative; // it follows `or`
};

struct condition {
    struct LIST_OF(struct test) tests;
    size_t line;
    const char *text, *message; // as written, and what follows `else`
};

// These two parse what follows `require` and `layout`. Outside a pattern, `pattern` is null.
const struct condition *parse_condition(struct parser *parser, const struct pattern *pattern);
struct selector parse_selector(struct parser *parser, const struct pattern *pattern);

// Refuses the match unless the condition holds, at every size that a run may have.
void check_condition(struct builder *b, const struct condition *condition,
                     const struct composite *composite);

// What follows `name:` in the definition's attributes, or null.
const char *attribute_rule(const struct definition *definition, const char *name);
// The built-in definitions, of all opsets, of a type as a pattern spells it.
struct definitions LIST_OF(const struct definition *);
struct definitions definitions_of(struct context *context, const char *types);

#endif
