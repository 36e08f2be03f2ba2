// The parser of ONNX's text syntax. It writes the protobuf that the text stands for, so that both
// forms pass through one importer and get one graph hash.
//
// A function that takes a `field` parses something, and writes it as that field of the message
// that is open. A fault is a refusal, with its line and column.
#ifndef KILN_COMPILER_PARSER_H
#define KILN_COMPILER_PARSER_H

#include "proto/onnx_lexer.h"
#include "server/compiler/base/text.h"
#include "server/compiler/import/fields.h"
#include "server/compiler/ir/program.h"

struct parser {
    struct context *context;
    struct lexer lexer;
    struct token token; // the next to be used
    struct text output;
    int depth; // of the messages that are open
};

// Tokens: parser.c.

struct parser parser_open(struct context *context, const uint8_t *bytes, size_t size);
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

// Protobuf: parser.c.

void write_integer(struct parser *parser, uint32_t field, int64_t value);
void write_float(struct parser *parser, uint32_t field, float value);
void write_string(struct parser *parser, uint32_t field, const char *value);
// Returns what close_field needs. All that is written between the two is the field's content.
size_t open_field(struct parser *parser, uint32_t field);
void close_field(struct parser *parser, size_t start);

// Types and tensors: parse_values.c.

bool next_is_type(const struct parser *parser);
// What isn't a tensor has no element type. The result has no name.
struct declaration parse_type(struct parser *parser);
// A name, with or without a type in front.
struct declaration parse_declaration(struct parser *parser);
void write_declaration(struct parser *parser, uint32_t field, const struct declaration *declared);
// The elements, or the place of the external data, of a tensor that has just been declared.
void parse_tensor(struct parser *parser, uint32_t field, const struct declaration *declared);
// As in ["key": "value"]. Each pair is one occurrence of the field.
void parse_string_pairs(struct parser *parser, uint32_t field);

// Graphs and functions: parse_model.c.

// Returns the ModelProto.
struct text parse_model(struct context *context, const uint8_t *bytes, size_t size);

#endif
