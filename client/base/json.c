// Writes JSON, with the commas and escapes that keep any name or path valid in it.
#include "client/base/json.h"

#include "client/base/utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static FILE *stream_of(const struct json *json) {
    return json->stream ? json->stream : stdout;
}

// Beyond JSON's own: what could end a script element, and what some readers take for a line end.
static bool needs_escape(uint32_t code) {
    return code < ' ' || code == '<' || code == 0x85 || code == 0x2028 || code == 0x2029;
}

static void write_string(FILE *stream, const char *text) {
    putc('"', stream);
    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        if (*text == '"' || *text == '\\')
            fprintf(stream, "\\%c", *text);
        else if (length == 0 || needs_escape(code))
            fprintf(stream, "\\u%04" PRIx32, length ? code : 0xfffd);
        else
            fwrite(text, 1, length, stream);
        text += length ? length : 1;
    }
    putc('"', stream);
}

static FILE *begin_value(struct json *json, const char *name) {
    FILE *stream = stream_of(json);
    if (json->needs_comma)
        fputs(", ", stream);
    json->needs_comma = true;
    if (name) {
        write_string(stream, name);
        fputs(": ", stream);
    }
    return stream;
}

void json_open(struct json *json, const char *name, char bracket) {
    putc(bracket, begin_value(json, name));
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket) {
    putc(bracket, stream_of(json));
    json->needs_comma = true;
    if (--json->depth == 0)
        putc('\n', stream_of(json));
}

void json_text(struct json *json, const char *name, const char *text) {
    write_string(begin_value(json, name), text);
}

void json_count(struct json *json, const char *name, uint64_t count) {
    fprintf(begin_value(json, name), "%" PRIu64, count);
}

void json_real(struct json *json, const char *name, double finite) {
    fprintf(begin_value(json, name), "%.6g", finite);
}

void json_literal(struct json *json, const char *name, const char *literal) {
    fputs(literal, begin_value(json, name));
}

const char *spell_real(double real, char *buffer, size_t size) {
    int digits = DBL_DIG;
    do
        snprintf(buffer, size, "%.*g", digits, real);
    while (digits++ < DBL_DECIMAL_DIG && strtod(buffer, NULL) != real);
    return buffer;
}

void json_exact_real(struct json *json, const char *name, double real) {
    char buffer[sizeof "-1.2345678901234567e-308"];
    json_literal(json, name,
                 isnan(real)   ? "null"
                 : isinf(real) ? (real > 0 ? "1e999" : "-1e999")
                               : spell_real(real, buffer, sizeof buffer));
}
