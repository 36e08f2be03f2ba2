// Writes a model with the functions that it needs, or a library as a model of functions alone.
#include "server/compiler/linker/linker.h"
#include "server/compiler/operators/resolver.h"

// That of functions' overloads and metadata.
enum { LEAST_IR_VERSION = 10 };
// For a model that has no other standard operator.
enum { IDENTITY_OPSET = 21 };

// Protobuf's readers stop at 2 GiB.
static const size_t max_model_bytes = 2000000000;

struct writer {
    struct program *program;
    struct context *context;
    struct linkage *linkage; // null for a library, whose calls stay as they are
    struct text out;
    size_t depth;
    bool embeds_data;
    struct opsets common; // the one version of each domain with built-ins
    struct opsets called; // by all that has been written

    // Of the graph or function being written.
    const struct function *function;
    const struct table *opsets;
    struct opsets imports;
    size_t name_count;
};

static void write_opsets(struct writer *w, uint32_t field, struct opsets opsets) {
    for_each (opset, opsets) {
        const struct opset *common = find_opset(w->common, opset.domain);
        encode_opset(&w->out, field, opset.domain, common ? common->version : opset.version);
    }
}

// Copying. Each of these writes the field that `owner` is at.

static void copy_field(struct writer *w, const struct message *owner) {
    if (owner->field.number < FIELD_PLACE)
        encode_copy(&w->out, &owner->field);
}

static void write_tensor(struct writer *w, const struct message *owner) {
    struct message tensor = field_message(owner, "TensorProto");
    struct wire_field data = {TENSOR_RAW_DATA, WIRE_BYTES};
    if (!w->embeds_data || !find_external_bytes(w->program, tensor, &data.bytes, &data.size)) {
        copy_field(w, owner);
        return;
    }
    size_t start = encode_open(&w->out, owner->field.number);
    while (message_next(&tensor))
        if (tensor.field.number != TENSOR_EXTERNAL_DATA &&
            tensor.field.number != TENSOR_DATA_LOCATION)
            copy_field(w, &tensor);
    encode_copy(&w->out, &data);
    encode_close(&w->out, start);
}

static void write_sparse_tensor(struct writer *w, const struct message *owner) {
    size_t start = encode_open(&w->out, owner->field.number);
    for (struct message sparse = field_message(owner, "SparseTensorProto"); message_next(&sparse);)
        (sparse.field.number <= SPARSE_INDICES ? write_tensor : copy_field)(w, &sparse);
    encode_close(&w->out, start);
}

static void write_node(struct writer *w, const struct message *owner);

static void write_graph(struct writer *w, const struct message *owner) {
    check_nesting(w->context, w->depth++);
    size_t start = encode_open(&w->out, owner->field.number);
    for (struct message graph = field_message(owner, "GraphProto"); message_next(&graph);) {
        switch (graph.field.number) {
        case GRAPH_NODE: write_node(w, &graph); break;
        case GRAPH_INITIALIZER: write_tensor(w, &graph); break;
        case GRAPH_SPARSE: write_sparse_tensor(w, &graph); break;
        default: copy_field(w, &graph);
        }
    }
    encode_close(&w->out, start);
    w->depth--;
}

// The text may leave the kind of a reference to its function, but ONNX's checker wants it stated.
static void state_kind(struct writer *w, struct message attribute) {
    const char *reference = string_field(attribute, FIELD_REFERENCE);
    if (!w->function || !*reference || message_find(&attribute, FIELD_KIND))
        return;
    for_each (parameter, w->function->parameters) {
        if (string_equal(parameter.name, reference) && parameter.kind % ATTRIBUTE_OTHER != 0)
            encode_integer(&w->out, FIELD_KIND, parameter.kind);
    }
}

// With a new name, unless that is null.
static void write_attribute(struct writer *w, const struct message *owner, const char *name) {
    struct message attribute = field_message(owner, "AttributeProto");
    size_t start = encode_open(&w->out, owner->field.number);
    state_kind(w, attribute);
    while (message_next(&attribute)) {
        uint32_t number = attribute.field.number;
        if (number == FIELD_NAME && name)
            encode_string(&w->out, FIELD_NAME, name);
        else if (number == FIELD_GRAPH || number == FIELD_GRAPHS)
            write_graph(w, &attribute);
        else if (number == FIELD_TENSOR || number == FIELD_TENSORS)
            write_tensor(w, &attribute);
        else if (number == FIELD_SPARSE_TENSOR || number == FIELD_SPARSE_TENSORS)
            write_sparse_tensor(w, &attribute);
        else
            copy_field(w, &attribute);
    }
    encode_close(&w->out, start);
}

static bool is_attribute(const struct message *node, const char *name) {
    return name && node->field.number == NODE_ATTRIBUTE &&
           string_equal(string_field(field_message(node, "AttributeProto"), FIELD_NAME), name);
}

// Writes a Constant with the value of one of a node's attributes, and returns its name.
static const char *write_constant(struct writer *w, const struct message *owner,
                                  const char *moved) {
    const char *name = format(w->context, "kiln.%s.%zu", moved, w->name_count++);
    size_t start = encode_open(&w->out, owner->field.number);
    encode_string(&w->out, NODE_OUTPUT, name);
    encode_string(&w->out, NODE_TYPE, "Constant");
    for (struct message node = field_message(owner, "NodeProto"); message_next(&node);)
        if (is_attribute(&node, moved))
            write_attribute(w, &node, "value_ints");
    encode_close(&w->out, start);
    return name;
}

static void write_num_outputs(struct writer *w, size_t count) {
    size_t start = encode_open(&w->out, NODE_ATTRIBUTE);
    encode_string(&w->out, FIELD_NAME, "num_outputs");
    encode_integer(&w->out, FIELD_INT, (int64_t)count);
    encode_integer(&w->out, FIELD_KIND, ATTRIBUTE_INT);
    encode_close(&w->out, start);
}

static void import_opset(struct writer *w, struct opset opset) {
    add_opset(w->context, &w->imports, opset);
    add_opset(w->context, &w->called, opset);
}

// Points `onnx` at the linked model's name for what it calls, and imports that domain.
static struct upgrade redirect(struct writer *w, struct message node, struct onnx_operator *onnx) {
    const struct need *need = need_of(w->linkage, onnx, w->function);
    const struct inclusion *inclusion = inclusion_of(w->linkage, need);
    struct upgrade upgrade = {0};
    struct blame blame;
    blame_node(w->context, &blame, &(struct node){.onnx = onnx});
    if (need->builtin)
        upgrade = plan_upgrade(w->linkage, node, w->function, onnx,
                               find_opset(w->common, onnx->domain)->version);
    blame_end(&blame);
    if (inclusion) {
        onnx->opset = string_equal(onnx->domain, inclusion->domain) ? onnx->opset : 1;
        onnx->domain = inclusion->domain;
        onnx->type = inclusion->name;
        onnx->overload = "";
        upgrade.least_outputs = inclusion->function->outputs.count;
    }
    import_opset(w, (struct opset){onnx->domain, onnx->opset < 0 ? 1 : onnx->opset});
    return upgrade;
}

static void write_node(struct writer *w, const struct message *owner) {
    struct message node = field_message(owner, "NodeProto");
    struct onnx_operator *onnx = read_operator(node, w->opsets, w->function);
    struct upgrade upgrade = w->linkage ? redirect(w, node, onnx) : (struct upgrade){0};
    const char *constant =
        upgrade.moved && !upgrade.is_dropped ? write_constant(w, owner, upgrade.moved) : NULL;
    size_t start = encode_open(&w->out, owner->field.number);
    check_cancelled(w->context);
    bool has_domain = *onnx->domain;
    size_t output_count = 0;
    while (message_next(&node)) {
        has_domain |= node.field.number == NODE_DOMAIN;
        output_count += node.field.number == NODE_OUTPUT;
        if (node.field.number == NODE_OVERLOAD && w->linkage && !*onnx->overload)
            continue;
        if (node.field.number == NODE_TYPE)
            encode_string(&w->out, NODE_TYPE, onnx->type);
        else if (node.field.number == NODE_ATTRIBUTE && !is_attribute(&node, upgrade.moved))
            write_attribute(w, &node, NULL);
        else if (node.field.number != NODE_ATTRIBUTE && node.field.number != NODE_DOMAIN)
            copy_field(w, &node);
    }
    if (has_domain)
        encode_string(&w->out, NODE_DOMAIN, onnx->domain);
    if (constant)
        encode_string(&w->out, NODE_INPUT, constant);
    for (; output_count < upgrade.least_outputs; output_count++)
        encode_string(&w->out, NODE_OUTPUT, "");
    if (upgrade.num_outputs > 0)
        write_num_outputs(w, upgrade.num_outputs);
    encode_close(&w->out, start);
}

// In a linked model a function is the only one of its name, and serves whichever opset is imported.
static bool is_dropped(const struct writer *w, const struct message *function) {
    uint32_t number = function->field.number;
    return number == FUNCTION_NAME || number == FUNCTION_DOMAIN || number == FUNCTION_OPSET ||
           (w->linkage && (number == FUNCTION_OVERLOAD || number == FUNCTION_OUTPUT)) ||
           (w->linkage && number == FUNCTION_METADATA &&
            string_equal(string_field(field_message(function, "StringStringEntryProto"), ENTRY_KEY),
                         KEY_VERSION));
}

// ONNX wants each output to have a node of its own, so an input or a repeat gets an Identity.
static void write_outputs(struct writer *w) {
    struct table *taken = table_new(w->context);
    for_each (input, w->function->inputs)
        *table_slot(taken, input, strlen(input)) = taken;
    for_each (output, w->function->outputs) {
        void **slot = table_slot(taken, output, strlen(output));
        const char *name = *slot ? format(w->context, "kiln.output.%zu", w->name_count++) : output;
        *slot = taken;
        encode_string(&w->out, FUNCTION_OUTPUT, name);
        if (name == output)
            continue;
        size_t start = encode_open(&w->out, FUNCTION_NODE);
        encode_string(&w->out, NODE_INPUT, output);
        encode_string(&w->out, NODE_OUTPUT, name);
        encode_string(&w->out, NODE_TYPE, "Identity");
        encode_close(&w->out, start);
        import_opset(w, (struct opset){"", IDENTITY_OPSET});
    }
}

static void write_function(struct writer *w, struct inclusion inclusion) {
    struct message function = inclusion.function->message;
    w->function = inclusion.function;
    w->opsets = read_opsets(function, FUNCTION_OPSET);
    w->imports = list_opsets(function, FUNCTION_OPSET);
    size_t start = encode_open(&w->out, MODEL_FUNCTION);
    encode_string(&w->out, FUNCTION_NAME, inclusion.name);
    encode_string(&w->out, FUNCTION_DOMAIN, inclusion.domain);
    while (message_next(&function)) {
        if (function.field.number == FUNCTION_NODE)
            write_node(w, &function);
        else if (function.field.number == FUNCTION_DEFAULT)
            write_attribute(w, &function, NULL);
        else if (!is_dropped(w, &function))
            copy_field(w, &function);
    }
    if (w->linkage)
        write_outputs(w);
    write_opsets(w, FUNCTION_OPSET, w->imports);
    encode_close(&w->out, start);
}

struct text write_binary_library(struct program *program, const struct library *library) {
    struct context *context = program->context;
    struct writer w = {program, context, .out.context = context};
    encode_integer(&w.out, MODEL_IR_VERSION, LEAST_IR_VERSION);
    size_t graph = encode_open(&w.out, MODEL_GRAPH);
    encode_string(&w.out, GRAPH_NAME, "library");
    encode_close(&w.out, graph);
    for_each (function, library->functions) {
        write_function(&w, (struct inclusion){function, NULL, function->domain, function->name});
        push(context, &w.imports, (struct opset){function->domain, 1});
        for_each (opset, w.imports)
            raise_opset(context, &w.called, opset);
    }
    add_opset(context, &w.called, (struct opset){"", 1});
    write_opsets(&w, MODEL_OPSET, w.called);
    return w.out;
}

// Linking.

static void choose_opsets(struct writer *w, struct opsets own) {
    for_each (opset, own) {
        if (find_domain(opset.domain))
            raise_opset(w->context, &w->common, opset);
    }
    for_each (need, w->linkage->operators) {
        if (need->builtin)
            raise_opset(w->context, &w->common,
                        (struct opset){need->onnx->domain, need->onnx->opset});
    }
}

static void warn_of_expressions(const struct linkage *linkage) {
    struct context *context = linkage->program->context;
    for_each (need, linkage->operators) {
        if (need->function && !need->function->body)
            warn(context,
                 "%s is a tensor expression, which ONNX can't hold, so it stays a call\n"
                 "  whatever runs the linked model needs its own definition of it%s%s",
                 function_text(context, need->function), need->function->place ? "\n  at " : "",
                 need->function->place ? need->function->place : "");
    }
}

// The output gets room for all the files at once, since growing would keep copies of the weights.
static void make_room(struct writer *w) {
    size_t all = 0, external = 0;
    for (size_t i = 0; i < w->program->file_count; i++) {
        all += w->program->files[i].size;
        external +=
            w->program->files[i].role == COMPILER_EXTERNAL_DATA ? w->program->files[i].size : 0;
    }
    w->embeds_data = all < max_model_bytes;
    if (!w->embeds_data && external > 0)
        warn(w->context, "the weights are too large for one file, so they stay external\n"
                         "  keep the linked model in the folder of the original");
    w->out.capacity = all - (w->embeds_data ? 0 : external) + (1 << 20);
    w->out.chars = allocate(w->context, w->out.capacity, 1);
}

struct text write_linked_model(struct linkage *linkage, struct message model) {
    struct context *context = model.context;
    struct writer w = {linkage->program,
                       context,
                       linkage,
                       .out.context = context,
                       .called = list_opsets(model, MODEL_OPSET),
                       .opsets = read_opsets(model, MODEL_OPSET)};

    choose_opsets(&w, w.called);
    make_room(&w);
    int64_t version = linkage->functions.count > 0 ? LEAST_IR_VERSION : 0;
    for (struct message rest = model; message_find(&rest, MODEL_IR_VERSION);)
        version = field_integer(&rest) > version ? field_integer(&rest) : version;
    encode_integer(&w.out, MODEL_IR_VERSION, version > 0 ? version : LEAST_IR_VERSION);
    while (message_next(&model)) {
        uint32_t number = model.field.number;
        if (number == MODEL_GRAPH)
            write_graph(&w, &model);
        else if (number != MODEL_IR_VERSION && number != MODEL_OPSET && number != MODEL_FUNCTION)
            copy_field(&w, &model);
    }
    for_each (inclusion, linkage->functions)
        write_function(&w, *inclusion);
    write_opsets(&w, MODEL_OPSET, w.called);
    warn_of_expressions(linkage);
    return w.out;
}
