// Parses the clauses of a relation and the statements of a tensor expression.
#include "server/compiler/library/syntax.h"

static void parse_type_clause(struct parser *parser, struct clause *clause) {
    clause->kind = CLAUSE_TYPE;
    clause->element = take_if(parser, "?") ? "?" : parse_word(parser, "an element type");
    if (!next_is(parser, "["))
        return;
    struct token opener = parser->token;
    clause->operands = parse_subscripts(parser, true);
    if (clause->operands.count == 0)
        refuse_at(parser, opener, "write T for a scalar, or T[...] for any shape");
}

static void parse_among_clause(struct parser *parser, struct clause *clause) {
    struct token opener = parser->token;
    clause->kind = CLAUSE_AMONG;
    clause->operands = parse_arguments(parser);
    for_each (type, clause->operands) {
        if (type->kind != SYNTAX_NAME)
            refuse_at(parser, opener,
                      "expected element types\n  for other values, write: require x in (a, b)");
    }
}

static void parse_named_clause(struct parser *parser, struct token name, struct clause *clause) {
    static const struct {
        const char *name, *usage;
        size_t names, others;
    } relations[] = {
        [CLAUSE_SAME_TYPE] = {"same_type", "same_type(a, b, ...)", 2},
        [CLAUSE_BROADCAST] = {"broadcast", "broadcast(a, b, ..., y)", 2},
        [CLAUSE_REDUCE] = {"reduce", "reduce(x, y, axes, keep)", 2, 2},
    };
    clause->kind = CLAUSE_SAME_TYPE;
    while (!token_is(name, relations[clause->kind].name))
        if (++clause->kind == COUNT_OF(relations))
            refuse_at(parser, name,
                      "the relations with a name are same_type, broadcast and reduce");
    clause->operands = parse_arguments(parser);
    size_t count = clause->operands.count, others = relations[clause->kind].others;
    size_t least = relations[clause->kind].names + others;
    bool fits = others > 0 ? count == least : count >= least;
    for (size_t i = 0; fits && i < count - others; i++)
        fits = clause->operands.at[i]->kind == SYNTAX_NAME;
    if (!fits)
        refuse_at(parser, name,
                  format(parser->context, "expected %s, with the names of tensors or groups",
                         relations[clause->kind].usage));
}

static struct clause parse_clause(struct parser *parser) {
    struct token first = parser->token;
    struct clause clause = {CLAUSE_REQUIRE, .element = "", .site = next_site(parser)};
    clause.name = parse_word(parser, "a clause or '}'");
    if (token_is(first, "require"))
        push(parser->context, &clause.operands, parse_expression(parser));
    else if (take_if(parser, ":"))
        parse_type_clause(parser, &clause);
    else if (take_if(parser, "in"))
        parse_among_clause(parser, &clause);
    else if (next_is(parser, "("))
        parse_named_clause(parser, first, &clause);
    else
        refuse_token(parser, "':', 'in' or '('");
    clause.text = source_text(parser->context, first.text, parser->taken_end);
    clause.message = take_if(parser, "else") ? parse_string(parser) : NULL;
    return clause;
}

struct clauses parse_relation(struct parser *parser) {
    struct clauses clauses = {0};
    for (expect(parser, "{"); !take_if(parser, "}"); parser->mark = NULL) {
        parser->mark = parse_mark(parser);
        push(parser->context, &clauses, parse_clause(parser));
    }
    return clauses;
}

struct assignments parse_assignments(struct parser *parser) {
    struct assignments assignments = {0};
    expect(parser, "{");
    do {
        parser->mark = parse_mark(parser);
        struct assignment assignment = {.site = next_site(parser)};
        assignment.name = parse_word(parser, "a statement or '}'");
        assignment.indices = parse_indices(parser);
        expect(parser, "=");
        assignment.value = parse_expression(parser);
        push(parser->context, &assignments, assignment);
        parser->mark = NULL;
    } while (!take_if(parser, "}"));
    return assignments;
}
