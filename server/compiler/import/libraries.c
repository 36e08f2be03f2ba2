// Reads the functions of a model or a library, and the parts that their metadata carries.
#include "server/compiler/import/import.h"
#include "server/compiler/library/library.h"

static struct strings read_names(struct message function, uint32_t number) {
    struct strings names = {0};
    while (message_find(&function, number))
        push(function.context, &names, field_string(&function));
    return names;
}

// A parser of an entry of the function's metadata, if it has that. Its places are those in the
// library's text, if there is one.
static bool open_entry(const struct function *function, const char *key, uint32_t start_field,
                       struct parser *parser) {
    struct message message = function->message;
    struct context *context = message.context;
    const char *text = find_metadata(message, FUNCTION_METADATA, key);
    if (!text)
        return false;
    struct integers start = {0};
    while (message_find(&message, start_field))
        field_add_integers(&message, &start);
    *parser = (struct parser){context, lexer_open((const uint8_t *)text, strlen(text)),
                              .file = function->library->name};
    if (start.count == 2) {
        parser->lexer.line = (size_t)start.at[0];
        parser->lexer.column = (size_t)start.at[1];
    } else {
        parser->file = format(context, "%s, %s of %s", parser->file ? parser->file : "the model",
                              printable(context, key), printable(context, function->name));
    }
    take_token(parser);
    return true;
}

static void close_entry(const struct parser *parser) {
    if (parser->token.kind != TOKEN_END)
        refuse_token(parser, "nothing more");
}

static int read_number_entry(const struct function *function, const char *key, int greatest) {
    struct parser parser;
    if (!open_entry(function, key, 0, &parser))
        return 0;
    int number = (int)parse_integer(&parser, 0, (uint64_t)greatest);
    close_entry(&parser);
    return number;
}

static enum attribute_kind read_parameter_kind(const struct function *function, const char *name) {
    struct parser parser;
    if (!open_entry(function, format(function->message.context, KEY_ATTRIBUTE "%s", name), 0,
                    &parser))
        return ATTRIBUTE_NONE;
    int kind = parse_attribute_kind(&parser);
    close_entry(&parser);
    return kind < ATTRIBUTE_OTHER ? kind : ATTRIBUTE_OTHER;
}

static void read_relation_and_expression(struct function *function) {
    struct parser parser;
    if (open_entry(function, KEY_RELATION, FUNCTION_RELATION_START, &parser)) {
        function->relation = parse_relation(&parser);
        close_entry(&parser);
    }
    if (open_entry(function, KEY_EXPRESSION, FUNCTION_EXPRESSION_START, &parser)) {
        function->assignments = parse_assignments(&parser);
        close_entry(&parser);
        struct message nodes = function->message;
        if (message_find(&nodes, FUNCTION_NODE))
            refuse(parser.context, "it has both nodes and a tensor expression");
    }
}

static void read_parameters(struct context *context, struct function *function) {
    struct strings names = read_names(function->message, FUNCTION_ATTRIBUTE);
    for_each (name, names) {
        push(context, &function->parameters,
             (struct parameter){name, read_parameter_kind(function, name)});
    }
    for_each (value, function->defaults)
        push(context, &function->parameters, (struct parameter){value.name, value.kind});
}

// To skip what a later kiln has written could change what the function computes.
static void check_metadata_keys(struct message function) {
    static const char *const known[] = {KEY_VERSION, KEY_FUSED, KEY_RELATION, KEY_EXPRESSION,
                                        KEY_SOURCE};
    while (message_find(&function, FUNCTION_METADATA)) {
        const char *key =
            string_field(field_message(&function, "StringStringEntryProto"), ENTRY_KEY);
        bool is_allowed = strncmp(key, KEY_PREFIX, strlen(KEY_PREFIX)) != 0 ||
                          strncmp(key, KEY_ATTRIBUTE, strlen(KEY_ATTRIBUTE)) == 0;
        for (size_t i = 0; i < COUNT_OF(known); i++)
            is_allowed |= string_equal(key, known[i]);
        if (!is_allowed)
            refuse(function.context,
                   "this kiln doesn't know its metadata '%s'\n  use the kiln that wrote it; a key "
                   "of your own can't start with '" KEY_PREFIX "'",
                   printable(function.context, key));
    }
}

static const char *explain_with_function(const struct blame *blame, const char *message) {
    const struct function *function = blame->subject;
    return format(blame->context, "function '%s': %s%s%s",
                  printable(blame->context, function->name), message,
                  function->place ? "\n  at " : "", function->place ? function->place : "");
}

static void read_function(struct program *program, struct library *library,
                          struct message message) {
    struct context *context = program->context;
    struct function *function = NEW(context, struct function);
    *function = (struct function){.domain = domain_field(message, FUNCTION_DOMAIN),
                                  .name = string_field(message, FUNCTION_NAME),
                                  .overload = string_field(message, FUNCTION_OVERLOAD),
                                  .library = library,
                                  .message = message,
                                  .inputs = read_names(message, FUNCTION_INPUT),
                                  .outputs = read_names(message, FUNCTION_OUTPUT)};
    function->place = find_place(message, FUNCTION_METADATA,
                                 library->name ? format(context, "%s, function %s", library->name,
                                                        printable(context, function->name))
                                               : NULL);
    struct blame blame;
    blame_begin(context, &blame, explain_with_function, function);
    check_metadata_keys(message);
    function->definition.since = read_number_entry(function, KEY_VERSION, INT32_MAX);
    function->is_fused = read_number_entry(function, KEY_FUSED, 1);
    read_relation_and_expression(function);
    read_function_body(program, function);
    read_parameters(context, function);
    library_add(library, function);
    blame_end(&blame);
}

static struct library *new_library(struct context *context, const char *name) {
    struct library library = {name, .by_name.context = context};
    return duplicate(context, &library, 1, sizeof library);
}

static void read_functions(struct program *program, struct library *library, struct message model) {
    while (message_find(&model, MODEL_FUNCTION)) {
        check_cancelled(program->context);
        read_function(program, library, field_message(&model, "FunctionProto"));
    }
}

// The tag of a function's name is a line end, so its first byte doesn't tell it from text.
static bool is_function_proto(const struct compiler_file *file) {
    struct wire_reader reader = wire_open(file->bytes, file->size);
    bool has_node = false, has_output = false;
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        has_node |= field.number == FUNCTION_NODE &&
                    memchr(field.bytes, NODE_OUTPUT << 3 | WIRE_BYTES, field.size);
        has_output |= field.number == FUNCTION_OUTPUT;
    }
    return has_node && has_output && !reader.malformed;
}

static void read_file(struct program *program, struct library *library,
                      const struct compiler_file *file) {
    struct context *context = program->context;
    struct blame blame;
    blame_phrase(context, &blame, format(context, "library '%s'", library->name));
    const char *other = recognize_other_format(file->bytes, file->size);
    if (other)
        refuse(context, "it is %s", other);
    if (file->bytes[0] == MODEL_IR_VERSION << 3) {
        read_functions(program, library,
                       message_open(context, "ModelProto", file->bytes, file->size));
    } else if (is_function_proto(file)) {
        read_function(program, library,
                      message_open(context, "FunctionProto", file->bytes, file->size));
    } else {
        blame_end(&blame); // the parser names the file itself
        struct text model = parse_library(context, file);
        read_functions(
            program, library,
            message_open(context, "ModelProto", (const uint8_t *)model.chars, model.size));
    }
    blame_end(&blame);
}

struct library *read_library(struct program *program, const struct compiler_file *file) {
    struct library *library =
        new_library(program->context, printable(program->context, file->name));
    // The request's external data is the model's, whatever a library's tensors call theirs.
    size_t file_count = program->file_count;
    program->file_count = 0;
    read_file(program, library, file);
    program->file_count = file_count;
    return library;
}

void read_libraries(struct program *program, struct message model) {
    struct context *context = program->context;
    push(context, &program->libraries, new_library(context, NULL));
    read_functions(program, program->libraries.at[0], model);
    for (size_t i = 0; i < program->file_count; i++)
        if (program->files[i].role == COMPILER_LIBRARY)
            push(context, &program->libraries, read_library(program, &program->files[i]));
}
