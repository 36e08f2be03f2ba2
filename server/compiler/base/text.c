// Growing strings, and the escaping of users' strings for messages.
#include "server/compiler/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { PRINTABLE_LIMIT = 200 };

static void reserve(struct text *text, size_t extra) {
    if (text->size + extra < text->capacity)
        return;
    size_t capacity = 2 * text->size + extra + 1;
    char *chars = allocate(text->context, capacity, 1);
    if (text->size > 0)
        memcpy(chars, text->chars, text->size);
    text->chars = chars;
    text->capacity = capacity;
}

void text_add_bytes(struct text *text, const void *bytes, size_t size) {
    reserve(text, size);
    if (size > 0)
        memcpy(text->chars + text->size, bytes, size);
    text->size += size;
    text->chars[text->size] = '\0';
}

void text_add_list(struct text *text, const char *pattern, va_list arguments) {
    char start[256];
    va_list copy;
    va_copy(copy, arguments);
    int size = vsnprintf(start, sizeof start, pattern, copy);
    va_end(copy);
    if (size < 0)
        unwind(text->context, COMPILER_EXHAUSTED, "a piece of text is too long");
    if ((size_t)size < sizeof start) {
        text_add_bytes(text, start, (size_t)size);
        return;
    }
    reserve(text, (size_t)size);
    text->size += (size_t)vsnprintf(text->chars + text->size, (size_t)size + 1, pattern, arguments);
}

void text_add(struct text *text, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    text_add_list(text, pattern, arguments);
    va_end(arguments);
}

void text_add_item(struct text *text, const char *separator, const char *item) {
    text_add(text, "%s%s", text->size > 0 ? separator : "", item);
}

void text_line(struct text *text, const char *pattern, ...) {
    text->depth -= pattern[0] == '}';
    text_add(text, "%*s", 4 * text->depth, "");
    va_list arguments;
    va_start(arguments, pattern);
    text_add_list(text, pattern, arguments);
    va_end(arguments);
    text->depth += pattern[strlen(pattern) - 1] == '{';
    text_add_bytes(text, "\n", 1);
}

const char *text_string(const struct text *text) {
    return text->chars ? text->chars : "";
}

const char *format(struct context *context, const char *pattern, ...) {
    struct text text = {.context = context};
    va_list arguments;
    va_start(arguments, pattern);
    text_add_list(&text, pattern, arguments);
    va_end(arguments);
    return text_string(&text);
}

const char *string_from_bytes(struct context *context, const void *bytes, size_t size) {
    struct text text = {.context = context};
    text_add_bytes(&text, bytes, size);
    return text_string(&text);
}

bool string_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

int word_position(const char *words, const char *word) {
    for (int position = 0; *(words += strspn(words, " ")); position++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return position;
        words += length;
    }
    return -1;
}

bool has_word(const char *words, const char *word) {
    return word_position(words, word) >= 0;
}

// The length of the well-formed UTF-8 character at `bytes`, or 0 if it is malformed or a control.
static size_t printable_length(const unsigned char *bytes) {
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

static const char *escape(struct context *context, const char *string, size_t limit,
                          bool keeps_controls) {
    struct text text = {.context = context};
    const unsigned char *at = (const unsigned char *)string;
    while (*at && text.size < limit) {
        size_t length = keeps_controls && *at < 0x80 ? 1 : printable_length(at);
        if (length > 0)
            text_add_bytes(&text, at, length);
        else
            text_add(&text, "\\x%02x", *at);
        at += length > 0 ? length : 1;
    }
    if (*at)
        text_add(&text, "...");
    return text_string(&text);
}

const char *printable(struct context *context, const char *string) {
    return escape(context, string, PRINTABLE_LIMIT, false);
}

const char *valid_text(struct context *context, const char *string, size_t limit) {
    return escape(context, string, limit, true);
}

const char *shell_word(struct context *context, const char *string) {
    struct text quoted = {.context = context};
    bool is_plain = true;
    for (const char *at = string = printable(context, string); *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("_-.:/+,@", *at);
        text_add(&quoted, *at == '\'' ? "%c\\''" : "%c", *at);
    }
    return is_plain ? string : format(context, "'%s'", text_string(&quoted));
}
