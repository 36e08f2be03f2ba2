// Prints names, numbers, types and tensors in ONNX's text syntax, so that they read back exactly.
#include "server/compiler/linker/linker.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TYPE_DEPTH = 32, ELEMENTS_IN_A_LINE = 12 };

// The parser drops a carriage return right before a line end, unless a backslash parts them.
void print_string(struct text *text, const char *string) {
    text_add(text, "\"");
    for (const char *at = string; *at; at++) {
        bool is_escaped =
            *at == '"' || *at == '\\' || (*at == '\n' && at > string && at[-1] == '\r');
        text_add(text, is_escaped ? "\\%c" : "%c", *at);
    }
    text_add(text, "\"");
}

bool is_word(const char *string, size_t size) {
    struct lexer lexer = {string, string + size};
    struct token token = lexer_next(&lexer);
    return token.kind == TOKEN_WORD && token.size == size;
}

void print_name(struct text *text, const char *name) {
    if (is_word(name, strlen(name)))
        text_add(text, "%s", name);
    else
        print_string(text, name);
}

// With the fewest digits that give the number back, and a point to show that it is real.
void print_real(struct text *text, double value, enum dtype dtype) {
    const char *digits = "";
    for (int precision = 6; precision <= 17; precision++) {
        digits = format(text->context, "%.*g", precision, value);
        if (isnan(value) ||
            (dtype == DTYPE_FLOAT ? strtof(digits, NULL) : strtod(digits, NULL)) == value)
            break;
    }
    text_add(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

void check_printable(struct message message, const uint32_t *fields) {
    while (message_next(&message)) {
        const uint32_t *known = fields;
        while (*known && *known != message.field.number)
            known++;
        if (!*known && message.field.number < FIELD_PLACE && message.field.size > 0)
            refuse(message.context,
                   "a %s in it has field %" PRIu32 ", which the text form would lose\n"
                   "  keep this library binary",
                   message.type, message.field.number);
    }
}

static void print_element_type(struct text *text, struct message owner, uint32_t field) {
    int64_t number = message_find(&owner, field) ? field_integer(&owner) : 0;
    if (number != 0 && dtype_from_onnx(number) == DTYPE_NONE)
        refuse(text->context, "it has the unknown element type %" PRId64, number);
    text_add(text, "%s", dtype_name(dtype_from_onnx(number)));
}

static void print_dimension(struct text *text, struct message dim) {
    check_printable(dim, (const uint32_t[]){DIM_VALUE, DIM_PARAM, 0});
    const char *name = string_field(dim, DIM_PARAM);
    if (message_find(&dim, DIM_VALUE))
        text_add(text, "%" PRId64, field_integer(&dim));
    else if (*name)
        print_name(text, name);
    else
        text_add(text, "?");
}

static void print_tensor_type(struct text *text, struct message type) {
    print_element_type(text, type, TENSOR_TYPE_ELEMENT);
    if (!message_find(&type, TENSOR_TYPE_SHAPE)) {
        text_add(text, "[]");
        return;
    }
    size_t count = 0;
    for (struct message shape = field_message(&type, "TensorShapeProto");
         message_find(&shape, SHAPE_DIM);) {
        text_add(text, count++ == 0 ? "[" : ",");
        print_dimension(text, field_message(&shape, "Dimension"));
    }
    text_add(text, "%s", count > 0 ? "]" : "");
}

void print_type(struct text *text, struct message type, int depth) {
    static const char *const containers[] = {[TYPE_SEQUENCE] = "seq",
                                             [TYPE_MAP] = "map",
                                             [TYPE_SPARSE] = "sparse_tensor",
                                             [TYPE_OPTIONAL] = "optional"};
    check_printable(type, (const uint32_t[]){TYPE_TENSOR, TYPE_SEQUENCE, TYPE_MAP, TYPE_SPARSE,
                                             TYPE_OPTIONAL, 0});
    uint32_t kind = 0;
    while (kind != TYPE_TENSOR && (kind >= COUNT_OF(containers) || !containers[kind])) {
        if (!message_next(&type) || depth > MAX_TYPE_DEPTH)
            refuse(text->context, "a type in it is empty, or nested too deep");
        kind = type.field.number;
    }
    struct message inner = field_message(&type, "TypeProto");
    if (kind == TYPE_TENSOR) {
        print_tensor_type(text, inner);
        return;
    }
    text_add(text, "%s(", containers[kind]);
    if (kind == TYPE_MAP) {
        print_element_type(text, inner, MAP_KEY);
        text_add(text, ", ");
    }
    if (kind == TYPE_SPARSE)
        print_tensor_type(text, inner);
    else if (message_find(&inner, kind == TYPE_MAP ? MAP_VALUE : CONTAINER_ELEMENT))
        print_type(text, field_message(&inner, "TypeProto"), depth + 1);
    else
        refuse(text->context, "a type in it is empty");
    text_add(text, ")");
}

static void print_separator(struct text *text, size_t position) {
    if (position > 0 && position % ELEMENTS_IN_A_LINE == 0)
        text_add(text, ",\n%*s", 4 * text->depth + 4, "");
    else if (position > 0)
        text_add(text, ", ");
}

// Narrow floats are their bits, and elements of two or four bits the bytes that pack them.
static void print_numbers(struct text *text, const struct value *tensor) {
    enum dtype dtype = tensor->dtype;
    size_t count = (size_t)shape_max_count(tensor->shape), bits = dtype_listed_bits(dtype);
    size_t packed = bits < 8 && dtype != DTYPE_BOOL ? 8 / bits : 1;
    for (size_t i = 0; i < count; i += packed) {
        union scalar element = scalar_load(dtype, tensor->data, i);
        int64_t byte = 0;
        for (size_t j = 0; packed > 1 && j < packed && i + j < count; j++)
            byte |= (scalar_load(dtype, tensor->data, i + j).integer & ((1 << bits) - 1))
                    << j * bits;
        print_separator(text, i / packed);
        if (dtype == DTYPE_FLOAT || dtype == DTYPE_DOUBLE)
            print_real(text, element.real, dtype);
        else if (dtype == DTYPE_UINT64)
            text_add(text, "%" PRIu64, (uint64_t)element.integer);
        else
            text_add(text, "%" PRId64, packed > 1 ? byte : element.integer);
    }
}

void print_tensor(struct program *program, struct text *text, struct message tensor) {
    check_printable(tensor, (const uint32_t[]){
                                TENSOR_DIMS, TENSOR_DATA_TYPE, TENSOR_FLOAT_DATA, TENSOR_INT32_DATA,
                                TENSOR_STRING_DATA, TENSOR_INT64_DATA, TENSOR_NAME, TENSOR_RAW_DATA,
                                TENSOR_DOUBLE_DATA, TENSOR_UINT64_DATA, TENSOR_DATA_LOCATION, 0});
    const struct value *value = read_tensor(program, tensor);
    if (!dtype_is(value->dtype, CLASS_ANY) && value->dtype != DTYPE_STRING)
        refuse(text->context, "kiln doesn't support tensors of %s", dtype_name(value->dtype));
    text_add(text, "%s%s ", dtype_name(value->dtype),
             value->shape.rank > 0 ? tuple_text(text->context, value->shape) : "");
    if (*value->name) {
        print_string(text, value->name);
        text_add(text, " = ");
    }
    text_add(text, "{");
    for (size_t i = 0; value->dtype == DTYPE_STRING && message_find(&tensor, TENSOR_STRING_DATA);
         i++) {
        print_separator(text, i);
        print_string(text, field_string(&tensor));
    }
    if (value->dtype != DTYPE_STRING)
        print_numbers(text, value);
    text_add(text, "}");
}
