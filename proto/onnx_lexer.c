// The tokens of ONNX's text syntax.
#include "proto/onnx_lexer.h"

#include <string.h>

struct lexer lexer_open(const uint8_t *bytes, size_t size) {
    const char *text = size > 0 ? (const char *)bytes : "";
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return (struct lexer){text + mark, text + size, 1, 1};
}

// The next byte, or -1 at the end.
static int peek(const struct lexer *lexer) {
    return lexer->at < lexer->end ? (unsigned char)*lexer->at : -1;
}

// These ignore the locale, which libkiln's caller may have set.
static bool is_digit(int c) {
    return c >= '0' && c <= '9';
}

static bool is_word_part(int c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_space(int c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_within_line(int c) {
    return c != -1 && c != '\n' && c != '\r';
}

static bool continues_character(int c) {
    return c >= 0x80 && c < 0xc0;
}

static void advance(struct lexer *lexer) {
    int c = (unsigned char)*lexer->at++;
    bool ends_line = c == '\n' || (c == '\r' && peek(lexer) != '\n');
    lexer->line += ends_line;
    lexer->column = ends_line ? 1 : lexer->column + !continues_character(c);
}

static void skip_while(struct lexer *lexer, bool (*belongs)(int)) {
    while (belongs(peek(lexer)))
        advance(lexer);
}

static bool skip_one_of(struct lexer *lexer, const char *characters) {
    bool found = peek(lexer) > 0 && strchr(characters, peek(lexer));
    if (found)
        advance(lexer);
    return found;
}

static enum token_kind skip_number(struct lexer *lexer) {
    skip_while(lexer, is_digit);
    bool has_point = skip_one_of(lexer, ".");
    skip_while(lexer, is_digit);
    struct lexer exponent = *lexer;
    if (!skip_one_of(&exponent, "eE"))
        return has_point ? TOKEN_REAL : TOKEN_INTEGER;
    skip_one_of(&exponent, "+-");
    if (!is_digit(peek(&exponent)))
        return has_point ? TOKEN_REAL : TOKEN_INTEGER;
    skip_while(&exponent, is_digit);
    *lexer = exponent;
    return TOKEN_REAL;
}

static enum token_kind skip_rest_of_string(struct lexer *lexer) {
    while (!skip_one_of(lexer, "\"")) {
        skip_one_of(lexer, "\\");
        if (peek(lexer) == -1)
            return TOKEN_OPEN_STRING;
        advance(lexer);
    }
    return TOKEN_STRING;
}

static enum token_kind skip_token(struct lexer *lexer) {
    int first = peek(lexer);
    if (first == -1)
        return TOKEN_END;
    if (is_digit(first))
        return skip_number(lexer);
    advance(lexer);
    if (first == '"')
        return skip_rest_of_string(lexer);
    if (first == '=')
        skip_one_of(lexer, ">");
    skip_while(lexer, is_word_part(first) ? is_word_part : continues_character);
    return is_word_part(first) ? TOKEN_WORD : TOKEN_SYMBOL;
}

struct token lexer_next(struct lexer *lexer) {
    for (skip_while(lexer, is_space); peek(lexer) == '#'; skip_while(lexer, is_space))
        skip_while(lexer, is_within_line);
    struct token token = {.text = lexer->at, .line = lexer->line, .column = lexer->column};
    token.kind = skip_token(lexer);
    token.size = (size_t)(lexer->at - token.text);
    return token;
}

bool token_is(struct token token, const char *text) {
    return token.size == strlen(text) && memcmp(token.text, text, token.size) == 0;
}

// '<' is no valid tag in protobuf, and ONNX's writers start with the tag of ir_version, which is a
// control character. A graph without a header counts too, for the parser to say what it lacks.
bool lexer_recognizes(const uint8_t *bytes, size_t size) {
    struct lexer lexer = lexer_open(bytes, size);
    struct token first = lexer_next(&lexer);
    struct token second = lexer_next(&lexer);
    if (token_is(first, "<"))
        return second.kind == TOKEN_WORD;
    return first.kind == TOKEN_WORD && token_is(second, "(") &&
           memmem(bytes, size < 4096 ? size : 4096, "=>", 2);
}
