// Keeps a library's functions, finds them, and holds calls to their attributes.
#include "server/compiler/library/library.h"

static void digest_syntaxes(struct digester *digester, struct syntaxes syntaxes);

static void digest_syntax(struct digester *digester, const struct syntax *syntax) {
    digester_add_number(digester, syntax->kind);
    digester_add_string(digester, syntax->name);
    digester_add_number(digester, (uint64_t)syntax->integer);
    digester_add(digester, &syntax->real, sizeof syntax->real);
    digest_syntaxes(digester, syntax->operands);
}

static void digest_syntaxes(struct digester *digester, struct syntaxes syntaxes) {
    digester_add_number(digester, syntaxes.count);
    for_each (syntax, syntaxes)
        digest_syntax(digester, syntax);
}

static void digest_names(struct digester *digester, struct strings names) {
    digester_add_number(digester, names.count);
    for_each (name, names)
        digester_add_string(digester, name);
}

// Places and messages appear in refusals alone, so they stay out.
static struct digest digest_function(const struct function *function) {
    struct digester digester;
    digester_start(&digester);
    digest_names(&digester, function->inputs);
    digest_names(&digester, function->outputs);
    digester_add_number(&digester, function->parameters.count);
    for_each (parameter, function->parameters)
        digester_add_string(&digester, parameter.name);
    digester_add_number(&digester, function->relation.count);
    for_each (clause, function->relation) {
        digester_add_number(&digester, clause.kind);
        digester_add_string(&digester, clause.name);
        digester_add_string(&digester, clause.element);
        digest_syntaxes(&digester, clause.operands);
    }
    for_each (assignment, function->assignments) {
        digester_add_string(&digester, assignment.name);
        digest_syntaxes(&digester, assignment.indices);
        digest_syntax(&digester, assignment.value);
    }
    return digester_finish(&digester);
}

const char *qualified_name(struct context *context, const char *domain, const char *name) {
    return format(context, "%s::%s", *domain ? domain : "ai.onnx", name);
}

const char *library_text(const struct library *library) {
    return library->name ? library->name : "the model";
}

const char *function_text(struct context *context, const struct function *function) {
    struct text text = {.context = context};
    text_add(&text, "%s", qualified_name(context, function->domain, function->name));
    if (*function->overload)
        text_add(&text, ":%s", function->overload);
    if (function->definition.since > 0)
        text_add(&text, ", version %d", function->definition.since);
    return printable(context, text_string(&text));
}

static struct text name_key(struct context *context, const char *domain, const char *name) {
    struct text key = {.context = context};
    text_add(&key, "%s%c%s", domain, 0, name);
    return key;
}

struct functions library_namesakes(const struct library *library, const char *domain,
                                   const char *name) {
    if (library->functions.count == 0)
        return (struct functions){0};
    struct text key = name_key(library->by_name.context, domain, name);
    const struct functions *found = table_find(&library->by_name, key.chars, key.size);
    return found ? *found : (struct functions){0};
}

struct function *library_find(const struct library *library, const struct onnx_operator *onnx) {
    struct function *best = NULL;
    struct functions namesakes = library_namesakes(library, onnx->domain, onnx->type);
    for_each (function, namesakes) {
        int since = function->definition.since;
        if (string_equal(function->overload, onnx->overload) &&
            (since == 0 || since <= onnx->opset) && (!best || since > best->definition.since))
            best = function;
    }
    return best;
}

static void complete_definitions(struct context *context, struct function *function) {
    struct definition *definition = &function->definition;
    definition->type = qualified_name(context, function->domain, function->name);
    definition->max_inputs = (int)function->inputs.count;
    definition->lower = function->body ? lower_entry : lower_tensor_expression;
    definition->flags = KEEPS_TYPES;
    definition->function = function;
    function->exit = *definition;
    function->exit.lower = lower_exit;
    function->exit.variant = 1;
    function->digest = digest_function(function);
}

void library_add(struct library *library, struct function *function) {
    struct context *context = library->by_name.context;
    complete_definitions(context, function);
    struct text key = name_key(context, function->domain, function->name);
    void **slot = table_slot(&library->by_name, key.chars, key.size);
    struct functions *namesakes = *slot = *slot ? *slot : NEW(context, struct functions);
    for_each (other, *namesakes) {
        if (string_equal(other->overload, function->overload) &&
            other->definition.since == function->definition.since)
            refuse(context, "it is defined twice\n  remove one, or give it a version or overload");
    }
    push(context, namesakes, function);
    push(context, &library->functions, function);
}

// Adds where the function was written to the message.
static const char *explain_with_definition(const struct blame *blame, const char *message) {
    const struct function *function = blame->subject;
    if (function->place)
        message = format(blame->context, "%s\n  at %s", message, function->place);
    return blame->outer->explain(blame->outer, message);
}

void check_operand_counts(struct context *context, const struct function *function,
                          const struct node *call) {
    struct blame blame;
    blame_begin(context, &blame, explain_with_definition, function);
    if (call->inputs.count > function->inputs.count ||
        call->outputs.count > function->outputs.count)
        refuse(context, "the function has only %zu inputs and %zu outputs", function->inputs.count,
               function->outputs.count);
    blame_end(&blame);
}

bool function_declares(const struct function *function, const char *attribute) {
    for_each (parameter, function->parameters) {
        if (string_equal(parameter.name, attribute))
            return true;
    }
    return false;
}

static void check_declared(struct context *context, const struct function *function,
                           const char *name) {
    if (function_declares(function, name))
        return;
    struct text known = {.context = context};
    for_each (parameter, function->parameters)
        text_add_item(&known, ", ", parameter.name);
    refuse(context, "its definition has no attribute '%s'\n  it has %s", printable(context, name),
           known.size > 0 ? printable(context, text_string(&known)) : "none");
}

struct attributes settle_arguments(struct context *context, const struct function *function,
                                   const struct attributes *given) {
    // ONNX lets a call pass what the model's own function ignores, and exporters do.
    bool is_strict = function->library->name || function->relation.count > 0 || !function->body;
    struct blame blame;
    blame_begin(context, &blame, explain_with_definition, function);
    for (size_t i = 0; is_strict && i < given->count; i++)
        check_declared(context, function, given->at[i].name);
    struct attributes settled = {0};
    for_each (parameter, function->parameters) {
        const struct attribute *value = attribute_find(given, parameter.name);
        if (value && is_strict && parameter.kind != ATTRIBUTE_NONE)
            check_attribute_kind(context, value, parameter.kind);
        value = value ? value : attribute_find(&function->defaults, parameter.name);
        if (!value && parameter.kind != ATTRIBUTE_NONE)
            refuse(context, "it lacks the attribute '%s'", printable(context, parameter.name));
        if (value && !value->region && !value->reference)
            push(context, &settled, *value);
    }
    blame_end(&blame);
    return settled;
}
