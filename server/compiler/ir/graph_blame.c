// Names nodes in messages: the operator, its inputs and what encloses it.
#include "server/compiler/ir/graph.h"

#include "server/compiler/base/text.h"

enum { MAX_LISTED_INPUTS = 8, MAX_LISTED_CALLS = 40 };

static const char *quoted_name(struct context *context, const char *name) {
    return name && *name ? format(context, " '%s'", printable(context, name)) : "";
}

const char *origin_text(struct context *context, const struct origin *origin) {
    return format(context, "node %zu%s (%s)", origin->index, quoted_name(context, origin->name),
                  printable(context, origin->type));
}

const char *enclosure_text(struct context *context, const struct origin *origin) {
    struct text text = {.context = context};
    for (size_t depth = 0; origin; origin = origin->parent, depth++) {
        if (depth > MAX_LISTED_CALLS && origin->parent)
            continue;
        if (depth > MAX_LISTED_CALLS + 1)
            text_add(&text, "\n  inside %zu more", depth - MAX_LISTED_CALLS - 1);
        if (depth > 0)
            text_add(&text, "\n  inside %s", origin_text(context, origin));
        if (origin->place)
            text_add(&text, "\n  at %s", origin->place);
    }
    return text_string(&text);
}

static const char *explain_with_node(const struct blame *blame, const char *message) {
    struct context *context = blame->context;
    const struct node *node = blame->subject;
    if (!node)
        return message;
    struct text text = {.context = context};
    text_add(&text, "%s: %s", origin_text(context, &node->onnx->origin), message);
    for (size_t i = 0; i < node->inputs.count && i < MAX_LISTED_INPUTS; i++) {
        const struct value *input = node->inputs.at[i];
        if (input && input->dtype != DTYPE_NONE)
            text_add(&text, "\n  input %zu%s: %s", i, quoted_name(context, input->name),
                     value_type_text(context, input));
    }
    text_add(&text, "%s", enclosure_text(context, &node->onnx->origin));
    return text_string(&text);
}

void blame_node(struct context *context, struct blame *blame, const struct node *node) {
    blame_begin(context, blame, explain_with_node, node->onnx ? node : node->source);
}
