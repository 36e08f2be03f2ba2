// Parses the types and tensors of ONNX's text syntax.
#include "server/compiler/import/parser.h"

// DTYPE_COUNT if the token names no element type.
static enum dtype dtype_named(struct token token) {
    enum dtype dtype = DTYPE_NONE;
    while (dtype < DTYPE_COUNT && !token_is(token, dtype_name(dtype)))
        dtype++;
    return dtype;
}

bool next_is_container(const struct parser *parser) {
    return (next_is(parser, "seq") || next_is(parser, "map") || next_is(parser, "optional") ||
            next_is(parser, "sparse_tensor")) &&
           token_is(token_after_next(parser), "(");
}

bool next_is_type(const struct parser *parser) {
    return dtype_named(parser->token) != DTYPE_COUNT || next_is_container(parser);
}

// ONNX's printer writes any dimension's name bare, be it "past + seq" or "max(1, n)".
static const char *parse_bare_dimension(struct parser *parser) {
    const char *start = parser->token.text, *end = start;
    for (size_t depth = 0; !next_is(parser, "]") && (depth > 0 || !next_is(parser, ","));) {
        if (parser->token.kind == TOKEN_END || next_is(parser, "[") || next_is(parser, "=>") ||
            (depth == 0 && next_is(parser, ")")))
            refuse_token(parser, "',' or ']'");
        depth = depth + next_is(parser, "(") - next_is(parser, ")");
        struct token token = take_token(parser);
        end = token.text + token.size;
    }
    return string_from_bytes(parser->context, start, (size_t)(end - start));
}

static struct declared_axis parse_axis(struct parser *parser) {
    if (parser->token.kind == TOKEN_STRING)
        return (struct declared_axis){-1, parse_string(parser)};
    struct parser ahead = *parser;
    take_if(&ahead, "-");
    bool is_integer = take_token(&ahead).kind == TOKEN_INTEGER;
    if (is_integer && ahead.token.kind == TOKEN_INTEGER)
        refuse_token(&ahead, "',' or ']'");
    if (is_integer && (next_is(&ahead, ",") || next_is(&ahead, "]")))
        return (struct declared_axis){parse_integer(parser, INT64_MIN, INT64_MAX), NULL};
    return (struct declared_axis){-1, parse_bare_dimension(parser)};
}

// `float` is a scalar, and `float[]` has no known shape.
struct declaration parse_tensor_type(struct parser *parser) {
    struct declaration type = {.name = ""};
    if (dtype_named(parser->token) == DTYPE_COUNT)
        refuse_token(parser, "a type");
    type.dtype = dtype_named(take_token(parser));
    type.has_shape = true;
    if (!next_is(parser, "["))
        return type;
    type.has_shape = list_open(parser, "[", "]");
    for (bool more = type.has_shape; more; more = list_continue(parser, "]"))
        push(parser->context, &type.axes, parse_axis(parser));
    return type;
}

static void write_shape(struct parser *parser, const struct declaration *declared) {
    size_t shape = open_field(parser, TENSOR_TYPE_SHAPE);
    for_each (axis, declared->axes) {
        size_t dim = open_field(parser, SHAPE_DIM);
        if (axis.name && !string_equal(axis.name, "?"))
            encode_string(&parser->output, DIM_PARAM, axis.name);
        else if (!axis.name)
            encode_integer(&parser->output, DIM_VALUE, axis.size);
        close_field(parser, dim);
    }
    close_field(parser, shape);
}

static struct declaration parse_elements_and_shape(struct parser *parser) {
    struct declaration type = parse_tensor_type(parser);
    encode_integer(&parser->output, TENSOR_TYPE_ELEMENT, type.dtype);
    if (type.has_shape)
        write_shape(parser, &type);
    return type;
}

static void parse_container(struct parser *parser) {
    uint32_t kind = next_is(parser, "seq")        ? TYPE_SEQUENCE
                    : next_is(parser, "map")      ? TYPE_MAP
                    : next_is(parser, "optional") ? TYPE_OPTIONAL
                                                  : TYPE_SPARSE;
    take_token(parser);
    size_t container = open_field(parser, kind);
    expect(parser, "(");
    if (kind == TYPE_MAP) {
        encode_integer(&parser->output, MAP_KEY, parse_tensor_type(parser).dtype);
        expect(parser, ",");
    }
    if (kind == TYPE_SPARSE)
        parse_elements_and_shape(parser);
    else
        parse_type(parser, kind == TYPE_MAP ? MAP_VALUE : CONTAINER_ELEMENT);
    expect(parser, ")");
    close_field(parser, container);
}

struct declaration parse_type(struct parser *parser, uint32_t field) {
    struct declaration declared = {.name = ""};
    size_t type = open_field(parser, field);
    if (next_is_container(parser)) {
        parse_container(parser);
    } else {
        size_t tensor = open_field(parser, TYPE_TENSOR);
        declared = parse_elements_and_shape(parser);
        close_field(parser, tensor);
    }
    close_field(parser, type);
    return declared;
}

bool next_is_bare_name(const struct parser *parser) {
    struct token after = token_after_next(parser);
    return token_is(after, ",") || token_is(after, ")") || token_is(after, ">");
}

struct declaration parse_declaration(struct parser *parser, uint32_t field) {
    size_t info = open_field(parser, field);
    parse_annotations(parser, VALUE_DOC, VALUE_METADATA);
    struct declaration declared =
        next_is_bare_name(parser) ? (struct declaration){0} : parse_type(parser, VALUE_TYPE);
    declared.name = parse_name(parser);
    encode_string(&parser->output, VALUE_NAME, declared.name);
    close_field(parser, info);
    return declared;
}

void parse_string_pairs(struct parser *parser, uint32_t field) {
    for (bool more = list_open(parser, "[", "]"); more; more = list_continue(parser, "]")) {
        const char *key = parse_string(parser);
        expect(parser, ":");
        encode_entry(&parser->output, field, key, parse_string(parser));
    }
}

// As in TensorProto's int32_data, a narrow float is given by its bits, and elements of two or four
// bits by the bytes that pack them.
static union scalar parse_element(struct parser *parser, enum dtype dtype) {
    bool is_native = dtype_is_native(dtype);
    if (dtype_is(dtype, CLASS_FLOAT) && is_native)
        return (union scalar){.real = parse_real(parser, dtype)};
    if (dtype_is(dtype, CLASS_FLOAT) && next_number_kind(parser) == TOKEN_REAL)
        refuse_token(parser, format(parser->context, "an integer that holds the bits of a %s",
                                    dtype_name(dtype)));
    int64_t least = is_native ? scalar_lowest(dtype).integer : INT8_MIN;
    uint64_t greatest =
        is_native ? (uint64_t)scalar_highest(dtype).integer : (1U << 8 * dtype_size(dtype)) - 1;
    return (union scalar){.integer = parse_integer(parser, least, greatest)};
}

static void parse_strings(struct parser *parser) {
    for (bool more = list_open(parser, "{", "}"); more; more = list_continue(parser, "}"))
        encode_string(&parser->output, TENSOR_STRING_DATA, parse_string(parser));
}

// Returns how many there were. A complex number is written as its two parts.
static uint64_t parse_elements(struct parser *parser, enum dtype dtype) {
    uint64_t count = 0;
    if (!dtype_is(dtype, CLASS_ANY))
        dtype = dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT : DTYPE_DOUBLE;
    size_t data = open_field(parser, TENSOR_RAW_DATA);
    for (bool more = list_open(parser, "{", "}"); more; more = list_continue(parser, "}")) {
        char element[sizeof(union scalar)];
        scalar_store(dtype, element, 0, parse_element(parser, dtype));
        text_add_bytes(&parser->output, element, dtype_size(dtype));
        count++;
    }
    close_field(parser, data);
    return count;
}

// Writes the dimensions, and returns the number of entries that the list of elements must have.
static uint64_t write_dimensions(struct parser *parser, const struct declaration *declared) {
    uint64_t bits = dtype_listed_bits(declared->dtype);
    uint64_t total = bits < 8 ? bits : 8;
    bool is_fixed = declared->has_shape;
    for_each (axis, declared->axes) {
        is_fixed &= axis.size >= 0 && !__builtin_mul_overflow(total, axis.size, &total);
        encode_integer(&parser->output, TENSOR_DIMS, axis.size);
    }
    if (!is_fixed)
        refuse_at(parser, parser->token, "a constant needs a tensor type with fixed, modest sizes");
    return total / 8 + (total % 8 > 0);
}

void parse_tensor(struct parser *parser, uint32_t field, const struct declaration *declared) {
    size_t tensor = open_field(parser, field);
    encode_string(&parser->output, TENSOR_NAME, declared->name);
    encode_integer(&parser->output, TENSOR_DATA_TYPE, declared->dtype);
    uint64_t needed = write_dimensions(parser, declared), count = 0;
    struct token start = parser->token;
    if (next_is(parser, "[")) {
        encode_integer(&parser->output, TENSOR_DATA_LOCATION, 1);
        parse_string_pairs(parser, TENSOR_EXTERNAL_DATA);
        count = needed;
    } else if (next_is(parser, "{") && declared->dtype == DTYPE_STRING) {
        parse_strings(parser);
    } else if (next_is(parser, "{")) {
        count = parse_elements(parser, declared->dtype);
    } else if (needed > 0 || next_is(parser, ".")) {
        refuse_at(parser, start,
                  "the tensor's elements are missing\n"
                  "  onnx.printer leaves out those of some types: use the binary model");
    }
    if (count != needed && dtype_is(declared->dtype, CLASS_ANY))
        refuse_at(parser, start,
                  format(parser->context, "the tensor needs %" PRIu64 " numbers, but has %" PRIu64,
                         needed, count));
    close_field(parser, tensor);
}
