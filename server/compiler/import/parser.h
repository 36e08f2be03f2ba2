// The parser of ONNX's text syntax. It writes the protobuf that the text stands for, so that both
// forms pass through one importer and get one graph hash.
//
// A function that takes a `field` parses something, and writes it as that field of the message
// that is open. A fault is a refusal, with its line and column.
#ifndef KILN_COMPILER_PARSER_H
#define KILN_COMPILER_PARSER_H

#include "proto/onnx_lexer.h"
#include "server/compiler/import/encode.h"
#include "server/compiler/import/fields.h"
#include "server/compiler/ir/program.h"

// Where something was written.
struct site {
    const char *file, *mark; // as in the parser
    size_t line, column;
};

struct parser {
    struct context *context;
    struct lexer lexer;
    struct token token; // the next to be used
    struct text output;
    int depth;             // of the messages or the expressions that are open
    size_t subgraphs;      // that are open
    size_t nodes;          // in the bodies that have been opened
    const char *file;      // what messages call the text; null for the model
    const char *mark;      // the source mark in force, or null
    const char *taken_end; // of the last token taken
};

// Tokens: parser.c.

struct parser parser_open(struct context *context, const uint8_t *bytes, size_t size);
struct site next_site(const struct parser *parser);
// Its mark if it has one, and otherwise as in "ops.kiln, line 3, column 5".
const char *site_text(struct context *context, struct site site);
const char *next_site_text(const struct parser *parser);
_Noreturn void refuse_at(const struct parser *parser, struct token token, const char *message);
_Noreturn void refuse_token(const struct parser *parser, const char *expected);

struct token take_token(struct parser *parser);
struct token token_after_next(const struct parser *parser);
bool next_is(const struct parser *parser, const char *text);
bool next_is_name(const struct parser *parser);
// Takes the next token if it is this one.
bool take_if(struct parser *parser, const char *text);
void expect(struct parser *parser, const char *text);
// For `for (bool more = list_open(...); more; more = list_continue(...))`, with commas between.
bool list_open(struct parser *parser, const char *opener, const char *closer);
bool list_continue(struct parser *parser, const char *closer);

const char *parse_word(struct parser *parser, const char *what);
const char *parse_string(struct parser *parser);
// A word or a string.
const char *parse_name(struct parser *parser);
// The bounds are inclusive. A number past INT64_MAX comes back with the same bits.
int64_t parse_integer(struct parser *parser, int64_t least, uint64_t greatest);
// The kind of the number that comes next, sign and all, or TOKEN_END if none does.
enum token_kind next_number_kind(const struct parser *parser);
// Rounds once, to float or to double.
double parse_real(struct parser *parser, enum dtype dtype);

// Takes @"FILE":LINE if that comes next, and returns "FILE:LINE"; or else null.
const char *parse_mark(struct parser *parser);

// Protobuf: parser.c.

// As encode_open and encode_close, with a limit on the nesting.
size_t open_field(struct parser *parser, uint32_t field);
void close_field(struct parser *parser, size_t start);

// Types and tensors: parse_values.c.

bool next_is_type(const struct parser *parser);
bool next_is_container(const struct parser *parser);
// The result has no name.
struct declaration parse_tensor_type(struct parser *parser);
// The same for any type. What isn't a tensor has no element type.
struct declaration parse_type(struct parser *parser, uint32_t field);
// Whether a declaration without a type comes next.
bool next_is_bare_name(const struct parser *parser);
// A name, with or without a type in front.
struct declaration parse_declaration(struct parser *parser, uint32_t field);
// The elements, or the place of the external data, of a tensor that has just been declared.
void parse_tensor(struct parser *parser, uint32_t field, const struct declaration *declared);
// As in ["key": "value"]. Each pair is one occurrence of the field.
void parse_string_pairs(struct parser *parser, uint32_t field);

// Headers, attributes, nodes and graphs: parse_model.c.

// What a header may hold. A list ends with a row of zeros.
struct key {
    const char *name;
    void (*parse)(struct parser *parser, uint32_t field);
    uint32_t field;
};

void parse_header(struct parser *parser, const struct key *keys);
void parse_opsets(struct parser *parser, uint32_t field);
void parse_string_field(struct parser *parser, uint32_t field);
// Any number of source marks and of @<doc_string: ..., metadata_props: ...>. For a message that
// has no metadata, that field is 0.
void parse_annotations(struct parser *parser, uint32_t doc_field, uint32_t metadata_field);

// Kinds are numbered as in AttributeProto. The name is null for a number that ONNX hasn't defined.
int parse_attribute_kind(struct parser *parser);
const char *attribute_kind_name(int64_t kind);
uint32_t attribute_kind_field(int64_t kind);
void parse_attribute_proto(struct parser *parser, uint32_t field);
void parse_nodes(struct parser *parser, uint32_t field);
void parse_header_and_graph(struct parser *parser);

// Returns the ModelProto.
struct text parse_model(struct context *context, const uint8_t *bytes, size_t size);

// Functions: parse_function.c.

void parse_function_proto(struct parser *parser);
// Returns a ModelProto, which has a graph only if the text is that of a model.
struct text parse_library(struct context *context, const struct compiler_file *file);

#endif
