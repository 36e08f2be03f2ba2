// Reads a ModelProto into the graph, resolving names to values.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/import/import.h"
#include "server/compiler/import/message.h"
#include "server/compiler/library/library.h"

// The names of one graph or function body.
struct scope {
    struct program *program;
    const struct scope *outer;
    const struct origin *owner;
    int depth;
    const struct table *opsets; // from domains to int64_t
    struct table values;
    struct region *region;
    const struct function *function; // the one that it is in, if any
};

static struct region *read_graph(const struct scope *outer, const struct onnx_operator *owner,
                                 struct message graph);

static struct scope scope_inside(const struct scope *outer, const struct onnx_operator *owner) {
    struct context *context = outer->program->context;
    check_nesting(context, (size_t)outer->depth);
    return (struct scope){outer->program,
                          outer,
                          owner ? &owner->origin : NULL,
                          outer->depth + 1,
                          outer->opsets,
                          {.context = context},
                          NEW(context, struct region),
                          outer->function};
}

static struct value *define(struct scope *scope, const char *name, struct value *value) {
    struct context *context = scope->program->context;
    value = value ? value : value_new(&scope->program->graph, DTYPE_NONE, (struct tuple){0});
    value->name = name;
    void **slot = table_slot(&scope->values, name, strlen(name));
    if (*slot && *name)
        refuse(context, "the value '%s' is defined twice", printable(context, name));
    return *slot = value;
}

static struct value *look_up(const struct scope *scope, const char *name) {
    struct context *context = scope->program->context;
    for (; scope && *name; scope = scope->outer) {
        struct value *value = table_find(&scope->values, name, strlen(name));
        if (value)
            return value;
    }
    refuse(context, "the value '%s' is used, but nothing defines it", printable(context, name));
}

static void add_floats(const struct message *message, struct floats *floats) {
    struct wire_reader numbers = field_numbers(message, WIRE_FIXED32);
    for (uint64_t bits; field_next_number(message, &numbers, WIRE_FIXED32, &bits);)
        push(message->context, floats, (float)scalar_load(DTYPE_FLOAT, &bits, 0).real);
}

// Reads a field that holds the attribute's value, and returns the kind that it implies.
static enum attribute_kind read_attribute_value(const struct scope *scope,
                                                const struct onnx_operator *owner,
                                                const struct message *message,
                                                struct attribute *attribute) {
    struct program *program = scope->program;
    switch (message->field.number) {
    case FIELD_FLOAT: add_floats(message, &attribute->floats); return ATTRIBUTE_FLOAT;
    case FIELD_FLOATS: add_floats(message, &attribute->floats); return ATTRIBUTE_FLOATS;
    case FIELD_INT: field_add_integers(message, &attribute->ints); return ATTRIBUTE_INT;
    case FIELD_INTS: field_add_integers(message, &attribute->ints); return ATTRIBUTE_INTS;
    case FIELD_STRING:
    case FIELD_STRINGS:
        push(program->context, &attribute->strings, field_string(message));
        return message->field.number == FIELD_STRING ? ATTRIBUTE_STRING : ATTRIBUTE_STRINGS;
    case FIELD_TENSOR:
        attribute->tensor = read_tensor(program, field_message(message, "TensorProto"));
        return ATTRIBUTE_TENSOR;
    case FIELD_SPARSE_TENSOR:
        attribute->tensor =
            read_sparse_tensor(program, field_message(message, "SparseTensorProto"));
        return ATTRIBUTE_TENSOR;
    case FIELD_GRAPH:
        attribute->region = read_graph(scope, owner, field_message(message, "GraphProto"));
        return ATTRIBUTE_GRAPH;
    default: return attribute->kind;
    }
}

// Keeps only the value that fits the kind. Writers that use proto3 leave out a 0 or a "".
static struct attribute settle_attribute(struct context *context, struct attribute read) {
    struct attribute settled = {.name = read.name, .kind = read.kind, .reference = read.reference};
    if (read.kind == ATTRIBUTE_INT)
        push(context, &settled.ints, read.ints.count ? read.ints.at[0] : 0);
    else if (read.kind == ATTRIBUTE_FLOAT)
        push(context, &settled.floats, read.floats.count ? read.floats.at[0] : 0);
    else if (read.kind == ATTRIBUTE_STRING)
        push(context, &settled.strings, read.strings.count ? read.strings.at[0] : "");
    else if (read.kind == ATTRIBUTE_INTS)
        settled.ints = read.ints;
    else if (read.kind == ATTRIBUTE_FLOATS)
        settled.floats = read.floats;
    else if (read.kind == ATTRIBUTE_STRINGS)
        settled.strings = read.strings;
    else if (read.kind == ATTRIBUTE_GRAPH && read.region)
        settled.region = read.region;
    else if (read.kind != ATTRIBUTE_GRAPH && read.tensor) {
        settled.kind = ATTRIBUTE_TENSOR;
        settled.tensor = read.tensor;
    } else
        settled.kind = ATTRIBUTE_OTHER;
    return settled;
}

static struct attribute read_attribute(const struct scope *scope, const struct onnx_operator *owner,
                                       const struct message *parent) {
    struct message message = field_message(parent, "AttributeProto");
    struct attribute attribute = {.name = string_field(message, FIELD_NAME)};
    const char *reference = string_field(message, FIELD_REFERENCE);
    attribute.reference = *reference ? reference : NULL;
    int64_t stated = 0;
    while (message_next(&message)) {
        if (message.field.number == FIELD_KIND)
            stated = field_integer(&message);
        attribute.kind = read_attribute_value(scope, owner, &message, &attribute);
    }
    if (stated != 0)
        attribute.kind = stated > 0 && stated < ATTRIBUTE_OTHER ? stated : ATTRIBUTE_OTHER;
    return settle_attribute(message.context, attribute);
}

struct onnx_operator *read_operator(struct message node, const struct table *opsets,
                                    const struct function *function) {
    struct context *context = node.context;
    struct onnx_operator *onnx = NEW(context, struct onnx_operator);
    onnx->domain = domain_field(node, NODE_DOMAIN);
    onnx->type = string_field(node, NODE_TYPE);
    onnx->overload = string_field(node, NODE_OVERLOAD);
    const int64_t *opset = table_find(opsets, onnx->domain, strlen(onnx->domain));
    onnx->opset = opset ? *opset : -1;
    onnx->origin = (struct origin){.name = string_field(node, NODE_NAME), .type = onnx->type};
    const char *place = string_field(node, FIELD_PLACE);
    if (function)
        onnx->origin.place = find_place(node, NODE_METADATA, function->place);
    else if (*place)
        onnx->origin.type = format(context, "%s at %s", onnx->type, place);
    return onnx;
}

static void declare_node(struct scope *scope, struct message message) {
    struct context *context = message.context;
    struct node *node = node_new(context, NODE_OPERATOR);
    node->onnx = read_operator(message, scope->opsets, scope->function);
    node->onnx->origin.index = scope->region->nodes.count;
    node->onnx->origin.parent = scope->owner;
    struct blame blame;
    blame_node(context, &blame, node);
    while (message_find(&message, NODE_OUTPUT))
        node_add_output(context, node, define(scope, field_string(&message), NULL));
    blame_end(&blame);
    region_append(context, scope->region, node);
}

static void connect_node(const struct scope *scope, struct node *node, struct message message) {
    struct context *context = message.context;
    struct blame blame;
    blame_node(context, &blame, node);
    while (message_next(&message)) {
        if (message.field.number == NODE_INPUT) {
            const char *name = field_string(&message);
            push(context, &node->inputs, *name ? look_up(scope, name) : NULL);
        } else if (message.field.number == NODE_ATTRIBUTE) {
            struct attribute attribute = read_attribute(scope, node->onnx, &message);
            push(context, &node->onnx->attributes, attribute);
            if (attribute.region)
                push(context, &node->regions, attribute.region);
        }
    }
    blame_end(&blame);
}

void check_node_count(struct context *context, size_t count) {
    size_t limit = (size_t)limits_of(context)->nodes;
    if (context->nodes_read + count > limit)
        refuse(context, "the model has more than %zu nodes, the daemon's max-nodes", limit);
}

// Every output is defined before any input is looked up, since not all files keep nodes in order.
// They are counted first, so that too many are refused before they take any memory.
static void read_nodes(struct scope *scope, struct message owner, uint32_t number) {
    for (struct message nodes = owner; message_find(&nodes, number); owner.context->nodes_read++)
        check_node_count(owner.context, 1);
    for (struct message nodes = owner; message_find(&nodes, number);)
        declare_node(scope, field_message(&nodes, "NodeProto"));
    for_each (node, scope->region->nodes) {
        check_cancelled(owner.context);
        message_find(&owner, number);
        connect_node(scope, node, field_message(&owner, "NodeProto"));
    }
}

// Exporters write these for a dimension that has no name.
static bool is_placeholder(const char *name) {
    return !*name || has_word("? * None -1", name);
}

static struct declared_axis read_axis(struct message dim) {
    const char *name = string_field(dim, DIM_PARAM);
    if (message_find(&dim, DIM_VALUE) && field_integer(&dim) >= 0)
        return (struct declared_axis){field_integer(&dim), NULL};
    return (struct declared_axis){-1, is_placeholder(name) ? NULL : name};
}

static void read_tensor_type(struct message type, struct declaration *declaration) {
    while (message_next(&type)) {
        if (type.field.number == TENSOR_TYPE_ELEMENT)
            declaration->dtype = dtype_from_onnx(field_integer(&type));
        if (type.field.number != TENSOR_TYPE_SHAPE)
            continue;
        declaration->has_shape = true;
        struct message shape = field_message(&type, "TensorShapeProto");
        while (message_find(&shape, SHAPE_DIM))
            push(type.context, &declaration->axes, read_axis(field_message(&shape, "Dimension")));
    }
}

// What isn't a tensor is left with no element type.
static struct declaration read_declaration(const struct message *graph) {
    struct message info = field_message(graph, "ValueInfoProto");
    struct declaration declaration = {.name = string_field(info, VALUE_NAME)};
    while (message_find(&info, VALUE_TYPE))
        for (struct message type = field_message(&info, "TypeProto");
             message_find(&type, TYPE_TENSOR);)
            read_tensor_type(field_message(&type, "TypeProto.Tensor"), &declaration);
    return declaration;
}

static void read_initializers(struct scope *scope, struct message graph) {
    while (message_next(&graph)) {
        struct value *tensor = NULL;
        if (graph.field.number == GRAPH_INITIALIZER)
            tensor = read_tensor(scope->program, field_message(&graph, "TensorProto"));
        else if (graph.field.number == GRAPH_SPARSE)
            tensor = read_sparse_tensor(scope->program, field_message(&graph, "SparseTensorProto"));
        if (tensor)
            define(scope, tensor->name, tensor);
    }
}

// A Loop passes its iteration number and its condition as scalars. ONNX Runtime makes them vectors
// for a body that declares them so, and models rely on that; here such a body reshapes them.
static void reshape_loop_counters(struct scope *scope, const struct onnx_operator *owner,
                                  unsigned vectors) {
    static const int64_t one = 1;
    struct graph *graph = &scope->program->graph;
    struct context *context = graph->context;
    for (size_t i = 0; i < 2 && !*owner->domain && string_equal(owner->type, "Loop"); i++) {
        if (!(vectors >> i & 1))
            continue;
        struct node *node = node_new(context, NODE_OPERATOR);
        node->onnx = duplicate(
            context,
            &(struct onnx_operator){"", "Reshape", "", owner->opset, .origin = owner->origin}, 1,
            sizeof *node->onnx);
        struct value **parameter = &scope->region->parameters.at[i];
        node_add_output(context, node, *parameter);
        *parameter = value_new(graph, DTYPE_NONE, (struct tuple){0});
        push(context, &node->inputs, *parameter);
        push(context, &node->inputs,
             constant_new(graph, DTYPE_INT64, tuple_of_numbers(context, &one, 1), &one));
        region_append(context, scope->region, node);
    }
}

// Only the outermost graph's declarations are kept. Those inside are often stale, and inference
// doesn't need them.
static struct region *read_graph(const struct scope *outer, const struct onnx_operator *owner,
                                 struct message graph) {
    struct program *program = outer->program;
    struct context *context = program->context;
    struct scope scope = scope_inside(outer, owner);
    read_initializers(&scope, graph);
    unsigned vectors = 0; // which of the first two inputs have one axis
    for (struct message inputs = graph; message_find(&inputs, GRAPH_INPUT);) {
        struct declaration input = read_declaration(&inputs);
        const struct value *known = table_find(&scope.values, input.name, strlen(input.name));
        if (known && known->is_constant)
            continue; // up to IR version 3, every initializer is listed as an input too
        if (scope.region->parameters.count < 2 && input.axes.count == 1)
            vectors |= 1U << scope.region->parameters.count;
        push(context, &scope.region->parameters, define(&scope, input.name, NULL));
        if (outer->depth == 0)
            push(context, &program->inputs, input);
    }
    read_nodes(&scope, graph, GRAPH_NODE);
    if (owner)
        reshape_loop_counters(&scope, owner, vectors);
    for (struct message outputs = graph; message_find(&outputs, GRAPH_OUTPUT);) {
        struct declaration output = read_declaration(&outputs);
        push(context, &scope.region->results, look_up(&scope, output.name));
        if (outer->depth == 0)
            push(context, &program->outputs, output);
    }
    return scope.region;
}

void read_function_body(struct program *program, struct function *function) {
    struct context *context = program->context;
    struct message message = function->message;
    const struct scope file = {.program = program,
                               .depth = 1,
                               .function = function,
                               .opsets = read_opsets(message, FUNCTION_OPSET)};
    struct scope scope = scope_inside(&file, NULL);
    for (struct message defaults = message; message_find(&defaults, FUNCTION_DEFAULT);)
        push(context, &function->defaults, read_attribute(&scope, NULL, &defaults));
    for_each (name, function->inputs)
        push(context, &scope.region->parameters, define(&scope, name, NULL));
    if (function->assignments.count > 0)
        return;
    read_nodes(&scope, message, FUNCTION_NODE);
    for_each (name, function->outputs)
        push(context, &scope.region->results, look_up(&scope, name));
    region_order(context, scope.region);
    function->body = scope.region;
}

void read_model(struct program *program, struct message model) {
    struct context *context = program->context;
    struct scope scope = {.program = program, .opsets = read_opsets(model, MODEL_OPSET)};
    for (struct message graphs = model; message_find(&graphs, MODEL_GRAPH);)
        program->graph.body = read_graph(&scope, NULL, field_message(&graphs, "GraphProto"));
    if (program->outputs.count == 0)
        refuse(context, "the model has no outputs");
    region_order(context, program->graph.body);
    read_libraries(program, model);
}
