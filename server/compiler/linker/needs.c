// Resolves every node of a model, and of the functions that it reaches.
#include "server/compiler/linker/linker.h"

#include "server/compiler/operators/resolver.h"

// Where nodes stand.
struct surroundings {
    const struct table *opsets;
    const struct function *function;
    const struct origin *parent;
    size_t depth;
};

static bool is_excluded(const struct linkage *linkage, const struct onnx_operator *onnx) {
    for_each (name, linkage->excluded) {
        if (string_equal(name, qualified_name(linkage->program->context, onnx->domain, onnx->type)))
            return true;
    }
    return false;
}

// The runtime that gets the linked model may well have these.
static bool is_beyond_kiln(const struct onnx_operator *onnx) {
    return reason_for_exclusion(onnx) || string_equal(onnx->domain, "com.microsoft");
}

// A standard definition means the standard operators that it calls, whatever a library says.
static void resolve_need(const struct linkage *linkage, struct need *need, bool is_in_standard) {
    struct program *program = linkage->program;
    const struct onnx_operator *onnx = need->onnx;
    bool is_bare = is_excluded(linkage, onnx);
    need->function = is_bare || is_in_standard ? NULL : find_function(program, onnx);
    if (need->function)
        return;
    need->builtin = find_builtin(onnx->domain, onnx->type, onnx->opset);
    if (!need->builtin && !is_bare && !is_beyond_kiln(onnx))
        resolve_definition(program, onnx); // for its refusal
    need->function = linkage->standard && !is_bare ? library_find(linkage->standard, onnx) : NULL;
    need->builtin = need->function ? NULL : need->builtin;
}

static void include(struct linkage *linkage, const struct need *need) {
    struct context *context = linkage->program->context;
    const struct function *function = need->function;
    void **slot = table_slot(&linkage->by_function, &function, sizeof function);
    if (*slot)
        return;
    struct inclusion inclusion = {function, &need->onnx->origin};
    *slot = duplicate(context, &inclusion, 1, sizeof inclusion);
    push(context, &linkage->functions, *slot);
}

struct need *need_of(struct linkage *linkage, const struct onnx_operator *onnx,
                     const struct function *holder) {
    struct context *context = linkage->program->context;
    bool is_in_standard = holder && holder->library == linkage->standard;
    struct text key = {.context = context};
    text_add(&key, "%s%c%s%c%s%c%" PRId64 " %d", onnx->domain, 0, onnx->type, 0, onnx->overload, 0,
             onnx->opset, is_in_standard);
    void **slot = table_slot(&linkage->by_call, key.chars, key.size);
    if (*slot)
        return *slot;
    struct need *need = *slot = duplicate(context, &(struct need){onnx}, 1, sizeof *need);
    push(context, &linkage->operators, need);
    resolve_need(linkage, need, is_in_standard);
    if (need->function && need->function->body)
        include(linkage, need);
    return need;
}

struct inclusion *inclusion_of(const struct linkage *linkage, const struct need *need) {
    return table_find(&linkage->by_function, &need->function, sizeof need->function);
}

static void visit_nodes(struct linkage *linkage, struct message owner, uint32_t field,
                        struct surroundings around);

static void visit_subgraphs(struct linkage *linkage, struct message owner, uint32_t field,
                            struct surroundings around) {
    around.depth++;
    while (message_find(&owner, field))
        for (struct message attribute = field_message(&owner, "AttributeProto");
             message_next(&attribute);)
            if (attribute.field.number == FIELD_GRAPH || attribute.field.number == FIELD_GRAPHS)
                visit_nodes(linkage, field_message(&attribute, "GraphProto"), GRAPH_NODE, around);
}

static void visit_nodes(struct linkage *linkage, struct message owner, uint32_t field,
                        struct surroundings around) {
    struct context *context = owner.context;
    check_nesting(context, around.depth); // import passes over lists of graphs
    for (size_t index = 0; message_find(&owner, field); index++) {
        struct message message = field_message(&owner, "NodeProto");
        struct node node = {.onnx = read_operator(message, around.opsets, around.function)};
        node.onnx->origin.index = index;
        node.onnx->origin.parent = around.parent;
        struct blame blame;
        blame_node(context, &blame, &node);
        check_cancelled(context);
        struct need *need = need_of(linkage, node.onnx, around.function);
        need->count++;
        if (inclusion_of(linkage, need))
            push(context, &linkage->calls,
                 (struct call_site){message, around.function, need->function});
        visit_subgraphs(linkage, message, NODE_ATTRIBUTE,
                        (struct surroundings){around.opsets, around.function, &node.onnx->origin,
                                              around.depth});
        blame_end(&blame);
    }
}

static void warn_of_idle_exclusions(const struct linkage *linkage) {
    struct context *context = linkage->program->context;
    for_each (name, linkage->excluded) {
        bool is_called = false;
        for_each (need, linkage->operators)
            is_called |=
                string_equal(name, qualified_name(context, need->onnx->domain, need->onnx->type));
        if (!is_called)
            warn(context, "'%s' is excluded, but nothing calls it", printable(context, name));
    }
}

// Returns whether the name was free.
static bool take_name(struct table *names, const char *domain, const char *name) {
    struct text key = {.context = names->context};
    text_add(&key, "%s%c%s", domain, 0, name);
    void **slot = table_slot(names, key.chars, key.size);
    bool is_free = !*slot;
    *slot = names;
    return is_free;
}

// A runtime would prefer its own operator to a function in a standard domain, and knows no
// versions of functions. ONNX Runtime 1.24 also takes one overload for another.
static void name_functions(struct linkage *linkage) {
    struct context *context = linkage->program->context;
    struct table names = {.context = context};
    for_each (need, linkage->operators) {
        if (!inclusion_of(linkage, need) && !need->builtin)
            take_name(&names, need->onnx->domain, need->onnx->type);
    }
    for_each (inclusion, linkage->functions) {
        const struct function *function = inclusion->function;
        inclusion->domain = function->domain;
        if (function->library != linkage->standard && find_domain(function->domain))
            inclusion->domain =
                format(context, "local.%s", *function->domain ? function->domain : "ai.onnx");
        inclusion->name = function->name;
        for (int n = 2; !take_name(&names, inclusion->domain, inclusion->name); n++)
            inclusion->name = format(context, "%s_%d", function->name, n);
    }
}

void find_needs(struct linkage *linkage, struct message model) {
    linkage->by_call.context = linkage->by_function.context = model.context;
    struct surroundings top = {read_opsets(model, MODEL_OPSET)};
    while (message_find(&model, MODEL_GRAPH))
        visit_nodes(linkage, field_message(&model, "GraphProto"), GRAPH_NODE, top);
    for_each (inclusion, linkage->functions) { // a list that grows meanwhile
        struct message message = inclusion->function->message;
        struct surroundings around = {read_opsets(message, FUNCTION_OPSET), inclusion->function,
                                      inclusion->caller};
        visit_subgraphs(linkage, message, FUNCTION_DEFAULT, around);
        visit_nodes(linkage, message, FUNCTION_NODE, around);
    }
    follow_arguments(linkage);
    name_functions(linkage);
    warn_of_idle_exclusions(linkage);
}
