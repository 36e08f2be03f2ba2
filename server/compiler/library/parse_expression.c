// Parses the expressions of relations and tensor expressions, with Python's precedence.
#include "server/compiler/library/syntax.h"

// Walks over a tree recurse, and a chain of comparisons shares its middle operands.
enum { MAX_NESTING = 200, MAX_DEPTH = 1000, MAX_SIZE = 20000 };

static struct syntax start_syntax(const struct parser *parser, enum syntax_kind kind) {
    return (struct syntax){kind, "", .site = next_site(parser), .start = parser->token.text};
}

static const struct syntax *finish(struct parser *parser, struct syntax syntax) {
    syntax.end = parser->taken_end;
    syntax.depth = syntax.size = 1;
    for_each (operand, syntax.operands) {
        syntax.depth = operand->depth < syntax.depth ? syntax.depth : operand->depth + 1;
        syntax.size += operand->size;
    }
    if (syntax.depth > MAX_DEPTH || syntax.size > MAX_SIZE)
        refuse_at(parser, parser->token, "the expression is too long: split it into statements");
    return duplicate(parser->context, &syntax, 1, sizeof syntax);
}

static const struct syntax *infix(struct parser *parser, const char *name,
                                  const struct syntax *left, const struct syntax *right) {
    struct syntax call = {SYNTAX_CALL, name, .site = left->site, .start = left->start};
    push(parser->context, &call.operands, left);
    push(parser->context, &call.operands, right);
    return finish(parser, call);
}

// The lexer makes a token of each character of an operator such as `<=`.
static bool take_operator(struct parser *parser, const char *spelling) {
    size_t size = strlen(spelling);
    if (parser->token.kind != TOKEN_SYMBOL)
        return take_if(parser, spelling);
    const char *start = parser->token.text;
    if ((size_t)(parser->lexer.end - start) < size || memcmp(start, spelling, size) != 0)
        return false;
    while (parser->token.text < start + size)
        take_token(parser);
    return true;
}

// Takes one of the operators, of which the longer must come first, and returns it; or else null.
static const char *take_any(struct parser *parser, const char *const *spellings) {
    while (*spellings && !take_operator(parser, *spellings))
        spellings++;
    return *spellings;
}

static const struct syntax *parse_nested(struct parser *parser,
                                         const struct syntax *(*parse)(struct parser *)) {
    if (++parser->depth > MAX_NESTING)
        refuse_at(parser, parser->token, "the expression is nested too deep");
    const struct syntax *syntax = parse(parser);
    parser->depth--;
    return syntax;
}

static const struct syntax *parse_subscript(struct parser *parser, bool is_shape) {
    struct syntax syntax = start_syntax(parser, SYNTAX_GROUP);
    if (is_shape && take_if(parser, "?")) {
        syntax.kind = SYNTAX_NAME;
        syntax.name = "?";
        return finish(parser, syntax);
    }
    if (parser->token.kind == TOKEN_WORD && token_is(token_after_next(parser), "."))
        syntax.name = parse_name(parser);
    else if (!is_shape || !next_is(parser, "."))
        return parse_expression(parser);
    if (!take_operator(parser, "..."))
        refuse_token(parser, "'...'");
    return finish(parser, syntax);
}

struct syntaxes parse_subscripts(struct parser *parser, bool is_shape) {
    struct syntaxes subscripts = {0};
    for (bool more = list_open(parser, "[", "]"); more; more = list_continue(parser, "]"))
        push(parser->context, &subscripts, parse_subscript(parser, is_shape));
    return subscripts;
}

struct syntaxes parse_arguments(struct parser *parser) {
    struct syntaxes arguments = {0};
    for (bool more = list_open(parser, "(", ")"); more; more = list_continue(parser, ")"))
        push(parser->context, &arguments, parse_expression(parser));
    return arguments;
}

static _Noreturn void refuse_syntax(const struct parser *parser, const struct syntax *syntax,
                                    const char *message) {
    refuse_at(parser, (struct token){.line = syntax->site.line, .column = syntax->site.column},
              message);
}

// Only what follows them tells a reduction's indices from an element's subscripts.
static struct syntaxes as_indices(struct parser *parser, struct syntaxes subscripts) {
    struct syntaxes indices = {0};
    for_each (subscript, subscripts) {
        struct syntax index = *subscript;
        bool has_extent = syntax_is_call(subscript, "<");
        const struct syntax *name = has_extent ? subscript->operands.at[0] : subscript;
        if (name->kind != SYNTAX_NAME && name->kind != SYNTAX_GROUP)
            refuse_syntax(parser, subscript, "expected an index, as in i, i < n or i...");
        index.kind = name->kind == SYNTAX_NAME ? SYNTAX_INDEX : SYNTAX_GROUP;
        index.name = name->name;
        if (has_extent)
            index.operands = (struct syntaxes){subscript->operands.at + 1, 1, 1};
        for_each (earlier, indices) {
            if (string_equal(earlier->name, index.name))
                refuse_syntax(parser, subscript, "this index is named twice");
        }
        if (indices.count == MAX_RANK)
            refuse_syntax(parser, subscript, "there are more indices than a tensor may have axes");
        push(parser->context, &indices, duplicate(parser->context, &index, 1, sizeof index));
    }
    return indices;
}

struct syntaxes parse_indices(struct parser *parser) {
    return as_indices(parser, parse_subscripts(parser, false));
}

static const struct syntax *parse_named(struct parser *parser) {
    struct syntax syntax = start_syntax(parser, SYNTAX_NAME);
    if (next_is(parser, "and") || next_is(parser, "or") || next_is(parser, "not") ||
        next_is(parser, "in") || next_is(parser, "else") || next_is(parser, "require"))
        refuse_token(parser, "an expression");
    syntax.name = parse_word(parser, "an expression");
    if (next_is(parser, "(")) {
        syntax.kind = SYNTAX_CALL;
        syntax.operands = parse_arguments(parser);
    } else if (next_is(parser, "[")) {
        syntax.kind = SYNTAX_ELEMENT;
        syntax.operands = parse_subscripts(parser, false);
    }
    if (syntax.kind == SYNTAX_ELEMENT && take_if(parser, "(")) {
        syntax.kind = SYNTAX_REDUCTION;
        syntax.operands = as_indices(parser, syntax.operands);
        push(parser->context, &syntax.operands, parse_expression(parser));
        expect(parser, ")");
    }
    return finish(parser, syntax);
}

static const struct syntax *parse_primary(struct parser *parser) {
    struct syntax syntax = start_syntax(parser, SYNTAX_INTEGER);
    if (take_if(parser, "(")) {
        struct syntax inner = *parse_expression(parser);
        expect(parser, ")");
        inner.start = syntax.start;
        return finish(parser, inner);
    }
    if (parser->token.kind == TOKEN_INTEGER) {
        syntax.integer = parse_integer(parser, 0, INT64_MAX);
    } else if (parser->token.kind == TOKEN_REAL || next_is(parser, "inf") ||
               next_is(parser, "nan")) {
        syntax.kind = SYNTAX_REAL;
        syntax.real = parse_real(parser, DTYPE_DOUBLE);
    } else if (next_is(parser, "true") || next_is(parser, "false")) {
        syntax.kind = SYNTAX_TRUTH;
        syntax.integer = token_is(take_token(parser), "true");
    } else if (parser->token.kind == TOKEN_STRING) {
        syntax.kind = SYNTAX_STRING;
        syntax.name = parse_string(parser);
    } else if (next_is(parser, "[")) {
        syntax.kind = SYNTAX_LIST;
        syntax.operands = parse_subscripts(parser, false);
    } else {
        return parse_named(parser);
    }
    return finish(parser, syntax);
}

// The operator `spelling` any number of times, and then what `parse_operand` reads.
static const struct syntax *parse_prefixed(struct parser *parser, const char *spelling,
                                           const struct syntax *(*parse_again)(struct parser *),
                                           const struct syntax *(*parse_operand)(struct parser *)) {
    struct syntax call = start_syntax(parser, SYNTAX_CALL);
    if (!take_if(parser, spelling))
        return parse_operand(parser);
    call.name = spelling;
    push(parser->context, &call.operands, parse_nested(parser, parse_again));
    return finish(parser, call);
}

// Operands with any of the operators between them, grouped from the left.
static const struct syntax *parse_infixed(struct parser *parser, const char *const *spellings,
                                          const struct syntax *(*parse_operand)(struct parser *)) {
    const struct syntax *left = parse_operand(parser);
    for (const char *name; (name = take_any(parser, spellings));)
        left = infix(parser, name, left, parse_operand(parser));
    return left;
}

static const struct syntax *parse_signed(struct parser *parser) {
    return parse_prefixed(parser, "-", parse_signed, parse_primary);
}

static const struct syntax *parse_product(struct parser *parser) {
    return parse_infixed(parser, (const char *[]){"*", "//", "/", "%", NULL}, parse_signed);
}

static const struct syntax *parse_sum(struct parser *parser) {
    return parse_infixed(parser, (const char *[]){"+", "-", NULL}, parse_product);
}

// `x in (a, b)` is `x == a or x == b`.
static const struct syntax *parse_membership(struct parser *parser, const struct syntax *x) {
    const struct syntax *any = NULL;
    struct syntaxes choices = parse_arguments(parser);
    for_each (choice, choices) {
        const struct syntax *test = infix(parser, "==", x, choice);
        any = any ? infix(parser, "or", any, test) : test;
    }
    if (!any)
        refuse_syntax(parser, x, "the list after 'in' is empty");
    return any;
}

// `a < b < c` is `a < b and b < c`.
static const struct syntax *parse_comparison(struct parser *parser) {
    static const char *const spellings[] = {"<=", ">=", "==", "!=", "<", ">", NULL};
    const struct syntax *left = parse_sum(parser), *all = NULL;
    if (take_if(parser, "in"))
        return parse_membership(parser, left);
    for (const char *name; (name = take_any(parser, spellings));) {
        const struct syntax *right = parse_sum(parser), *test = infix(parser, name, left, right);
        all = all ? infix(parser, "and", all, test) : test;
        left = right;
    }
    return all ? all : left;
}

static const struct syntax *parse_negation(struct parser *parser) {
    return parse_prefixed(parser, "not", parse_negation, parse_comparison);
}

static const struct syntax *parse_conjunction(struct parser *parser) {
    return parse_infixed(parser, (const char *[]){"and", NULL}, parse_negation);
}

static const struct syntax *parse_choice(struct parser *parser) {
    struct syntax choice = start_syntax(parser, SYNTAX_CALL);
    const struct syntax *condition =
        parse_infixed(parser, (const char *[]){"or", NULL}, parse_conjunction);
    if (!take_if(parser, "?"))
        return condition;
    choice.name = "?";
    push(parser->context, &choice.operands, condition);
    push(parser->context, &choice.operands, parse_expression(parser));
    expect(parser, ":");
    push(parser->context, &choice.operands, parse_expression(parser));
    return finish(parser, choice);
}

const struct syntax *parse_expression(struct parser *parser) {
    check_cancelled(parser->context);
    return parse_nested(parser, parse_choice);
}

bool syntax_is_call(const struct syntax *syntax, const char *name) {
    return syntax->kind == SYNTAX_CALL && string_equal(syntax->name, name);
}

const char *source_text(struct context *context, const char *start, const char *end) {
    struct text text = {.context = context};
    struct lexer lexer = {start, end};
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        text_add_bytes(&text, " ", token.text > start);
        text_add_bytes(&text, token.text, token.size);
        start = token.text + token.size;
    }
    return printable(context, text_string(&text));
}

const char *syntax_text(struct context *context, const struct syntax *syntax) {
    return source_text(context, syntax->start, syntax->end);
}
