// The trees of relations and tensor expressions, and their parsers. docs/libraries.md has the
// grammar.
#ifndef KILN_COMPILER_SYNTAX_H
#define KILN_COMPILER_SYNTAX_H

#include "server/compiler/import/parser.h"

enum syntax_kind {
    SYNTAX_INTEGER,
    SYNTAX_REAL,
    SYNTAX_TRUTH,     // `integer` is 0 or 1
    SYNTAX_STRING,    // in `name`
    SYNTAX_NAME,      // "?" in a shape, for any size
    SYNTAX_GROUP,     // name... ; the name may be empty
    SYNTAX_LIST,      // [operands]
    SYNTAX_ELEMENT,   // name[operands]
    SYNTAX_CALL,      // name(operands), or an operator, whose name is its spelling
    SYNTAX_INDEX,     // one that is being bound, with its extent as operand if that is written
    SYNTAX_REDUCTION, // name[indices](last operand)
};

struct syntaxes LIST_OF(const struct syntax *);

struct syntax {
    enum syntax_kind kind;
    const char *name;
    int64_t integer;
    double real;
    struct syntaxes operands;
    struct site site;
    const char *start, *end; // its text
    size_t depth, size;      // of the tree
};

enum clause_kind {
    CLAUSE_TYPE,    // name: element[operands]
    CLAUSE_AMONG,   // name in (operands)
    CLAUSE_REQUIRE, // require operand
    CLAUSE_SAME_TYPE,
    CLAUSE_BROADCAST,
    CLAUSE_REDUCE,
};

struct clause {
    enum clause_kind kind;
    const char *name, *element;
    struct syntaxes operands;
    const char *text;    // as it was written, without the message
    const char *message; // the author's, or null
    struct site site;
};

// name[indices] = value
struct assignment {
    const char *name;
    struct syntaxes indices;
    const struct syntax *value;
    struct site site;
};

struct clauses LIST_OF(struct clause);
struct assignments LIST_OF(struct assignment);

// parse_expression.c.

const struct syntax *parse_expression(struct parser *parser);
// In brackets: expressions and groups, and in a shape also `?`.
struct syntaxes parse_subscripts(struct parser *parser, bool is_shape);
// The same as indices that are being bound.
struct syntaxes parse_indices(struct parser *parser);
// In parentheses.
struct syntaxes parse_arguments(struct parser *parser);
bool syntax_is_call(const struct syntax *syntax, const char *name);
// For messages: the text between two points, on one line and without comments.
const char *source_text(struct context *context, const char *start, const char *end);
const char *syntax_text(struct context *context, const struct syntax *syntax);

// parse_definition.c. Both read the braces too.

struct clauses parse_relation(struct parser *parser);
struct assignments parse_assignments(struct parser *parser);

#endif
