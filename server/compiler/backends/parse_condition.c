// Parses a description's conditions, and checks the names in them.
#include "server/compiler/backends/condition.h"

static const struct quantity_function {
    const char *name;
    enum quantity_kind kind;
} functions[] = {
    {"type", QUANTITY_TYPE},         {"rank", QUANTITY_RANK},       {"shape", QUANTITY_SHAPE},
    {"elements", QUANTITY_ELEMENTS}, {"values", QUANTITY_VALUES},   {"constant", QUANTITY_CONSTANT},
    {"fixed", QUANTITY_FIXED},       {"present", QUANTITY_PRESENT},
};

struct definitions definitions_of(struct context *context, const char *types) {
    struct definitions found = {0};
    const struct family *family;
    for (size_t i = 0; (family = family_at(i)); i++)
        for (const struct definition *row = family->definitions; row->type; row++)
            if (strstr(types, row->type) &&
                has_word(types, qualified_type(context, family->domain, row->type)))
                push(context, &found, row);
    return found;
}

const char *attribute_rule(const struct definition *definition, const char *name) {
    const char *rules = definition->attributes;
    size_t length = strlen(name);
    for (const char *at = rules; at && (at = strstr(at, name)); at++)
        if ((at == rules || at[-1] == ' ') && at[length] == ':')
            return at + length + 1;
    return NULL;
}

static int parse_label(struct parser *parser, const struct pattern *pattern) {
    struct token token = parser->token;
    if (!pattern)
        refuse_token(parser, "'tensors', since no step has a name outside a pattern");
    const char *label = parse_word(parser, "the name of a step");
    const struct described_pattern *described = pattern->details;
    for (int step = 0; step < MAX_PATTERN_STEPS && described->labels[step]; step++)
        if (string_equal(described->labels[step], label))
            return step;
    refuse_at(parser, token,
              format(parser->context, "the pattern has no step '%s' above this line",
                     printable(parser->context, label)));
}

static int64_t parse_subscript(struct parser *parser, int64_t least) {
    expect(parser, "[");
    int64_t index = parse_integer(parser, least, INT32_MAX);
    expect(parser, "]");
    return index;
}

struct selector parse_selector(struct parser *parser, const struct pattern *pattern) {
    if (take_if(parser, "tensors"))
        return (struct selector){SELECT_ALL, 0, -1};
    int step = parse_label(parser, pattern);
    expect(parser, ".");
    if (take_if(parser, "other"))
        return (struct selector){SELECT_OTHER, step, -1};
    bool is_input = take_if(parser, "input");
    if (!is_input && !take_if(parser, "output"))
        refuse_token(parser, "'input', 'output' or 'other'");
    return (struct selector){is_input ? SELECT_INPUT : SELECT_OUTPUT, step,
                             next_is(parser, "[") ? parse_subscript(parser, 0) : -1};
}

static struct quantity parse_attribute(struct parser *parser, const struct pattern *pattern) {
    struct context *context = parser->context;
    struct quantity quantity = {QUANTITY_ATTRIBUTE, .tensors.step = parse_label(parser, pattern)};
    expect(parser, ".");
    struct token token = parser->token;
    quantity.attribute = parse_word(parser, "the name of an attribute");
    const char *types = pattern->steps[quantity.tensors.step].types;
    struct definitions definitions = definitions_of(context, types);
    for_each (definition, definitions) {
        const char *rule = attribute_rule(definition, quantity.attribute);
        if (rule && strchr("fiFIsS", *rule)) {
            quantity.is_text = strchr("sS", *rule) != NULL;
            return quantity;
        }
    }
    refuse_at(parser, token,
              format(context, "%s has no attribute '%s' that holds numbers or strings",
                     printable(context, types), printable(context, quantity.attribute)));
}

static struct quantity parse_function(struct parser *parser, const struct pattern *pattern) {
    const struct quantity_function *function = functions;
    while (function < functions + COUNT_OF(functions) && !take_if(parser, function->name))
        function++;
    if (function == functions + COUNT_OF(functions))
        refuse_token(parser, "type, rank, shape, elements, values, constant, fixed or present");
    struct quantity quantity = {function->kind, .is_text = function->kind == QUANTITY_TYPE};
    expect(parser, "(");
    quantity.tensors = parse_selector(parser, pattern);
    expect(parser, ")");
    return quantity;
}

static const char *parse_element_type(struct parser *parser) {
    for (enum dtype dtype = DTYPE_FLOAT; dtype < DTYPE_COUNT; dtype++)
        if (take_if(parser, dtype_name(dtype)))
            return dtype_name(dtype);
    refuse_token(parser, "a number, a string in quotes, or an element type such as float");
}

static struct item parse_item(struct parser *parser) {
    enum token_kind kind = next_number_kind(parser);
    if (kind != TOKEN_END)
        return (struct item){
            .number = parse_real(parser, kind == TOKEN_REAL ? DTYPE_FLOAT : DTYPE_DOUBLE)};
    return (struct item){parser->token.kind == TOKEN_STRING ? parse_string(parser)
                                                            : parse_element_type(parser)};
}

static void add_item(struct parser *parser, struct quantity *literal) {
    struct token token = parser->token;
    struct item item = parse_item(parser);
    if (literal->literal.items.count > 0 && literal->is_text != (item.word != NULL))
        refuse_at(parser, token, "a list can't mix numbers with words");
    literal->is_text = item.word != NULL;
    push(parser->context, &literal->literal.items, item);
}

static struct quantity parse_list(struct parser *parser, const char *opener, const char *closer) {
    struct quantity list = {QUANTITY_LITERAL, .literal.is_list = true};
    for (bool more = list_open(parser, opener, closer); more; more = list_continue(parser, closer))
        add_item(parser, &list);
    return list;
}

static struct quantity parse_quantity(struct parser *parser, const struct pattern *pattern) {
    if (next_is(parser, "["))
        return parse_list(parser, "[", "]");
    struct token second = token_after_next(parser);
    struct quantity quantity = {QUANTITY_LITERAL};
    if (parser->token.kind != TOKEN_WORD || !(token_is(second, "(") || token_is(second, "."))) {
        add_item(parser, &quantity);
        return quantity;
    }
    quantity =
        token_is(second, "(") ? parse_function(parser, pattern) : parse_attribute(parser, pattern);
    quantity.has_index = next_is(parser, "[");
    quantity.index = quantity.has_index ? parse_subscript(parser, INT32_MIN) : 0;
    if (!quantity.is_text && take_if(parser, "%")) {
        struct token token = parser->token;
        if ((quantity.modulus = parse_integer(parser, 0, INT32_MAX)) == 0)
            refuse_at(parser, token, "nothing can be divided by 0");
    }
    return quantity;
}

// The lexer gives each character of a sign by itself.
static unsigned parse_relation(struct parser *parser) {
    if (take_if(parser, "<"))
        return IS_LESS | (take_if(parser, "=") ? IS_EQUAL : 0);
    if (take_if(parser, ">"))
        return IS_GREATER | (take_if(parser, "=") ? IS_EQUAL : 0);
    bool is_equal = next_is(parser, "=");
    if ((!is_equal && !next_is(parser, "!")) || !token_is(token_after_next(parser), "="))
        refuse_token(parser, "==, !=, <, <=, >, >= or 'in'");
    take_token(parser);
    take_token(parser);
    return is_equal ? IS_EQUAL : IS_LESS | IS_GREATER;
}

static struct test parse_test(struct parser *parser, const struct pattern *pattern) {
    struct token first = parser->token;
    bool is_negated = take_if(parser, "not");
    struct test test = {parse_quantity(parser, pattern), .relation = IS_EQUAL};
    if (test.left.kind >= QUANTITY_CONSTANT) {
        push(parser->context, &test.right.literal.items, (struct item){.number = !is_negated});
        return test;
    }
    if (is_negated)
        refuse_at(parser, first, "'not' goes only before constant, fixed or present");
    test.is_membership = take_if(parser, "in");
    test.relation = test.is_membership ? IS_EQUAL : parse_relation(parser);
    test.right =
        test.is_membership ? parse_list(parser, "(", ")") : parse_quantity(parser, pattern);
    if (test.left.is_text != test.right.is_text)
        refuse_at(parser, first, "this compares a number with a word");
    if (test.left.is_text && test.relation != IS_EQUAL && test.relation != (IS_LESS | IS_GREATER))
        refuse_at(parser, first, "words can only be equal or not");
    return test;
}

// The tokens from `start`'s next up to `end`, on one line and without comments.
static const char *source_text(struct parser start, const char *end) {
    struct text text = {.context = start.context};
    for (const char *behind = start.token.text; start.token.text < end;) {
        struct token token = take_token(&start);
        text_add(&text, "%s%.*s", token.text > behind ? " " : "", (int)token.size, token.text);
        behind = token.text + token.size;
    }
    return text_string(&text);
}

const struct condition *parse_condition(struct parser *parser, const struct pattern *pattern) {
    struct condition *condition = NEW(parser->context, struct condition);
    struct parser start = *parser;
    bool starts_alternative = false;
    do {
        struct test test = parse_test(parser, pattern);
        test.starts_alternative = starts_alternative;
        push(parser->context, &condition->tests, test);
        starts_alternative = take_if(parser, "or");
    } while (starts_alternative || take_if(parser, "and"));
    condition->line = start.token.line;
    condition->text = source_text(start, parser->token.text);
    condition->message = take_if(parser, "else") ? parse_string(parser) : NULL;
    return condition;
}
