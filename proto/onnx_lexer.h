// Splits ONNX's text syntax into tokens. It copies nothing and can't fail: every token points into
// the caller's buffer, and a copy of a lexer looks ahead. Any thread may call.
#ifndef KILN_PROTO_ONNX_LEXER_H
#define KILN_PROTO_ONNX_LEXER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_INTEGER, // numbers have no sign
    TOKEN_REAL,
    TOKEN_STRING,      // with its quotes and escapes
    TOKEN_OPEN_STRING, // one that the text ends in
    TOKEN_SYMBOL,      // "=>", or any other single character
};

struct token {
    enum token_kind kind;
    const char *text;
    size_t size;
    size_t line, column; // from 1, and in characters
};

struct lexer {
    const char *at, *end;
    size_t line, column;
};

// Skips a byte-order mark.
struct lexer lexer_open(const uint8_t *bytes, size_t size);
// Skips white space and comments.
struct token lexer_next(struct lexer *lexer);
bool token_is(struct token token, const char *text);

// Whether a file starts like a model in this syntax, and unlike a binary one.
bool lexer_recognizes(const uint8_t *bytes, size_t size);

#endif
