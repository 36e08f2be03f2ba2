// Gives a node its definition, and holds its inputs and attributes to that.
#include "server/compiler/library/library.h"
#include "server/compiler/operators/resolver.h"

#include <stdlib.h>

// One entry of a definition's `attributes`.
struct attribute_rule {
    const char *name;
    enum attribute_kind kind;
    const char *rest; // "", "!", "=value" or "=value*"
};

static struct attribute_rule read_rule(struct context *context, const char **text) {
    static const char letters[] = " fistgFISo";
    const char *colon = strchr(*text, ':');
    size_t rest = strcspn(colon + 2, " ");
    struct attribute_rule rule = {string_from_bytes(context, *text, (size_t)(colon - *text)),
                                  (enum attribute_kind)(strchr(letters, colon[1]) - letters),
                                  string_from_bytes(context, colon + 2, rest)};
    *text = colon + 2 + rest + (colon[2 + rest] == ' ');
    return rule;
}

static struct attribute default_attribute(struct context *context, struct attribute_rule rule) {
    struct attribute attribute = {.name = rule.name, .kind = rule.kind};
    const char *value = rule.rest + 1;
    if (rule.kind == ATTRIBUTE_INT)
        push(context, &attribute.ints, strtoll(value, NULL, 10));
    else if (rule.kind == ATTRIBUTE_FLOAT)
        push(context, &attribute.floats, strtof(value, NULL));
    else
        push(context, &attribute.strings, value);
    return attribute;
}

static bool is_same_as_none(const struct attribute *attribute, struct attribute_rule rule) {
    if (!strchr(rule.rest, '*'))
        return false;
    for_each (number, attribute->ints) {
        if (number != strtoll(rule.rest + 1, NULL, 10))
            return false;
    }
    return true;
}

void check_attribute_kind(struct context *context, const struct attribute *attribute,
                          enum attribute_kind kind) {
    static const char *const kinds[] = {
        "nothing", "a float",          "an integer",         "a string",          "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings", "something else"};
    if (attribute->kind != kind)
        refuse(context, "its attribute '%s' should be %s, but is %s",
               printable(context, attribute->name), kinds[kind], kinds[attribute->kind]);
}

// The attributes end up in the order of the definition's, whatever their order in the file.
static struct attributes settle_attributes(struct context *context,
                                           const struct onnx_operator *onnx) {
    struct attributes settled = {0};
    bool *is_known = NEW_ARRAY(context, bool, onnx->attributes.count);
    for (const char *rules = onnx->definition->attributes; *rules;) {
        struct attribute_rule rule = read_rule(context, &rules);
        const struct attribute *given = attribute_find(&onnx->attributes, rule.name);
        if (given) {
            is_known[given - onnx->attributes.at] = true;
            check_attribute_kind(context, given, rule.kind);
        }
        if (given && !is_same_as_none(given, rule))
            push(context, &settled, *given);
        else if (rule.rest[0] == '!')
            refuse(context, "it lacks the attribute '%s'", rule.name);
        else if (rule.rest[0] == '=' && !strchr(rule.rest, '*'))
            push(context, &settled, default_attribute(context, rule));
    }
    for (size_t i = 0; i < onnx->attributes.count; i++)
        if (!is_known[i])
            refuse(context, "its attribute '%s' is repeated, or unknown at opset %" PRId64,
                   printable(context, onnx->attributes.at[i].name), onnx->opset);
    return settled;
}

// ONNX omits an output by giving it an empty name.
static void drop_omitted_outputs(struct values *outputs) {
    for (; outputs->count > 1; outputs->count--) {
        const char *name = outputs->at[outputs->count - 1]->name;
        if (!name || *name)
            return;
    }
}

void adopt_definition(struct context *context, struct node *node,
                      const struct definition *definition) {
    struct onnx_operator *onnx = node->onnx;
    const struct function *function = definition->function;
    onnx->definition = definition;
    if (function) {
        check_operand_counts(context, function, node);
        onnx->attributes = settle_arguments(context, function, &onnx->attributes);
        onnx->type = definition->type;
        return;
    }
    if (node->inputs.count > (size_t)definition->max_inputs)
        refuse(context, "it has %zu inputs, but takes at most %d at opset %" PRId64,
               node->inputs.count, definition->max_inputs, onnx->opset);
    onnx->attributes = settle_attributes(context, onnx);
    if (!(definition->flags & COUNTS_OUTPUTS))
        drop_omitted_outputs(&node->outputs);
}

void resolve_operator(struct context *context, struct node *node) {
    const struct onnx_operator *onnx = node->onnx;
    adopt_definition(context, node, find_builtin(onnx->domain, onnx->type, onnx->opset));
}
