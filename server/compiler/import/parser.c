// What the parser stands on: reading tokens and literals, and writing protobuf fields.
#include "server/compiler/import/parser.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

// A subgraph nests three messages, and has a limit of its own. The rest is for types.
enum { MAX_OPEN_FIELDS = 3 * COMPILER_MAX_NESTING + 100 };

struct parser parser_open(struct context *context, const uint8_t *bytes, size_t size) {
    struct parser parser = {context, lexer_open(bytes, size), .output.context = context};
    take_token(&parser);
    return parser;
}

struct site next_site(const struct parser *parser) {
    return (struct site){parser->file, parser->mark, parser->token.line, parser->token.column};
}

const char *site_text(struct context *context, struct site site) {
    if (site.mark)
        return printable(context, site.mark);
    return format(context, "%s%sline %zu, column %zu", site.file ? site.file : "",
                  site.file ? ", " : "", site.line, site.column);
}

const char *next_site_text(const struct parser *parser) {
    return site_text(parser->context, next_site(parser));
}

void refuse_at(const struct parser *parser, struct token token, const char *message) {
    struct site site = {parser->file, NULL, token.line, token.column};
    refuse(parser->context, "%s: %s", site_text(parser->context, site), message);
}

static const char *token_text(const struct parser *parser, struct token token) {
    return string_from_bytes(parser->context, token.text, token.size);
}

void refuse_token(const struct parser *parser, const char *expected) {
    struct context *context = parser->context;
    struct token token = parser->token;
    const char *found =
        token.kind == TOKEN_END           ? "the end of the file"
        : token.kind == TOKEN_OPEN_STRING ? "a string that never ends"
        : token.text[0] == '\0'
            ? "a null character"
            : format(context, "'%s'", printable(context, token_text(parser, token)));
    refuse_at(parser, token, format(context, "expected %s, but found %s", expected, found));
}

struct token take_token(struct parser *parser) {
    struct token taken = parser->token;
    parser->taken_end = taken.size > 0 ? taken.text + taken.size : parser->taken_end;
    parser->token = lexer_next(&parser->lexer);
    return taken;
}

struct token token_after_next(const struct parser *parser) {
    struct lexer ahead = parser->lexer;
    return lexer_next(&ahead);
}

bool next_is(const struct parser *parser, const char *text) {
    return token_is(parser->token, text);
}

bool next_is_name(const struct parser *parser) {
    return parser->token.kind == TOKEN_WORD || parser->token.kind == TOKEN_STRING;
}

bool take_if(struct parser *parser, const char *text) {
    bool found = next_is(parser, text);
    if (found)
        take_token(parser);
    return found;
}

void expect(struct parser *parser, const char *text) {
    if (!take_if(parser, text))
        refuse_token(parser, format(parser->context, "'%s'", text));
}

bool list_open(struct parser *parser, const char *opener, const char *closer) {
    expect(parser, opener);
    return !take_if(parser, closer);
}

bool list_continue(struct parser *parser, const char *closer) {
    if (take_if(parser, ","))
        return true;
    if (!take_if(parser, closer))
        refuse_token(parser, format(parser->context, "',' or '%s'", closer));
    return false;
}

const char *parse_word(struct parser *parser, const char *what) {
    if (parser->token.kind != TOKEN_WORD)
        refuse_token(parser, what);
    return token_text(parser, take_token(parser));
}

// A backslash stands for the character after it, whichever that is.
const char *parse_string(struct parser *parser) {
    if (parser->token.kind != TOKEN_STRING)
        refuse_token(parser, "a string");
    struct token token = take_token(parser);
    if (memchr(token.text, '\0', token.size))
        refuse_at(parser, token, "the string has a null character");
    char *string = allocate(parser->context, token.size, 1), *end = string;
    for (const char *at = token.text + 1; at < token.text + token.size - 1; at++) {
        at += at[0] == '\\';
        at += at[0] == '\r' && at[1] == '\n';
        *end++ = *at;
    }
    return string;
}

const char *parse_name(struct parser *parser) {
    return parser->token.kind == TOKEN_STRING ? parse_string(parser) : parse_word(parser, "a name");
}

int64_t parse_integer(struct parser *parser, int64_t least, uint64_t greatest) {
    struct token first = parser->token;
    bool is_negative = take_if(parser, "-"), overflows = false;
    if (parser->token.kind != TOKEN_INTEGER)
        refuse_token(parser, "an integer");
    struct token digits = take_token(parser);
    uint64_t magnitude = 0;
    for (size_t i = 0; i < digits.size && !overflows; i++)
        overflows = __builtin_mul_overflow(magnitude, 10, &magnitude) ||
                    __builtin_add_overflow(magnitude, digits.text[i] - '0', &magnitude);
    if (overflows || magnitude > (is_negative ? -(uint64_t)least : greatest))
        refuse_at(parser, first,
                  format(parser->context, "the number must be from %" PRId64 " to %" PRIu64, least,
                         greatest));
    return (int64_t)(is_negative ? -magnitude : magnitude);
}

static bool names_a_real(struct token token) {
    static const char *const names[] = {"inf", "infinity", "nan"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (token.size == strlen(names[i]) && strncasecmp(token.text, names[i], token.size) == 0)
            return true;
    return false;
}

enum token_kind next_number_kind(const struct parser *parser) {
    struct token token = next_is(parser, "-") ? token_after_next(parser) : parser->token;
    if (token.kind == TOKEN_INTEGER || token.kind == TOKEN_REAL)
        return token.kind;
    return names_a_real(token) ? TOKEN_REAL : TOKEN_END;
}

double parse_real(struct parser *parser, enum dtype dtype) {
    if (next_number_kind(parser) == TOKEN_END)
        refuse_token(parser, "a number");
    bool is_negative = take_if(parser, "-");
    struct token token = take_token(parser);
    // Weights come by the million, so the usual length takes no lasting memory.
    char brief[64] = "";
    const char *digits = token.size < sizeof brief ? memcpy(brief, token.text, token.size)
                                                   : token_text(parser, token);
    errno = 0;
    double value = dtype == DTYPE_FLOAT ? strtof(digits, NULL) : strtod(digits, NULL);
    if (errno == ERANGE && isinf(value))
        refuse_at(parser, token,
                  format(parser->context, "the number is too large for %s", dtype_name(dtype)));
    return is_negative ? -value : value;
}

const char *parse_mark(struct parser *parser) {
    if (!next_is(parser, "@") || token_after_next(parser).kind != TOKEN_STRING)
        return NULL;
    take_token(parser);
    const char *file = parse_string(parser);
    expect(parser, ":");
    return format(parser->context, "%s:%" PRId64, file, parse_integer(parser, 0, INT64_MAX));
}

size_t open_field(struct parser *parser, uint32_t field) {
    check_cancelled(parser->context);
    if (++parser->depth > MAX_OPEN_FIELDS)
        refuse_at(parser, parser->token, "types are nested too deep");
    return encode_open(&parser->output, field);
}

void close_field(struct parser *parser, size_t start) {
    encode_close(&parser->output, start);
    parser->depth--;
}
