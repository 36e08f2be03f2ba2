// Writes one JSON value, on one line.
#ifndef KILN_CLIENT_BASE_JSON_H
#define KILN_CLIENT_BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Start it zeroed. `name` is null for the outermost value and within an array.
struct json {
    FILE *stream; // null for standard output
    int depth;
    bool needs_comma;
};

void json_open(struct json *json, const char *name, char bracket);
void json_close(struct json *json, char bracket);

// A byte that isn't UTF-8 becomes U+FFFD. The text can stand in an HTML script element.
void json_text(struct json *json, const char *name, const char *text);
void json_count(struct json *json, const char *name, uint64_t count);
void json_real(struct json *json, const char *name, double finite);
// Reads back as the same double. An infinity is 1e999, which overflows to one; NaN is null.
void json_exact_real(struct json *json, const char *name, double real);
// `literal` is JSON already.
void json_literal(struct json *json, const char *name, const char *literal);

// Writes few digits that read back as the same double, and returns `buffer`.
const char *spell_real(double real, char *buffer, size_t size);

#endif
