// The pass `link`: copies the graph, with calls inlined and every operator resolved.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/library/library.h"
#include "server/compiler/operators/resolver.h"
#include "server/compiler/passes/obstacles.h"
#include "server/compiler/passes/passes.h"

// Only this pass recurses over calls.
enum { MAX_CALL_DEPTH = 2000 };

struct callee {
    const struct function *function;
    size_t size;      // in nodes, with its own calls inlined; 0 until it is counted
    bool is_inlining; // its values' images are in use, so it can't be entered again
};

// One call of a function, being inlined.
struct frame {
    struct callee *callee;
    const struct node *call;
    const struct onnx_operator *onnx; // the call's, with the calls around it in its origin
    const struct frame *caller;
};

struct linker {
    struct program *program;
    struct context *context;
    struct table callees;   // by function
    struct table obstacles; // by domain, name and cause
    size_t node_count;
    int call_depth, subgraph_depth;
};

static void link_nodes(struct linker *linker, const struct frame *frame,
                       const struct region *source, struct region *into);

// Null unless it is a composite.
static struct callee *callee_of(struct linker *linker, const struct function *function) {
    if (!function || !function->body)
        return NULL;
    void **slot = table_slot(&linker->callees, &function, sizeof function);
    if (!*slot)
        *slot = duplicate(linker->context, &(struct callee){function}, 1, sizeof(struct callee));
    return *slot;
}

static void check_size(struct context *context, size_t node_count, struct onnx_operator *onnx) {
    size_t limit = (size_t)limits_of(context)->inlined_nodes;
    if (node_count <= limit)
        return;
    struct blame blame;
    blame_node(context, &blame, &(struct node){.onnx = onnx});
    refuse(context,
           "the model has more than %zu nodes, with its functions inlined: the daemon's "
           "max-inlined-nodes",
           limit);
}

// A lower bound on the nodes that linking visits, so that an explosion is refused before it starts.
static size_t inlined_size(struct linker *linker, const struct region *region,
                           const struct origin *parent, int depth) {
    size_t size = 0;
    for (size_t i = 0; i < region->nodes.count && depth < MAX_CALL_DEPTH; i++) {
        const struct node *node = region->nodes.at[i];
        struct onnx_operator onnx = *node->onnx;
        onnx.origin.parent = parent;
        struct callee *callee = callee_of(linker, find_function(linker->program, node->onnx));
        if (callee && callee->size == 0) {
            callee->size = 1; // ends a recursion, which inlining then reports
            callee->size += inlined_size(linker, callee->function->body, &onnx.origin, depth + 1);
        }
        size += callee ? callee->size : 1;
        for_each (inner, node->regions)
            size += callee ? 0 : inlined_size(linker, inner, &onnx.origin, depth + 1);
        check_size(linker->context, size, &onnx);
    }
    return size;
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
    check_nesting(context, (size_t)linker->subgraph_depth++);
    link_nodes(linker, frame, source, region);
    linker->subgraph_depth--;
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

// The call's attributes, with references followed and defaults filled in.
static struct attributes arguments_of(struct context *context, const struct frame *frame) {
    const struct attributes *written = &frame->call->onnx->attributes;
    struct attributes given = {0};
    for (size_t i = 0; i < written->count; i++) {
        const struct frame *home = frame->caller;
        const struct attribute *found = dereference(&written->at[i], &home);
        if (found) {
            push(context, &given, *found);
            given.at[given.count - 1].name = written->at[i].name;
        }
    }
    return settle_arguments(context, frame->callee->function, &given);
}

// Passes `values` through an operator that holds them, and the inputs `others`, to the relation.
static void check_relation(struct linker *linker, struct onnx_operator onnx, struct values others,
                           struct values values, struct region *into) {
    struct context *context = linker->context;
    struct node *node = node_new(context, NODE_OPERATOR);
    onnx.type = onnx.definition->type;
    node->onnx = duplicate(context, &onnx, 1, sizeof onnx);
    for_each (other, others)
        push(context, &node->inputs, other);
    for (size_t i = 0; i < values.count; i++) {
        push(context, &node->inputs, values.at[i]);
        if (!values.at[i])
            continue;
        struct value *checked = value_new(&linker->program->graph, DTYPE_NONE, (struct tuple){0});
        checked->name = values.at[i]->name;
        node_add_output(context, node, values.at[i] = checked);
    }
    region_append(context, into, node);
}

static struct values images_of(struct context *context, struct values values, size_t count) {
    struct values images = {0};
    for (size_t i = 0; i < count; i++)
        push(context, &images, i < values.count ? image_of(values.at[i]) : NULL);
    return images;
}

static void link_body(struct linker *linker, const struct frame *frame, struct values inputs,
                      struct region *into) {
    const struct region *body = frame->callee->function->body;
    if (frame->callee->is_inlining)
        refuse(linker->context, "the function calls itself");
    if (++linker->call_depth > MAX_CALL_DEPTH)
        refuse(linker->context, "functions are nested more than %d deep", MAX_CALL_DEPTH);
    for (size_t i = 0; i < inputs.count; i++)
        body->parameters.at[i]->image = inputs.at[i];
    frame->callee->is_inlining = true;
    link_nodes(linker, frame, body, into);
    frame->callee->is_inlining = false;
    linker->call_depth--;
}

// The inputs are checked ahead of the body, so that a fault is told in the author's words.
static void inline_call(struct linker *linker, const struct frame *frame, struct region *into) {
    struct context *context = linker->context;
    const struct function *function = frame->callee->function;
    check_operand_counts(context, function, frame->call);
    struct onnx_operator check = *frame->onnx;
    check.attributes = arguments_of(context, frame);
    check.definition = &function->definition;
    struct values inputs = images_of(context, frame->call->inputs, function->inputs.count);
    if (function->relation.count > 0)
        check_relation(linker, check, (struct values){0}, inputs, into);
    link_body(linker, frame, inputs, into);
    struct values results = images_of(context, function->body->results, function->outputs.count);
    check.definition = &function->exit;
    if (function->relation.count > 0)
        check_relation(linker, check, inputs, results, into);
    for (size_t i = 0; i < results.count && i < frame->call->outputs.count; i++) {
        struct value *output = frame->call->outputs.at[i];
        output->image = results.at[i];
        if (output->image && function->relation.count > 0)
            output->image->name = output->name;
    }
}

struct resolution {
    struct program *program;
    struct node *node;
    struct value *constant; // a Constant node is one more way to encode an initializer
};

static const char *explain_nothing(const struct blame *blame, const char *message) {
    (void)blame;
    return message;
}

static void resolve(void *argument) {
    struct resolution *resolution = argument;
    struct program *program = resolution->program;
    struct node *node = resolution->node;
    struct blame blame;
    blame_begin(program->context, &blame, explain_nothing, NULL);
    adopt_definition(program->context, node, resolve_definition(program, node->onnx));
    resolution->constant = constant_operator_value(&program->graph, node);
    blame_end(&blame);
}

// Nodes of one operator that fail for one cause make one obstacle.
static void leave_unresolved(struct linker *linker, struct node *node, const char *cause) {
    const struct blame *blame = linker->context->blame;
    struct text key = {.context = linker->context};
    text_add(&key, "%s%c%s%c%s", node->onnx->domain, 0, node->onnx->type, 0, cause);
    void **slot = table_slot(&linker->obstacles, key.chars, key.size);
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
    struct resolution resolution = {linker->program, node, NULL};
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
    const struct function *function = find_function(linker->program, onnx);
    if (frame) {
        onnx->origin.parent = &frame->onnx->origin;
        onnx->fused = frame->onnx->fused;
    }
    if (function && function->is_fused && !onnx->fused)
        onnx->fused = &onnx->origin;
    check_size(context, ++linker->node_count, onnx);
    struct blame blame;
    blame_node(context, &blame, node);
    struct callee *callee = callee_of(linker, function);
    if (callee)
        inline_call(linker, &(struct frame){callee, source, onnx, frame}, into);
    else
        link_operator(linker, frame, source, node, into);
    blame_end(&blame);
}

static void link_nodes(struct linker *linker, const struct frame *frame,
                       const struct region *source, struct region *into) {
    for_each (node, source->nodes) {
        check_cancelled(linker->context);
        link_node(linker, frame, node, into);
    }
}

void link_operators(struct program *program) {
    struct context *context = program->context;
    struct linker linker = {program, context, {.context = context}, {.context = context}};
    inlined_size(&linker, program->graph.body, NULL, 0);
    program->graph.body = link_region(&linker, NULL, program->graph.body);
}
