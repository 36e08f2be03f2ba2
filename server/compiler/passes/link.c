// The pass `link`: copies the graph, with calls inlined and every operator resolved.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/passes/passes.h"

enum { MAX_DEPTH = 64, MAX_NODES = 2000000, MAX_LISTED_FAULTS = 20 };

// One call of a function, being inlined.
struct frame {
    const struct function *function;
    const struct node *call;
    const struct origin *origin;
    const struct frame *caller;
};

struct linker {
    struct program *program;
    struct context *context;
    struct table functions;  // by domain, name and overload
    struct table unresolved; // the operators that have been reported
    size_t node_count, fault_count;
    int depth;
};

static void link_nodes(struct linker *linker, const struct frame *frame,
                       const struct region *source, struct region *into);

static void **function_slot(struct table *table, const char *domain, const char *name,
                            const char *overload) {
    struct text key = {.context = table->context};
    text_add(&key, "%s%c%s%c%s", domain, 0, name, 0, overload);
    return table_slot(table, key.chars, key.size);
}

static struct value *image_of(struct value *value) {
    return !value || value->is_constant ? value : value->image;
}

static struct value *new_image(struct linker *linker, struct value *value) {
    value->image = value_new(&linker->program->graph, DTYPE_NONE, (struct tuple){0});
    value->image->name = value->name;
    return value->image;
}

static struct region *link_region(struct linker *linker, const struct frame *frame,
                                  struct region *source) {
    struct context *context = linker->context;
    struct region *region = NEW(context, struct region);
    for_each (parameter, source->parameters)
        push(context, &region->parameters, new_image(linker, parameter));
    link_nodes(linker, frame, source, region);
    for_each (result, source->results) {
        if (!image_of(result))
            refuse(context, "a subgraph returns an input that its function wasn't given");
        push(context, &region->results, image_of(result));
    }
    return region;
}

// Follows references out through the calls, moving `frame` to where the value was written.
static const struct attribute *dereference(const struct attribute *attribute,
                                           const struct frame **frame) {
    if (!attribute || !attribute->reference)
        return attribute;
    const struct frame *inner = *frame;
    if (!inner)
        return NULL;
    *frame = inner->caller;
    const struct attribute *given =
        dereference(attribute_find(&inner->call->onnx->attributes, attribute->reference), frame);
    const struct attribute *fallback =
        attribute_find(&inner->function->defaults, attribute->reference);
    return given ? given : fallback && !fallback->reference && !fallback->region ? fallback : NULL;
}

static struct attributes link_attributes(struct linker *linker, const struct frame *frame,
                                         const struct attributes *written) {
    struct attributes attributes = {0};
    for (size_t i = 0; i < written->count; i++) {
        const struct frame *home = frame;
        const struct attribute *found = dereference(&written->at[i], &home);
        if (!found)
            continue;
        struct attribute attribute = *found;
        attribute.name = written->at[i].name;
        if (attribute.region)
            attribute.region = link_region(linker, home, attribute.region);
        push(linker->context, &attributes, attribute);
    }
    return attributes;
}

static void inline_call(struct linker *linker, const struct frame *frame, struct region *into) {
    struct context *context = linker->context;
    const struct region *body = frame->function->body;
    const struct node *call = frame->call;
    for (const struct frame *outer = frame->caller; outer; outer = outer->caller)
        if (outer->function == frame->function)
            refuse(context, "the function calls itself");
    if (call->inputs.count > body->parameters.count || call->outputs.count > body->results.count)
        refuse(context, "the function has only %zu inputs and %zu outputs", body->parameters.count,
               body->results.count);
    for (size_t i = 0; i < body->parameters.count; i++)
        body->parameters.at[i]->image =
            i < call->inputs.count ? image_of(call->inputs.at[i]) : NULL;
    link_nodes(linker, frame, body, into);
    for (size_t i = 0; i < call->outputs.count; i++)
        call->outputs.at[i]->image = image_of(body->results.at[i]);
}

struct resolution {
    struct context *context;
    struct node *node;
};

static void resolve(void *argument) {
    const struct resolution *resolution = argument;
    resolve_operator(resolution->context, resolution->node);
}

// Reports a node that doesn't resolve, once for each kind of operator, and goes on to find more.
static bool resolve_or_report(struct linker *linker, struct node *node) {
    struct context *context = linker->context;
    const char *fault =
        context_catch_refusal(context, resolve, &(struct resolution){context, node});
    if (!fault)
        return true;
    void **seen = function_slot(&linker->unresolved, node->onnx->domain, node->onnx->type, "");
    if (!*seen && linker->fault_count++ < MAX_LISTED_FAULTS)
        report_error(context, fault);
    *seen = node;
    return false;
}

static void link_operator(struct linker *linker, const struct frame *frame,
                          const struct node *source, struct node *node, struct region *into) {
    struct context *context = linker->context;
    node->onnx->attributes = link_attributes(linker, frame, &source->onnx->attributes);
    for_each (input, source->inputs)
        push(context, &node->inputs, image_of(input));
    while (node->inputs.count > 0 && !node->inputs.at[node->inputs.count - 1])
        node->inputs.count--;
    for_each (output, source->outputs)
        node_add_output(context, node, new_image(linker, output));
    if (!resolve_or_report(linker, node))
        return;
    for_each (attribute, node->onnx->attributes) {
        if (attribute.region)
            push(context, &node->regions, attribute.region);
    }
    // A Constant node is one more way to encode an initializer.
    struct value *constant = constant_operator_value(&linker->program->graph, node);
    if (constant)
        source->outputs.at[0]->image = constant;
    else
        region_append(context, into, node);
}

static void link_node(struct linker *linker, const struct frame *frame, const struct node *source,
                      struct region *into) {
    struct context *context = linker->context;
    struct node *node = node_new(context, NODE_OPERATOR);
    struct onnx_operator *onnx = node->onnx = duplicate(context, source->onnx, 1, sizeof *onnx);
    if (frame)
        onnx->origin.parent = frame->origin;
    struct blame blame;
    blame_node(context, &blame, node);
    if (++linker->node_count > MAX_NODES)
        refuse(context, "the model has more than %d nodes, with its functions inlined", MAX_NODES);
    const struct function *function =
        *function_slot(&linker->functions, onnx->domain, onnx->type, onnx->overload);
    if (function)
        inline_call(linker, &(struct frame){function, source, &onnx->origin, frame}, into);
    else
        link_operator(linker, frame, source, node, into);
    blame_end(&blame);
}

static void link_nodes(struct linker *linker, const struct frame *frame,
                       const struct region *source, struct region *into) {
    if (++linker->depth > MAX_DEPTH)
        refuse(linker->context, "functions and subgraphs are nested more than %d deep", MAX_DEPTH);
    for_each (node, source->nodes) {
        check_cancelled(linker->context);
        link_node(linker, frame, node, into);
    }
    linker->depth--;
}

void link_operators(struct program *program) {
    struct context *context = program->context;
    struct linker linker = {program, context, {.context = context}, {.context = context}, 0, 0, 0};
    for (size_t i = 0; i < program->functions.count; i++) {
        struct function *function = &program->functions.at[i];
        void **slot =
            function_slot(&linker.functions, function->domain, function->name, function->overload);
        if (*slot)
            refuse(context, "the function '%s' is defined twice",
                   printable(context, function->name));
        *slot = function;
    }
    program->graph.body = link_region(&linker, NULL, program->graph.body);
    if (linker.fault_count > 0)
        unwind(context, COMPILER_REFUSED, NULL);
}
