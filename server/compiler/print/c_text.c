// The spelling of types, numbers, strings and indices in C.
#include "server/compiler/print/print.h"

#include <math.h>

// C99 promises string literals of 4,095 characters.
enum { MAX_STRING = 4000, MAX_COMMENT = 400 };

const char *c_type(enum dtype dtype) {
    return dtype_info(dtype)->c_name;
}

static const char *c_real(struct context *context, bool is_single, double real) {
    if (!isfinite(real))
        return format(context, "%s%s", is_single ? "" : "(double)",
                      isnan(real) ? "NAN"
                      : real > 0  ? "INFINITY"
                                  : "-INFINITY");
    const char *digits = format(context, "%.*g", is_single ? 9 : 17, real);
    return format(context, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                  is_single ? "f" : "");
}

const char *c_number(struct context *context, enum dtype dtype, union scalar number) {
    enum dtype storage = dtype_info(dtype)->storage;
    if (dtype_is(storage, CLASS_FLOAT))
        return c_real(context, storage == DTYPE_FLOAT, number.real);
    if (storage == DTYPE_UINT32 || storage == DTYPE_UINT64)
        return format(context, "%" PRIu64 "u", (uint64_t)number.integer);
    return number.integer == INT64_MIN ? "INT64_MIN" : format(context, "%" PRId64, number.integer);
}

const char *c_string(struct context *context, const char *string) {
    if (strlen(string) > MAX_STRING)
        refuse(context, "the name '%s' is longer than %d bytes", printable(context, string),
               MAX_STRING);
    struct text text = {.context = context};
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        bool is_plain =
            *at >= ' ' && *at < 0x7f && !strchr("\"\\?", *at); // '?' may start a trigraph
        text_add(&text, is_plain ? "%c" : "\\%03o", *at);
    }
    return format(context, "\"%s\"", text_string(&text));
}

const char *c_comment(struct context *context, const char *string) {
    struct text text = {.context = context};
    for (const unsigned char *at = (const unsigned char *)string; *at && text.size < MAX_COMMENT;
         at++) {
        bool joins_comment_mark =
            *at == '*' && (at[1] == '/' || (text.size > 0 && text.chars[text.size - 1] == '/'));
        bool is_plain =
            *at >= ' ' && *at < 0x7f && *at != '\\' && *at != '?' && !joins_comment_mark;
        text_add(&text, "%c", is_plain ? *at : '_');
    }
    return format(context, "/* %s */", text_string(&text));
}

struct index_style {
    struct context *context;
    const char *(*leaf)(const struct expr *, void *);
    void *argument;
};

static const char *index_leaf(const struct expr *leaf, void *argument) {
    const struct index_style *style = argument;
    return style->leaf(leaf, style->argument);
}

static const char *index_call(enum expr_kind kind, const char *left, const char *right,
                              void *argument) {
    static const char *const functions[] = {[EXPR_DIV] = "kiln_floor_divide",
                                            [EXPR_MOD] = "kiln_floor_modulo",
                                            [EXPR_MIN] = "kiln_min",
                                            [EXPR_MAX] = "kiln_max"};
    return format(((const struct index_style *)argument)->context, "%s(%s, %s)", functions[kind],
                  left, right);
}

const char *c_index(const struct expr *index, const char *(*leaf)(const struct expr *, void *),
                    void *argument) {
    struct index_style style = {index->context, leaf, argument};
    return expr_spell(index, &(struct expr_style){index_leaf, index_call, &style});
}

void c_return_if(struct text *text, const char *condition, const char *status) {
    text_line(text, "if (%s)", condition);
    text_line(text, "    return %s;", status);
}
