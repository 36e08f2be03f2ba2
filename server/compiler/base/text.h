// Strings that grow, for messages, dumps and generated code.
#ifndef KILN_COMPILER_TEXT_H
#define KILN_COMPILER_TEXT_H

#include "server/compiler/base/context.h"

#include <stdarg.h>

// Zeroed but for `context`, a text is empty.
struct text {
    struct context *context;
    char *chars;
    size_t size, capacity;
    int depth; // the indentation of text_line
};

void text_add(struct text *text, const char *pattern, ...) PRINTF_LIKE(2, 3);
void text_add_list(struct text *text, const char *pattern, va_list arguments) PRINTF_LIKE(2, 0);
void text_add_bytes(struct text *text, const void *bytes, size_t size);
// Adds an item of a list, after `separator` unless the text is empty.
void text_add_item(struct text *text, const char *separator, const char *item);
// Adds an indented line. A "}" at its start and a "{" at its end move the indentation.
void text_line(struct text *text, const char *pattern, ...) PRINTF_LIKE(2, 3);
const char *text_string(const struct text *text);

const char *format(struct context *context, const char *pattern, ...) PRINTF_LIKE(2, 3);
const char *string_from_bytes(struct context *context, const void *bytes, size_t size);
bool string_equal(const char *a, const char *b);
// The position of `word` among `words`, which are separated by spaces; -1 if it isn't there.
int word_position(const char *words, const char *word);
bool has_word(const char *words, const char *word);
// A user's string made safe for a message: valid UTF-8, on one line and of modest length.
const char *printable(struct context *context, const char *string);

// The same with ASCII's control characters kept, and cut only past `limit` bytes.
const char *valid_text(struct context *context, const char *string, size_t limit);
// A printable string, quoted if a shell would need that, for a flag that a message suggests.
const char *shell_word(struct context *context, const char *string);

#endif
