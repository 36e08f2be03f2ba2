// Parses the attributes, nodes, graphs and functions of ONNX's text syntax.
#include "server/compiler/import/parser.h"

static void parse_graph(struct parser *parser, uint32_t field);

// A kind of attribute, alone or in a list. The numbers are AttributeProto's.
struct kind {
    const char *name, *list_name;
    int number, list_number;
    uint32_t field, list_field;
};

enum { FLOAT, INT, STRING, TENSOR, GRAPH, SPARSE_TENSOR, TYPE };

static const struct kind kinds[] = {
    [FLOAT] = {"float", "floats", 1, 6, FIELD_FLOAT, FIELD_FLOATS},
    [INT] = {"int", "ints", 2, 7, FIELD_INT, FIELD_INTS},
    [STRING] = {"string", "strings", 3, 8, FIELD_STRING, FIELD_STRINGS},
    [TENSOR] = {"tensor", "tensors", 4, 9, FIELD_TENSOR, FIELD_IGNORED},
    [GRAPH] = {"graph", "graphs", 5, 10, FIELD_GRAPH, FIELD_IGNORED},
    [SPARSE_TENSOR] = {"sparse_tensor", "sparse_tensors", 11, 12, FIELD_IGNORED, FIELD_IGNORED},
    [TYPE] = {"type_proto", "type_protos", 13, 14, FIELD_IGNORED, FIELD_IGNORED},
};

static const struct kind *parse_kind(struct parser *parser, bool *is_list) {
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        *is_list = take_if(parser, kind->list_name);
        if (*is_list || take_if(parser, kind->name))
            return kind;
    }
    refuse_token(parser, "a kind of attribute, such as int or floats");
}

// The kind of a value that has no annotation. A list of numbers is of floats if any of them is.
static const struct kind *guess_kind(struct parser ahead) {
    bool is_list = take_if(&ahead, "[");
    if (next_is_type(&ahead)) {
        // The copy shares the output's memory, which the parser writes over afterwards.
        parse_type(&ahead);
        return &kinds[next_is(&ahead, "{") || next_is(&ahead, "=") || next_is_name(&ahead) ? TENSOR
                                                                                           : TYPE];
    }
    if (next_is_name(&ahead) && token_is(token_after_next(&ahead), "("))
        return &kinds[GRAPH];
    if (ahead.token.kind == TOKEN_STRING)
        return &kinds[STRING];
    if (next_number_kind(&ahead) == TOKEN_END)
        refuse_token(&ahead, is_list && next_is(&ahead, "]")
                                 ? "a value (an empty list needs its kind, as in axes: ints = [])"
                                 : "a value");
    while (is_list && next_number_kind(&ahead) == TOKEN_INTEGER) {
        take_if(&ahead, "-");
        take_token(&ahead);
        take_if(&ahead, ",");
    }
    return &kinds[next_number_kind(&ahead) == TOKEN_REAL ? FLOAT : INT];
}

static void parse_tensor_value(struct parser *parser, uint32_t field) {
    struct declaration declared = parse_type(parser);
    if (next_is_name(parser))
        declared.name = parse_name(parser);
    take_if(parser, "=");
    parse_tensor(parser, field, &declared);
}

static void parse_value(struct parser *parser, const struct kind *kind, uint32_t field) {
    switch (kind - kinds) {
    case FLOAT: write_float(parser, field, (float)parse_real(parser, DTYPE_FLOAT)); break;
    case INT: write_integer(parser, field, parse_integer(parser, INT64_MIN, INT64_MAX)); break;
    case STRING: write_string(parser, field, parse_string(parser)); break;
    case TENSOR: parse_tensor_value(parser, field); break;
    case GRAPH: parse_graph(parser, field); break;
    case TYPE: parse_type(parser); break;
    default:
        refuse_at(parser, parser->token, "a sparse tensor has no text form: use the binary model");
    }
}

// name [: kind] = (@reference | value | [value, ...])
static void parse_attribute(struct parser *parser, uint32_t field) {
    size_t attribute = open_field(parser, field);
    write_string(parser, FIELD_NAME, parse_name(parser));
    bool is_list = false;
    const struct kind *kind = take_if(parser, ":") ? parse_kind(parser, &is_list) : NULL;
    expect(parser, "=");
    if (take_if(parser, "@")) {
        write_string(parser, FIELD_REFERENCE, parse_name(parser));
    } else {
        is_list |= next_is(parser, "[");
        kind = kind ? kind : guess_kind(*parser);
        write_integer(parser, FIELD_KIND, is_list ? kind->list_number : kind->number);
        for (bool more = !is_list || list_open(parser, "[", "]"); more;
             more = is_list && list_continue(parser, "]"))
            parse_value(parser, kind, is_list ? kind->list_field : kind->field);
    }
    close_field(parser, attribute);
}

static void parse_attributes(struct parser *parser) {
    for (bool more = next_is(parser, "<") && list_open(parser, "<", ">"); more;
         more = list_continue(parser, ">"))
        parse_attribute(parser, NODE_ATTRIBUTE);
}

// Nothing in front of a comma is an omitted value, but nothing after the last comma is none.
static void parse_names(struct parser *parser, uint32_t field) {
    while (next_is_name(parser) || next_is(parser, ",")) {
        write_string(parser, field, next_is(parser, ",") ? "" : parse_name(parser));
        if (!take_if(parser, ","))
            return;
    }
}

// [domain.]type[:overload]
static void parse_operator(struct parser *parser) {
    struct text domain = {.context = parser->context};
    const char *type = parse_word(parser, "an operator");
    for (; take_if(parser, "."); type = parse_word(parser, "an operator"))
        text_add_item(&domain, ".", type);
    write_string(parser, NODE_DOMAIN, text_string(&domain));
    write_string(parser, NODE_TYPE, type);
    if (take_if(parser, ":"))
        write_string(parser, NODE_OVERLOAD, parse_name(parser));
}

// [[name]] outputs = operator [<attributes>] (inputs) [<attributes>]
static void parse_node(struct parser *parser, uint32_t field) {
    size_t node = open_field(parser, field);
    write_string(
        parser, NODE_PLACE,
        format(parser->context, "line %zu, column %zu", parser->token.line, parser->token.column));
    if (take_if(parser, "[")) {
        write_string(parser, NODE_NAME, next_is(parser, "]") ? "" : parse_name(parser));
        expect(parser, "]");
    } else if (!next_is_name(parser) && !next_is(parser, ",") && !next_is(parser, "=")) {
        refuse_token(parser, "a node or '}'");
    }
    parse_names(parser, NODE_OUTPUT);
    expect(parser, "=");
    parse_operator(parser);
    parse_attributes(parser);
    expect(parser, "(");
    parse_names(parser, NODE_INPUT);
    if (!take_if(parser, ")"))
        refuse_token(parser, "',' or ')'");
    parse_attributes(parser);
    close_field(parser, node);
}

static void parse_nodes(struct parser *parser, uint32_t field) {
    expect(parser, "{");
    while (!take_if(parser, "}"))
        parse_node(parser, field);
}

// Any of them may have a value, which makes it an initializer.
static void parse_declarations(struct parser *parser, uint32_t field, const char *opener,
                               const char *closer) {
    for (bool more = list_open(parser, opener, closer); more;
         more = list_continue(parser, closer)) {
        struct declaration declared = parse_declaration(parser);
        write_declaration(parser, field, &declared);
        if (field != GRAPH_OUTPUT && take_if(parser, "="))
            parse_tensor(parser, GRAPH_INITIALIZER, &declared);
    }
}

// name [(inputs)] => (outputs) [<initializers and annotations>] { nodes }
static void parse_graph(struct parser *parser, uint32_t field) {
    size_t graph = open_field(parser, field);
    parse_name(parser);
    if (next_is(parser, "("))
        parse_declarations(parser, GRAPH_INPUT, "(", ")");
    expect(parser, "=>");
    parse_declarations(parser, GRAPH_OUTPUT, "(", ")");
    if (next_is(parser, "<"))
        parse_declarations(parser, FIELD_IGNORED, "<", ">");
    parse_nodes(parser, GRAPH_NODE);
    close_field(parser, graph);
}

static void parse_opsets(struct parser *parser, uint32_t field) {
    for (bool more = list_open(parser, "[", "]"); more; more = list_continue(parser, "]")) {
        size_t opset = open_field(parser, field);
        write_string(parser, OPSET_DOMAIN, parse_string(parser));
        expect(parser, ":");
        write_integer(parser, OPSET_VERSION, parse_integer(parser, 0, INT64_MAX));
        close_field(parser, opset);
    }
}

static void parse_string_field(struct parser *parser, uint32_t field) {
    write_string(parser, field, parse_string(parser));
}

static void parse_integer_field(struct parser *parser, uint32_t field) {
    write_integer(parser, field, parse_integer(parser, INT64_MIN, INT64_MAX));
}

// What the header of a model or a function may hold. A list ends with a row of zeros.
struct key {
    const char *name;
    void (*parse)(struct parser *parser, uint32_t field);
    uint32_t field;
};

static const struct key model_keys[] = {
    {"ir_version", parse_integer_field, MODEL_IR_VERSION},
    {"opset_import", parse_opsets, MODEL_OPSET},
    {"producer_name", parse_string_field, FIELD_IGNORED},
    {"producer_version", parse_string_field, FIELD_IGNORED},
    {"domain", parse_string_field, FIELD_IGNORED},
    {"model_version", parse_integer_field, FIELD_IGNORED},
    {"doc_string", parse_string_field, FIELD_IGNORED},
    {"metadata_props", parse_string_pairs, FIELD_IGNORED},
    {0},
};

static const struct key function_keys[] = {
    {"opset_import", parse_opsets, FUNCTION_OPSET},
    {"domain", parse_string_field, FUNCTION_DOMAIN},
    {"overload", parse_string_field, FUNCTION_OVERLOAD},
    {"doc_string", parse_string_field, FIELD_IGNORED},
    {0},
};

static const struct key *parse_key(struct parser *parser, const struct key *keys) {
    struct text known = {.context = parser->context};
    for (; keys->name; keys++) {
        if (take_if(parser, keys->name))
            return keys;
        text_add_item(&known, keys[1].name ? ", " : " or ", keys->name);
    }
    refuse_token(parser, text_string(&known));
}

// <key: value, ...>
static void parse_header(struct parser *parser, const struct key *keys) {
    for (bool more = list_open(parser, "<", ">"); more; more = list_continue(parser, ">")) {
        const struct key *key = parse_key(parser, keys);
        expect(parser, ":");
        key->parse(parser, key->field);
    }
}

// Only those with a default are of any use.
static void parse_function_attributes(struct parser *parser) {
    for (bool more = list_open(parser, "<", ">"); more; more = list_continue(parser, ">")) {
        struct token after = token_after_next(parser);
        if (token_is(after, ":") || token_is(after, "="))
            parse_attribute(parser, FUNCTION_DEFAULT);
        else
            parse_name(parser);
    }
}

static void parse_function_values(struct parser *parser, uint32_t field, const char *opener,
                                  const char *closer) {
    for (bool more = list_open(parser, opener, closer); more; more = list_continue(parser, closer))
        write_string(parser, field, parse_declaration(parser).name);
}

// [header] name [<attributes>] (inputs) => (outputs) [<annotations>] { nodes }
static void parse_function(struct parser *parser, uint32_t field) {
    size_t function = open_field(parser, field);
    if (next_is(parser, "<"))
        parse_header(parser, function_keys);
    else if (!next_is_name(parser))
        refuse_token(parser, "a function or the end of the file");
    write_string(parser, FUNCTION_NAME, parse_name(parser));
    if (next_is(parser, "<"))
        parse_function_attributes(parser);
    parse_function_values(parser, FUNCTION_INPUT, "(", ")");
    expect(parser, "=>");
    parse_function_values(parser, FUNCTION_OUTPUT, "(", ")");
    if (next_is(parser, "<"))
        parse_function_values(parser, FIELD_IGNORED, "<", ">");
    parse_nodes(parser, FUNCTION_NODE);
    close_field(parser, function);
}

struct text parse_model(struct context *context, const uint8_t *bytes, size_t size) {
    struct parser parser = parser_open(context, bytes, size);
    if (!next_is(&parser, "<"))
        refuse_token(&parser, "a header such as <ir_version: 10, opset_import: [\"\": 21]>");
    parse_header(&parser, model_keys);
    parse_graph(&parser, MODEL_GRAPH);
    while (parser.token.kind != TOKEN_END)
        parse_function(&parser, MODEL_FUNCTION);
    return parser.output;
}
