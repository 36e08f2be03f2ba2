// Prints a library's functions as text, from their protobuf.
#include "server/compiler/linker/linker.h"

// Prints the field that `owner` is at.
typedef void item_printer(struct program *program, struct text *text, const struct message *owner);

static void print_nodes(struct program *program, struct text *text, struct message owner,
                        uint32_t field);

// Goes on with a list that has `*count` items so far, and opens it if it has none.
static void start_item(struct text *text, const char *opener, size_t *count) {
    text_add(text, "%s", (*count)++ == 0 ? opener : ", ");
}

static void print_items(struct program *program, struct text *text, struct message owner,
                        uint32_t field, item_printer *print, const char *opener, size_t *count) {
    while (message_find(&owner, field)) {
        start_item(text, opener, count);
        print(program, text, &owner);
    }
}

static void print_list(struct program *program, struct text *text, struct message owner,
                       uint32_t field, item_printer *print) {
    print_items(program, text, owner, field, print, "", &(size_t){0});
}

static void print_name_item(struct program *program, struct text *text,
                            const struct message *owner) {
    (void)program;
    print_name(text, field_string(owner));
}

// Metadata.

// The length of FILE, if the value is FILE:LINE as a mark would give it; or else 0.
static size_t marked_file_size(const char *value) {
    const char *colon = value ? strrchr(value, ':') : NULL;
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    return digits > 0 && digits < 10 && !colon[1 + digits] && colon[1] != '0'
               ? (size_t)(colon - value)
               : 0;
}

// Whether the syntax has a place of its own for this entry. `function` is null for any other owner.
static bool has_own_syntax(const struct function *function, const char *key, const char *value) {
    static const char *const keys[] = {KEY_VERSION, KEY_FUSED, KEY_RELATION, KEY_EXPRESSION};
    for (size_t i = 0; function && i < COUNT_OF(keys); i++)
        if (string_equal(key, keys[i]))
            return true;
    if (function && strncmp(key, KEY_ATTRIBUTE, strlen(KEY_ATTRIBUTE)) == 0)
        return function_declares(function, key + strlen(KEY_ATTRIBUTE));
    return string_equal(key, KEY_SOURCE) && marked_file_size(value) > 0;
}

static void print_mark(struct text *text, struct message owner, uint32_t metadata,
                       const char *end) {
    const char *mark = find_metadata(owner, metadata, KEY_SOURCE);
    size_t size = marked_file_size(mark);
    if (size == 0)
        return;
    text_add(text, "@");
    print_string(text, string_from_bytes(text->context, mark, size));
    text_add(text, "%s%s", mark + size, end);
}

// The keys doc_string and metadata_props of a header, where they have anything to say.
static void print_remarks(struct text *text, struct message owner, uint32_t doc, uint32_t metadata,
                          const struct function *function, const char *opener, size_t *count) {
    if (*string_field(owner, doc)) {
        start_item(text, opener, count);
        text_add(text, "doc_string: ");
        print_string(text, string_field(owner, doc));
    }
    size_t entries = 0;
    while (message_find(&owner, metadata)) {
        struct message entry = field_message(&owner, "StringStringEntryProto");
        const char *key = string_field(entry, ENTRY_KEY), *value = string_field(entry, ENTRY_VALUE);
        if (has_own_syntax(function, key, value))
            continue;
        if (entries == 0)
            start_item(text, opener, count);
        start_item(text, "metadata_props: [", &entries);
        print_string(text, key);
        text_add(text, ": ");
        print_string(text, value);
    }
    text_add(text, "%s", entries > 0 ? "]" : "");
}

static void print_annotations(struct text *text, struct message owner, uint32_t doc,
                              uint32_t metadata) {
    size_t count = 0;
    print_mark(text, owner, metadata, " ");
    print_remarks(text, owner, doc, metadata, NULL, "@<", &count);
    text_add(text, "%s", count > 0 ? "> " : "");
}

// Graphs and attributes.

static void print_value_info(struct program *program, struct text *text,
                             const struct message *owner) {
    (void)program;
    struct message info = field_message(owner, "ValueInfoProto");
    const char *name = string_field(info, VALUE_NAME);
    check_printable(info, (const uint32_t[]){VALUE_NAME, VALUE_TYPE, VALUE_DOC, VALUE_METADATA, 0});
    print_annotations(text, info, VALUE_DOC, VALUE_METADATA);
    if (message_find(&info, VALUE_TYPE) && info.field.size > 0) {
        print_type(text, field_message(&info, "TypeProto"), 0);
        text_add(text, " ");
    }
    print_name(text, name);
}

static void print_tensor_item(struct program *program, struct text *text,
                              const struct message *owner) {
    print_tensor(program, text, field_message(owner, "TensorProto"));
}

static void print_graph(struct program *program, struct text *text, struct message graph) {
    check_printable(graph, (const uint32_t[]){GRAPH_NODE, GRAPH_NAME, GRAPH_INITIALIZER, GRAPH_DOC,
                                              GRAPH_INPUT, GRAPH_OUTPUT, GRAPH_VALUE_INFO,
                                              GRAPH_METADATA, 0});
    print_name(text, string_field(graph, GRAPH_NAME));
    text_add(text, " ");
    print_annotations(text, graph, GRAPH_DOC, GRAPH_METADATA);
    text_add(text, "(");
    print_list(program, text, graph, GRAPH_INPUT, print_value_info);
    text_add(text, ") => (");
    print_list(program, text, graph, GRAPH_OUTPUT, print_value_info);
    text_add(text, ")");
    size_t count = 0;
    print_items(program, text, graph, GRAPH_INITIALIZER, print_tensor_item, " <", &count);
    print_items(program, text, graph, GRAPH_VALUE_INFO, print_value_info, " <", &count);
    text_add(text, "%s ", count > 0 ? ">" : "");
    print_nodes(program, text, graph, GRAPH_NODE);
}

// One field may pack many numbers.
static void print_numbers_item(struct text *text, const struct message *owner, bool are_real) {
    enum wire_type type = are_real ? WIRE_FIXED32 : WIRE_VARINT;
    struct wire_reader numbers = field_numbers(owner, type);
    size_t count = 0;
    for (uint64_t bits; field_next_number(owner, &numbers, type, &bits);) {
        start_item(text, "", &count);
        if (are_real)
            print_real(text, scalar_load(DTYPE_FLOAT, &bits, 0).real, DTYPE_FLOAT);
        else
            text_add(text, "%" PRId64, (int64_t)bits);
    }
}

static void print_attribute_value(struct program *program, struct text *text,
                                  const struct message *owner) {
    switch (owner->field.number) {
    case FIELD_FLOAT:
    case FIELD_FLOATS: print_numbers_item(text, owner, true); break;
    case FIELD_INT:
    case FIELD_INTS: print_numbers_item(text, owner, false); break;
    case FIELD_STRING:
    case FIELD_STRINGS: print_string(text, field_string(owner)); break;
    case FIELD_TENSOR:
    case FIELD_TENSORS: print_tensor_item(program, text, owner); break;
    case FIELD_GRAPH:
    case FIELD_GRAPHS: print_graph(program, text, field_message(owner, "GraphProto")); break;
    case FIELD_TYPE:
    case FIELD_TYPES: print_type(text, field_message(owner, "TypeProto"), 0); break;
    default: refuse(text->context, "a sparse tensor has no text form\n  keep this library binary");
    }
}

// Old writers leave the kind to be told from the field that is there.
static int64_t kind_of(struct message attribute) {
    int64_t implied = 0;
    while (message_next(&attribute)) {
        if (attribute.field.number == FIELD_KIND && field_integer(&attribute) != 0)
            return field_integer(&attribute);
        for (int kind = 1; attribute_kind_name(kind); kind++)
            implied = attribute_kind_field(kind) == attribute.field.number ? kind : implied;
    }
    return implied;
}

static void print_attribute(struct program *program, struct text *text,
                            const struct message *owner) {
    struct message attribute = field_message(owner, "AttributeProto");
    const char *reference = string_field(attribute, FIELD_REFERENCE);
    int64_t kind = kind_of(attribute);
    const char *kind_name = attribute_kind_name(kind);
    if (!kind_name && !*reference)
        refuse(text->context, "an attribute in it is of no known kind");
    print_annotations(text, attribute, FIELD_DOC, 0);
    print_name(text, string_field(attribute, FIELD_NAME));
    text_add(text, "%s%s = %s", kind_name ? ": " : "", kind_name ? kind_name : "",
             *reference ? "@" : "");
    if (*reference) {
        print_name(text, reference);
        return;
    }
    bool is_list = kind_name[strlen(kind_name) - 1] == 's';
    size_t count = 0;
    text_add(text, "%s", is_list ? "[" : "");
    print_items(program, text, attribute, attribute_kind_field(kind), print_attribute_value, "",
                &count);
    // Writers that use proto3 leave out a 0 or a "".
    text_add(text, "%s", is_list ? "]" : count > 0 ? "" : kind == ATTRIBUTE_STRING ? "\"\"" : "0");
}

// Nodes.

static void print_operator(struct text *text, struct message node) {
    const char *domain = string_field(node, NODE_DOMAIN), *rest = domain;
    while (is_word(rest, strcspn(rest, ".")) && strchr(rest, '.'))
        rest = strchr(rest, '.') + 1;
    if (is_word(rest, strlen(rest)))
        text_add(text, "%s", domain);
    else if (*domain)
        print_string(text, domain);
    text_add(text, "%s", *domain ? "." : "");
    print_name(text, string_field(node, NODE_TYPE));
    if (*string_field(node, NODE_OVERLOAD)) {
        text_add(text, ":");
        print_name(text, string_field(node, NODE_OVERLOAD));
    }
}

static void print_node(struct program *program, struct text *text, struct message node) {
    check_printable(node, (const uint32_t[]){NODE_INPUT, NODE_OUTPUT, NODE_NAME, NODE_TYPE,
                                             NODE_ATTRIBUTE, NODE_DOC, NODE_DOMAIN, NODE_OVERLOAD,
                                             NODE_METADATA, 0});
    print_annotations(text, node, NODE_DOC, NODE_METADATA);
    if (*string_field(node, NODE_NAME)) {
        text_add(text, "[");
        print_name(text, string_field(node, NODE_NAME));
        text_add(text, "] ");
    }
    print_list(program, text, node, NODE_OUTPUT, print_name_item);
    text_add(text, " = ");
    print_operator(text, node);
    size_t count = 0;
    print_items(program, text, node, NODE_ATTRIBUTE, print_attribute, " <", &count);
    text_add(text, "%s(", count > 0 ? "> " : "");
    print_list(program, text, node, NODE_INPUT, print_name_item);
    text_add(text, ")\n");
}

static void print_nodes(struct program *program, struct text *text, struct message owner,
                        uint32_t field) {
    check_nesting(text->context, (size_t)text->depth++);
    text_add(text, "{\n");
    while (message_find(&owner, field)) {
        check_cancelled(text->context);
        text_add(text, "%*s", 4 * text->depth, "");
        print_node(program, text, field_message(&owner, "NodeProto"));
    }
    text_add(text, "%*s}", 4 * --text->depth, "");
}

// Functions.

static void print_opset(struct program *program, struct text *text, const struct message *owner) {
    (void)program;
    struct message opset = field_message(owner, "OperatorSetIdProto");
    print_string(text, string_field(opset, OPSET_DOMAIN));
    text_add(text, ": %" PRId64, message_find(&opset, OPSET_VERSION) ? field_integer(&opset) : 0);
}

static void print_header(struct program *program, struct text *text,
                         const struct function *function) {
    size_t count = 0;
    print_mark(text, function->message, FUNCTION_METADATA, "\n");
    text_add(text, "<domain: ");
    print_string(text, function->domain);
    if (*function->overload) {
        text_add(text, ", overload: ");
        print_string(text, function->overload);
    }
    if (function->definition.since > 0)
        text_add(text, ", version: %d", function->definition.since);
    print_items(program, text, function->message, FUNCTION_OPSET, print_opset, ", opset_import: [",
                &count);
    text_add(text, "%s%s", count > 0 ? "]" : "", function->is_fused ? ", fused: 1" : "");
    print_remarks(text, function->message, FUNCTION_DOC, FUNCTION_METADATA, function, "",
                  &(size_t){1});
    text_add(text, ">\n");
}

static void print_parameters(struct program *program, struct text *text, struct message function) {
    size_t count = 0;
    for (struct message names = function; message_find(&names, FUNCTION_ATTRIBUTE);) {
        const char *name = field_string(&names);
        const char *kind = find_metadata(function, FUNCTION_METADATA,
                                         format(text->context, KEY_ATTRIBUTE "%s", name));
        start_item(text, " <", &count);
        print_name(text, name);
        if (kind)
            text_add(text, ": %s", source_text(text->context, kind, kind + strlen(kind)));
    }
    print_items(program, text, function, FUNCTION_DEFAULT, print_attribute, " <", &count);
    text_add(text, "%s", count > 0 ? ">" : "");
}

static void print_function(struct program *program, struct text *text,
                           const struct function *function) {
    struct message message = function->message;
    check_printable(message, (const uint32_t[]){FUNCTION_NAME, FUNCTION_INPUT, FUNCTION_OUTPUT,
                                                FUNCTION_ATTRIBUTE, FUNCTION_NODE, FUNCTION_DOC,
                                                FUNCTION_OPSET, FUNCTION_DOMAIN, FUNCTION_DEFAULT,
                                                FUNCTION_VALUE_INFO, FUNCTION_OVERLOAD,
                                                FUNCTION_METADATA, 0});
    print_header(program, text, function);
    print_name(text, function->name);
    print_parameters(program, text, message);
    text_add(text, " (");
    print_list(program, text, message, FUNCTION_INPUT, print_name_item);
    text_add(text, ") => (");
    print_list(program, text, message, FUNCTION_OUTPUT, print_name_item);
    text_add(text, ")");
    size_t count = 0;
    print_items(program, text, message, FUNCTION_VALUE_INFO, print_value_info, " <", &count);
    text_add(text, "%s\n", count > 0 ? ">" : "");
    const char *relation = find_metadata(message, FUNCTION_METADATA, KEY_RELATION);
    if (relation)
        text_add(text, "where %s\n", relation);
    if (function->body)
        print_nodes(program, text, message, FUNCTION_NODE);
    else
        text_add(text, "%s", find_metadata(message, FUNCTION_METADATA, KEY_EXPRESSION));
    text_add(text, "\n");
}

struct text write_text_library(struct program *program, const struct library *library) {
    struct context *context = program->context;
    struct text text = {.context = context};
    for_each (function, library->functions) {
        struct blame blame;
        blame_phrase(context, &blame,
                     format(context, "function %s", function_text(context, function)));
        text_add(&text, "%s", text.size > 0 ? "\n" : "");
        print_function(program, &text, function);
        blame_end(&blame);
    }
    if (text.size == 0)
        text_add(&text, "# No definitions.\n");
    return text;
}
