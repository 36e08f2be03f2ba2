// Writes JSON, with the commas and escapes that keep any name or path valid in it.
#include "client/cli/json.h"

#include <inttypes.h>
#include <stdio.h>

// The length of the well-formed multi-byte character at `text`, or 0.
static size_t character_length(const unsigned char *text) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

static void print_string(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = *at < 0x80 ? 1 : character_length(at);
        if (*at == '"' || *at == '\\')
            printf("\\%c", *at);
        else if (*at < ' ' || length == 0)
            printf("\\u%04x", length ? *at : 0xfffd);
        else
            fwrite(at, 1, length, stdout);
        at += length ? length : 1;
    }
    putchar('"');
}

static void begin_value(struct json *json, const char *name) {
    if (json->needs_comma)
        fputs(", ", stdout);
    json->needs_comma = true;
    if (name) {
        print_string(name);
        fputs(": ", stdout);
    }
}

void json_open(struct json *json, const char *name, char bracket) {
    begin_value(json, name);
    putchar(bracket);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket) {
    putchar(bracket);
    json->needs_comma = true;
    if (--json->depth == 0)
        putchar('\n');
}

void json_text(struct json *json, const char *name, const char *text) {
    begin_value(json, name);
    print_string(text);
}

void json_count(struct json *json, const char *name, uint64_t count) {
    begin_value(json, name);
    printf("%" PRIu64, count);
}

void json_real(struct json *json, const char *name, double finite) {
    begin_value(json, name);
    printf("%.6g", finite);
}
