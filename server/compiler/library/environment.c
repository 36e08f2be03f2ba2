// What the names in a definition stand for.
#include "server/compiler/library/environment.h"

struct binding *find_binding(const struct environment *e, const char *name) {
    struct binding *binding = e->bindings;
    while (binding && !string_equal(binding->name, name))
        binding = binding->outer;
    return binding;
}

struct binding *add_binding(struct environment *e, struct binding binding) {
    binding.outer = e->bindings;
    return e->bindings = duplicate(e->context, &binding, 1, sizeof binding);
}

bool names_attribute(const struct environment *e, const char *name) {
    return !find_binding(e, name) && function_declares(e->function, name);
}

const struct attribute *given_attribute(const struct environment *e, const char *name) {
    const struct attribute *attribute = attribute_find(e->attributes, name);
    if (!attribute)
        refuse(e->context, "it lacks the attribute '%s'", name);
    return attribute;
}

enum dtype type_named(const struct environment *e, const char *name) {
    for (enum dtype dtype = DTYPE_FLOAT; dtype < DTYPE_COUNT; dtype++)
        if (string_equal(dtype_name(dtype), name))
            return dtype;
    const struct binding *binding = find_binding(e, name);
    if (!names_attribute(e, name))
        return binding && binding->kind == BOUND_TYPE ? binding->dtype : DTYPE_NONE;
    const struct attribute *attribute = given_attribute(e, name);
    enum dtype dtype =
        attribute->kind == ATTRIBUTE_INT ? dtype_from_onnx(attribute->ints.at[0]) : DTYPE_NONE;
    if (!dtype_is(dtype, CLASS_ANY))
        refuse(e->context, "its attribute '%s' isn't the number of an element type", name);
    return dtype;
}

static const char *argument_text(struct context *context, const struct attribute *attribute) {
    if (attribute->tensor)
        return value_type_text(context, attribute->tensor);
    const char *items = attribute_items_text(context, attribute);
    return attribute->kind >= ATTRIBUTE_FLOATS ? format(context, "[%s]", items) : items;
}

// The value of a name, or null, as messages show it.
static const char *name_text(const struct environment *e, const char *name) {
    const struct binding *binding = find_binding(e, name);
    const struct attribute *attribute = attribute_find(e->attributes, name);
    if (!binding)
        return attribute ? argument_text(e->context, attribute) : NULL;
    if (binding->kind == BOUND_TYPE)
        return dtype_name(binding->dtype);
    if (!binding->has_sizes)
        return NULL;
    if (binding->kind == BOUND_SIZE)
        return expr_text(binding->sizes.at[0]);
    return format(e->context, "%s%s", binding->dtype ? dtype_name(binding->dtype) : "",
                  tuple_text(e->context, binding->sizes));
}

static const char *explain_with_site(const struct blame *blame, const char *message) {
    const struct environment *e = blame->subject;
    return blame->outer->explain(
        blame->outer, format(e->context, "%s\n  at %s", message, site_text(e->context, e->site)));
}

void blame_site(const struct environment *e, struct blame *blame) {
    blame_begin(e->context, blame, explain_with_site, e);
}

// With each {name} replaced by its value. It goes word by word, since `printable` cuts long text.
static const char *authors_message(const struct environment *e, const char *pattern) {
    struct text text = {.context = e->context};
    for (size_t size; *pattern; pattern += size) {
        size = 1 + strcspn(pattern + 1, " {}");
        const char *word = string_from_bytes(e->context, pattern, size);
        const char *value = word[0] == '{' && pattern[size] == '}' ? name_text(e, word + 1) : NULL;
        text_add(&text, "%s", value ? value : printable(e->context, word));
        size += value != NULL;
    }
    return text_string(&text);
}

static bool mentions(const char *text, const char *name) {
    struct lexer lexer = lexer_open((const uint8_t *)text, strlen(text));
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is(token, name))
            return true;
    return false;
}

// The values of the names in a clause.
static const char *values_text(const struct environment *e, const char *clause) {
    struct text names = {.context = e->context}, values = {.context = e->context};
    struct lexer lexer = lexer_open((const uint8_t *)clause, strlen(clause));
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        const char *name = string_from_bytes(e->context, token.text, token.size);
        if (token.kind != TOKEN_WORD || !name_text(e, name) || mentions(text_string(&names), name))
            continue;
        text_add_item(&names, " ", name);
        text_add_item(&values, ", ", format(e->context, "%s = %s", name, name_text(e, name)));
    }
    return text_string(&values);
}

static const char *explain_with_clause(const struct blame *blame, const char *message) {
    const struct environment *e = blame->subject;
    const char *values = values_text(e, e->clause->text);
    struct text text = {.context = e->context};
    if (e->clause->message)
        text_add(&text, "%s\n  ", authors_message(e, e->clause->message));
    text_add(&text, "%s\n  the relation says: %s", message, e->clause->text);
    if (*values)
        text_add(&text, "\n  with %s", values);
    return explain_with_site(blame, text_string(&text));
}

void blame_clause(struct environment *e, struct blame *blame, const struct clause *clause) {
    e->clause = clause;
    e->site = clause->site;
    blame_begin(e->context, blame, explain_with_clause, e);
}
