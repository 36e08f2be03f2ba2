// Parses the attributes, nodes and graphs of ONNX's text syntax.
#include "server/compiler/import/import.h"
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
    [TENSOR] = {"tensor", "tensors", 4, 9, FIELD_TENSOR, FIELD_TENSORS},
    [GRAPH] = {"graph", "graphs", 5, 10, FIELD_GRAPH, FIELD_GRAPHS},
    [SPARSE_TENSOR] = {"sparse_tensor", "sparse_tensors", 11, 12, FIELD_SPARSE_TENSOR,
                       FIELD_SPARSE_TENSORS},
    [TYPE] = {"type_proto", "type_protos", 13, 14, FIELD_TYPE, FIELD_TYPES},
};

static const struct kind *parse_kind(struct parser *parser, bool *is_list) {
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        *is_list = take_if(parser, kind->list_name);
        if (*is_list || take_if(parser, kind->name))
            return kind;
    }
    refuse_token(parser, "a kind of attribute, such as int or floats");
}

int parse_attribute_kind(struct parser *parser) {
    bool is_list;
    const struct kind *kind = parse_kind(parser, &is_list);
    return is_list ? kind->list_number : kind->number;
}

static const struct kind *kind_numbered(int64_t number) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].number == number || kinds[i].list_number == number)
            return &kinds[i];
    return NULL;
}

const char *attribute_kind_name(int64_t kind) {
    const struct kind *row = kind_numbered(kind);
    return !row ? NULL : row->number == kind ? row->name : row->list_name;
}

uint32_t attribute_kind_field(int64_t kind) {
    const struct kind *row = kind_numbered(kind);
    return !row ? 0 : row->number == kind ? row->field : row->list_field;
}

// The kind of a value that has no annotation. A list of numbers is of floats if any of them is.
static const struct kind *guess_kind(struct parser ahead) {
    bool is_list = take_if(&ahead, "[");
    if (next_is_container(&ahead))
        return &kinds[TYPE];
    if (next_is_type(&ahead)) {
        parse_tensor_type(&ahead);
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
    struct declaration declared = parse_tensor_type(parser);
    if (next_is_name(parser))
        declared.name = parse_name(parser);
    take_if(parser, "=");
    parse_tensor(parser, field, &declared);
}

static void parse_subgraph(struct parser *parser, uint32_t field) {
    struct blame blame;
    blame_phrase(parser->context, &blame, next_site_text(parser));
    check_nesting(parser->context, ++parser->subgraphs);
    blame_end(&blame);
    parse_graph(parser, field);
    parser->subgraphs--;
}

static void parse_value(struct parser *parser, const struct kind *kind, uint32_t field) {
    switch (kind - kinds) {
    case FLOAT: encode_float(&parser->output, field, (float)parse_real(parser, DTYPE_FLOAT)); break;
    case INT:
        encode_integer(&parser->output, field, parse_integer(parser, INT64_MIN, INT64_MAX));
        break;
    case STRING: encode_string(&parser->output, field, parse_string(parser)); break;
    case TENSOR: parse_tensor_value(parser, field); break;
    case GRAPH: parse_subgraph(parser, field); break;
    case TYPE: parse_type(parser, field); break;
    default:
        refuse_at(parser, parser->token, "a sparse tensor has no text form: use the binary model");
    }
}

// name [: kind] = (@reference | value | [value, ...])
void parse_attribute_proto(struct parser *parser, uint32_t field) {
    size_t attribute = open_field(parser, field);
    parse_annotations(parser, FIELD_DOC, 0);
    encode_string(&parser->output, FIELD_NAME, parse_name(parser));
    bool is_list = false;
    const struct kind *kind = take_if(parser, ":") ? parse_kind(parser, &is_list) : NULL;
    expect(parser, "=");
    if (take_if(parser, "@")) {
        encode_string(&parser->output, FIELD_REFERENCE, parse_name(parser));
        if (kind)
            encode_integer(&parser->output, FIELD_KIND, is_list ? kind->list_number : kind->number);
    } else {
        is_list |= next_is(parser, "[");
        kind = kind ? kind : guess_kind(*parser);
        encode_integer(&parser->output, FIELD_KIND, is_list ? kind->list_number : kind->number);
        for (bool more = !is_list || list_open(parser, "[", "]"); more;
             more = is_list && list_continue(parser, "]"))
            parse_value(parser, kind, is_list ? kind->list_field : kind->field);
    }
    close_field(parser, attribute);
}

static void parse_attributes(struct parser *parser) {
    for (bool more = next_is(parser, "<") && list_open(parser, "<", ">"); more;
         more = list_continue(parser, ">"))
        parse_attribute_proto(parser, NODE_ATTRIBUTE);
}

// Nothing in front of a comma is an omitted value, but nothing after the last comma is none.
static void parse_names(struct parser *parser, uint32_t field) {
    while (next_is_name(parser) || next_is(parser, ",")) {
        encode_string(&parser->output, field, next_is(parser, ",") ? "" : parse_name(parser));
        if (!take_if(parser, ","))
            return;
    }
}

static const char *parse_operator_part(struct parser *parser) {
    return next_is_name(parser) ? parse_name(parser) : parse_word(parser, "an operator");
}

// [domain.]type[:overload]
static void parse_operator(struct parser *parser) {
    struct text domain = {.context = parser->context};
    const char *type = parse_operator_part(parser);
    for (; take_if(parser, "."); type = parse_operator_part(parser))
        text_add_item(&domain, ".", type);
    if (domain.size > 0)
        encode_string(&parser->output, NODE_DOMAIN, text_string(&domain));
    encode_string(&parser->output, NODE_TYPE, type);
    if (take_if(parser, ":"))
        encode_string(&parser->output, NODE_OVERLOAD, parse_name(parser));
}

// [[name]] outputs = operator [<attributes>] (inputs) [<attributes>]
static void parse_node(struct parser *parser, uint32_t field) {
    size_t node = open_field(parser, field);
    parse_annotations(parser, NODE_DOC, NODE_METADATA);
    encode_string(&parser->output, FIELD_PLACE, next_site_text(parser));
    if (take_if(parser, "[")) {
        encode_string(&parser->output, NODE_NAME, next_is(parser, "]") ? "" : parse_name(parser));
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

// Counts those of the body that is next, with its subgraphs', so that too many are refused before
// they take any memory. Each has one '=' that isn't within its own attributes' angle brackets.
static void count_nodes(struct parser *parser) {
    struct lexer ahead = parser->lexer;
    for (size_t braces = 1, angles = 0; braces > 0;) {
        struct token token = lexer_next(&ahead);
        if (token.kind == TOKEN_END)
            return;
        int symbol = token.size == 1 ? token.text[0] : 0;
        braces += (symbol == '{') - (symbol == '}');
        angles += (symbol == '<') - (symbol == '>');
        if (symbol == '=' && braces == angles + 1)
            check_node_count(parser->context, ++parser->nodes);
    }
}

void parse_nodes(struct parser *parser, uint32_t field) {
    if (parser->subgraphs == 0 && next_is(parser, "{"))
        count_nodes(parser);
    expect(parser, "{");
    while (!take_if(parser, "}"))
        parse_node(parser, field);
}

// Any of them may have a value, which makes it an initializer.
static void parse_declarations(struct parser *parser, uint32_t field, const char *opener,
                               const char *closer) {
    for (bool more = list_open(parser, opener, closer); more;
         more = list_continue(parser, closer)) {
        size_t start = parser->output.size;
        struct declaration declared = parse_declaration(parser, field);
        if (field == GRAPH_OUTPUT || !take_if(parser, "="))
            continue;
        if (field == GRAPH_VALUE_INFO)
            parser->output.size = start; // the initializer says it all
        parse_tensor(parser, GRAPH_INITIALIZER, &declared);
    }
}

// name [(inputs)] => (outputs) [<initializers and annotations>] { nodes }
static void parse_graph(struct parser *parser, uint32_t field) {
    size_t graph = open_field(parser, field);
    encode_string(&parser->output, GRAPH_NAME, parse_name(parser));
    parse_annotations(parser, GRAPH_DOC, GRAPH_METADATA);
    if (next_is(parser, "("))
        parse_declarations(parser, GRAPH_INPUT, "(", ")");
    expect(parser, "=>");
    parse_declarations(parser, GRAPH_OUTPUT, "(", ")");
    if (next_is(parser, "<"))
        parse_declarations(parser, GRAPH_VALUE_INFO, "<", ">");
    parse_nodes(parser, GRAPH_NODE);
    close_field(parser, graph);
}

void parse_opsets(struct parser *parser, uint32_t field) {
    for (bool more = list_open(parser, "[", "]"); more; more = list_continue(parser, "]")) {
        const char *domain = parse_string(parser);
        expect(parser, ":");
        encode_opset(&parser->output, field, domain, parse_integer(parser, 0, INT64_MAX));
    }
}

void parse_string_field(struct parser *parser, uint32_t field) {
    encode_string(&parser->output, field, parse_string(parser));
}

static void parse_integer_field(struct parser *parser, uint32_t field) {
    encode_integer(&parser->output, field, parse_integer(parser, INT64_MIN, INT64_MAX));
}

static const struct key model_keys[] = {
    {"ir_version", parse_integer_field, MODEL_IR_VERSION},
    {"opset_import", parse_opsets, MODEL_OPSET},
    {"producer_name", parse_string_field, MODEL_PRODUCER},
    {"producer_version", parse_string_field, MODEL_PRODUCER_VERSION},
    {"domain", parse_string_field, MODEL_DOMAIN},
    {"model_version", parse_integer_field, MODEL_VERSION},
    {"doc_string", parse_string_field, MODEL_DOC},
    {"metadata_props", parse_string_pairs, MODEL_METADATA},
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
void parse_header(struct parser *parser, const struct key *keys) {
    for (bool more = list_open(parser, "<", ">"); more; more = list_continue(parser, ">")) {
        const struct key *key = parse_key(parser, keys);
        expect(parser, ":");
        key->parse(parser, key->field);
    }
}

void parse_annotations(struct parser *parser, uint32_t doc_field, uint32_t metadata_field) {
    const struct key keys[] = {
        {"doc_string", parse_string_field, doc_field},
        {metadata_field ? "metadata_props" : NULL, parse_string_pairs, metadata_field},
        {0},
    };
    while (next_is(parser, "@")) {
        const char *mark = metadata_field ? parse_mark(parser) : NULL;
        if (mark) {
            encode_entry(&parser->output, metadata_field, KEY_SOURCE, mark);
        } else {
            take_token(parser);
            parse_header(parser, keys);
        }
    }
}

void parse_header_and_graph(struct parser *parser) {
    if (!next_is(parser, "<"))
        refuse_token(parser, "a header such as <ir_version: 10, opset_import: [\"\": 21]>");
    parse_header(parser, model_keys);
    parse_graph(parser, MODEL_GRAPH);
}

struct text parse_model(struct context *context, const uint8_t *bytes, size_t size) {
    struct parser parser = parser_open(context, bytes, size);
    parse_header_and_graph(&parser);
    while (parser.token.kind != TOKEN_END)
        parse_function_proto(&parser);
    return parser.output;
}
