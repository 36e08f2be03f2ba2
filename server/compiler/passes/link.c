// The pass `link`: copies the graph, with calls inlined and every operator resolved.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/passes/obstacles.h"
#include "server/compiler/passes/passes.h"

enum { MAX_DEPTH = 64, MAX_NODES = 2000000 };

struct callee {
    const struct function *function;
    size_t size;      // in nodes, with its own calls inlined; 0 until it is counted
    bool is_inlining; // its values' images are in use, so it can't be entered again
};

// One call of a function, being inlined.
struct frame {
    struct callee *callee;
    const struct node *call;
    const struct origin *origin;
    const struct frame *caller;
};

struct linker {
    struct program *program;
    struct context *context;
    struct table callees;   // by domain, name and overload
    struct table obstacles; // by domain, name and cause
    size_t node_count;
    int depth;
};

static void link_nodes(struct linker *linker, const struct frame *frame,
                       const struct region *source, struct region *into);

static void **slot_of(struct table *table, const char *domain, const char *name,
                      const char *detail) {
    struct text key = {.context = table->context};
    text_add(&key, "%s%c%s%c%s", domain, 0, name, 0, detail);
    return table_slot(table, key.chars, key.size);
}

static struct callee *callee_of(struct linker *linker, const struct onnx_operator *onnx) {
    return *slot_of(&linker->callees, onnx->domain, onnx->type, onnx->overload);
}

// A lower bound on the nodes that linking visits, so that an explosion is refused before it starts.
static size_t inlined_size(struct linker *linker, const struct region *region, int depth) {
    size_t size = 0;
    for (size_t i = 0; i < region->nodes.count && depth < MAX_DEPTH && size <= MAX_NODES; i++) {
        const struct node *node = region->nodes.at[i];
        struct callee *callee = callee_of(linker, node->onnx);
        if (callee && callee->size == 0) {
            callee->size = 1; // ends a recursion, which inlining then reports
            callee->size += inlined_size(linker, callee->function->body, depth + 1);
        }
        size += callee ? callee->size : 1;
        for_each (inner, node->regions)
            size += callee ? 0 : inlined_size(linker, inner, depth + 1);
    }
    return size;
}

static void check_size(struct context *context, size_t node_count) {
    if (node_count > MAX_NODES)
        refuse(context, "the model has more than %d nodes, with its functions inlined", MAX_NODES);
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
        attribute_find(&inner->callee->function->defaults, attribute->reference);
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
    const struct region *body = frame->callee->function->body;
    const struct node *call = frame->call;
    if (frame->callee->is_inlining)
        refuse(context, "the function calls itself");
    if (call->inputs.count > body->parameters.count || call->outputs.count > body->results.count)
        refuse(context, "the function has only %zu inputs and %zu outputs", body->parameters.count,
               body->results.count);
    for (size_t i = 0; i < body->parameters.count; i++)
        body->parameters.at[i]->image =
            i < call->inputs.count ? image_of(call->inputs.at[i]) : NULL;
    frame->callee->is_inlining = true;
    link_nodes(linker, frame, body, into);
    frame->callee->is_inlining = false;
    for (size_t i = 0; i < call->outputs.count; i++)
        call->outputs.at[i]->image = image_of(body->results.at[i]);
}

struct resolution {
    struct graph *graph;
    struct node *node;
    struct value *constant; // a Constant node is one more way to encode an initializer
};

static const char *explain_nothing(const struct blame *blame, const char *message) {
    (void)blame;
    return message;
}

static void resolve(void *argument) {
    struct resolution *resolution = argument;
    struct blame blame;
    blame_begin(resolution->graph->context, &blame, explain_nothing, NULL);
    resolve_operator(resolution->graph->context, resolution->node);
    resolution->constant = constant_operator_value(resolution->graph, resolution->node);
    blame_end(&blame);
}

// Nodes of one operator that fail for one cause make one obstacle.
static void leave_unresolved(struct linker *linker, struct node *node, const char *cause) {
    const struct blame *blame = linker->context->blame;
    void **slot = slot_of(&linker->obstacles, node->onnx->domain, node->onnx->type, cause);
    struct obstacle *known = *slot;
    if (known)
        push(linker->context, &known->repeats, &node->onnx->origin);
    else
        *slot = add_obstacle(linker->program, blame->explain(blame, cause));
    node->onnx->definition = NULL;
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
    struct resolution resolution = {&linker->program->graph, node, NULL};
    const char *fault = context_catch_refusal(context, resolve, &resolution);
    if (fault)
        leave_unresolved(linker, node, fault);
    for_each (attribute, node->onnx->attributes) {
        if (attribute.region)
            push(context, &node->regions, attribute.region);
    }
    if (resolution.constant)
        source->outputs.at[0]->image = resolution.constant;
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
    check_size(context, ++linker->node_count);
    struct callee *callee = callee_of(linker, onnx);
    if (callee)
        inline_call(linker, &(struct frame){callee, source, &onnx->origin, frame}, into);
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
    struct linker linker = {program, context, {.context = context}, {.context = context}, 0, 0};
    for (size_t i = 0; i < program->functions.count; i++) {
        struct function *function = &program->functions.at[i];
        void **slot =
            slot_of(&linker.callees, function->domain, function->name, function->overload);
        if (*slot)
            refuse(context, "the function '%s' is defined twice",
                   printable(context, function->name));
        *slot = duplicate(context, &(struct callee){function}, 1, sizeof(struct callee));
    }
    check_size(context, inlined_size(&linker, program->graph.body, 0));
    program->graph.body = link_region(&linker, NULL, program->graph.body);
}
