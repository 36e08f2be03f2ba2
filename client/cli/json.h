// Prints one JSON value on standard output, on one line.
#ifndef KILN_CLIENT_CLI_JSON_H
#define KILN_CLIENT_CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>

// Start it zeroed. `name` is null for the outermost value and within an array.
struct json {
    int depth;
    bool needs_comma;
};

void json_open(struct json *json, const char *name, char bracket);
void json_close(struct json *json, char bracket);

// A byte that isn't UTF-8 becomes U+FFFD.
void json_text(struct json *json, const char *name, const char *text);
void json_count(struct json *json, const char *name, uint64_t count);
void json_real(struct json *json, const char *name, double finite);

#endif
