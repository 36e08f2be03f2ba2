// Parses functions, with what kiln adds to ONNX's syntax for them, and libraries.
//
// The additions become metadata, so that the result is still ONNX. A relation or a tensor
// expression is checked here, but kept as its text.
#include "server/compiler/import/parser.h"
#include "server/compiler/library/syntax.h"

static void parse_number_entry(struct parser *parser, const char *key, int64_t greatest) {
    int64_t number = parse_integer(parser, 0, (uint64_t)greatest);
    if (number > 0)
        encode_entry(&parser->output, FUNCTION_METADATA, key,
                     format(parser->context, "%" PRId64, number));
}

static void parse_version(struct parser *parser, uint32_t field) {
    (void)field;
    parse_number_entry(parser, KEY_VERSION, INT32_MAX);
}

static void parse_fused(struct parser *parser, uint32_t field) {
    (void)field;
    parse_number_entry(parser, KEY_FUSED, 1);
}

static const struct key function_keys[] = {
    {"opset_import", parse_opsets, FUNCTION_OPSET},
    {"domain", parse_string_field, FUNCTION_DOMAIN},
    {"overload", parse_string_field, FUNCTION_OVERLOAD},
    {"version", parse_version},
    {"fused", parse_fused},
    {"doc_string", parse_string_field, FUNCTION_DOC},
    {"metadata_props", parse_string_pairs, FUNCTION_METADATA},
    {0},
};

static bool next_has_default(struct parser ahead) {
    if (next_is(&ahead, "@"))
        return true;
    take_token(&ahead);
    if (take_if(&ahead, ":"))
        take_token(&ahead);
    return next_is(&ahead, "=");
}

// name [: kind] [= default]
static void parse_function_attribute(struct parser *parser) {
    if (next_has_default(*parser)) {
        parse_attribute_proto(parser, FUNCTION_DEFAULT);
        return;
    }
    const char *name = parse_name(parser);
    encode_string(&parser->output, FUNCTION_ATTRIBUTE, name);
    if (take_if(parser, ":"))
        encode_entry(&parser->output, FUNCTION_METADATA,
                     format(parser->context, KEY_ATTRIBUTE "%s", name),
                     attribute_kind_name(parse_attribute_kind(parser)));
}

// Those with a type are annotated with it. With a `field` of 0 they are annotations alone.
static void parse_function_values(struct parser *parser, uint32_t field, const char *opener,
                                  const char *closer) {
    for (bool more = list_open(parser, opener, closer); more;
         more = list_continue(parser, closer)) {
        const char *name = field && next_is_bare_name(parser)
                               ? parse_name(parser)
                               : parse_declaration(parser, FUNCTION_VALUE_INFO).name;
        if (field)
            encode_string(&parser->output, field, name);
    }
}

// Records the text from `first` to the last token taken, with plain line ends.
static void keep_text(struct parser *parser, struct token first, const char *key,
                      uint32_t start_field) {
    struct text text = {.context = parser->context};
    for (const char *at = first.text; at < parser->taken_end; at++)
        if (at[0] != '\r' || at[1] != '\n')
            text_add_bytes(&text, *at ? at : " ", 1); // a comment may hold a null character
    encode_entry(&parser->output, FUNCTION_METADATA, key, text_string(&text));
    encode_integer(&parser->output, start_field, (int64_t)first.line);
    encode_integer(&parser->output, start_field, (int64_t)first.column);
}

static bool next_is_tensor_expression(struct parser ahead) {
    take_if(&ahead, "{");
    parse_mark(&ahead);
    return ahead.token.kind == TOKEN_WORD && token_is(token_after_next(&ahead), "[");
}

static void parse_relation_and_body(struct parser *parser) {
    if (take_if(parser, "where")) {
        struct token first = parser->token;
        parse_relation(parser);
        keep_text(parser, first, KEY_RELATION, FUNCTION_RELATION_START);
    }
    if (next_is_tensor_expression(*parser)) {
        struct token first = parser->token;
        parse_assignments(parser);
        keep_text(parser, first, KEY_EXPRESSION, FUNCTION_EXPRESSION_START);
    } else {
        parse_nodes(parser, FUNCTION_NODE);
    }
}

// [header] name [<attributes>] (inputs) => (outputs) [<annotations>] [where { clauses }] { body }
void parse_function_proto(struct parser *parser) {
    size_t function = open_field(parser, MODEL_FUNCTION);
    encode_string(&parser->output, FUNCTION_DOMAIN, ""); // ONNX needs one; the header's replaces it
    parse_annotations(parser, FUNCTION_DOC, FUNCTION_METADATA);
    if (next_is(parser, "<"))
        parse_header(parser, function_keys);
    else if (!next_is_name(parser))
        refuse_token(parser, "a function or the end of the file");
    encode_string(&parser->output, FIELD_PLACE, next_site_text(parser));
    encode_string(&parser->output, FUNCTION_NAME, parse_name(parser));
    for (bool more = next_is(parser, "<") && list_open(parser, "<", ">"); more;
         more = list_continue(parser, ">"))
        parse_function_attribute(parser);
    parse_function_values(parser, FUNCTION_INPUT, "(", ")");
    expect(parser, "=>");
    parse_function_values(parser, FUNCTION_OUTPUT, "(", ")");
    if (next_is(parser, "<"))
        parse_function_values(parser, 0, "<", ">");
    parse_relation_and_body(parser);
    close_field(parser, function);
}

static bool next_is_model(struct parser ahead) {
    if (!take_if(&ahead, "<"))
        return false;
    while (ahead.token.kind != TOKEN_END && !next_is(&ahead, ">") && !next_is(&ahead, "ir_version"))
        take_token(&ahead);
    return next_is(&ahead, "ir_version");
}

struct text parse_library(struct context *context, const struct compiler_file *file) {
    struct parser parser = parser_open(context, file->bytes, file->size);
    parser.file = printable(context, file->name);
    if (next_is_model(parser))
        parse_header_and_graph(&parser);
    while (parser.token.kind != TOKEN_END)
        parse_function_proto(&parser);
    return parser.output;
}
