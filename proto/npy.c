// Reads and writes the header of a .npy file, which is a Python dictionary literal.
#include "proto/npy.h"

#include <stdio.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
static const char malformed[] = "its .npy header is malformed";

enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, HEADER_ALIGNMENT = 64 };

struct npy_type {
    const char *code; // NumPy's kind and size, without the byte order
    int32_t type;
    size_t size;
};

static const struct npy_type types[] = {
    {"f4", 1, 4},  {"u1", 2, 1},  {"i1", 3, 1},  {"u2", 4, 2},    {"i2", 5, 2},
    {"i4", 6, 4},  {"i8", 7, 8},  {"b1", 9, 1},  {"f2", 10, 2},   {"f8", 11, 8},
    {"u4", 12, 4}, {"u8", 13, 8}, {"c8", 14, 8}, {"c16", 15, 16},
};

static const struct npy_type *find_type(int32_t type) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i].type == type)
            return &types[i];
    return NULL;
}

struct text {
    const char *at, *end;
};

static bool text_is(struct text text, const char *word) {
    size_t length = strlen(word);
    return (size_t)(text.end - text.at) == length && memcmp(text.at, word, length) == 0;
}

static void skip_spaces(struct text *text) {
    while (text->at < text->end && (*text->at == ' ' || *text->at == '\n' || *text->at == '\t'))
        text->at++;
}

static bool take(struct text *text, const char *word) {
    size_t length = strlen(word);
    skip_spaces(text);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, word, length) != 0)
        return false;
    text->at += length;
    return true;
}

static bool take_string(struct text *text, struct text *string) {
    if (!take(text, "'") && !take(text, "\""))
        return false;
    string->at = text->at;
    string->end = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!string->end)
        return false;
    text->at = string->end + 1;
    return true;
}

static bool take_size(struct text *text, size_t *size) {
    skip_spaces(text);
    const char *start = text->at;
    for (*size = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, *text->at - '0', size))
            return false;
    if (text->at == start)
        return false;
    take(text, "L"); // Python 2 wrote long integers so
    return *size <= INT64_MAX;
}

static const char *parse_type(struct text *text, struct npy_header *header) {
    struct text code;
    if (!take_string(text, &code))
        return take(text, "[") ? "it holds records, not numbers" : malformed;
    header->big_endian = take(&code, ">");
    if (!header->big_endian && !take(&code, "<") && !take(&code, "|"))
        take(&code, "=");
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (text_is(code, types[i].code)) {
            header->type = types[i].type;
            header->element_size = types[i].size;
            return NULL;
        }
    }
    return "its element type is not one of NumPy's standard numbers (bfloat16, float8 and "
           "sub-byte types need a .pb file)";
}

static const char *parse_order(struct text *text, struct npy_header *header) {
    header->fortran_order = take(text, "True");
    return header->fortran_order || take(text, "False") ? NULL : malformed;
}

static const char *parse_shape(struct text *text, struct npy_header *header) {
    if (!take(text, "("))
        return malformed;
    while (!take(text, ")")) {
        if (header->rank == NPY_MAX_RANK || !take_size(text, &header->shape[header->rank++]))
            return malformed;
        if (!take(text, ","))
            return take(text, ")") ? NULL : malformed;
    }
    return NULL;
}

static const struct {
    const char *key;
    const char *(*parse)(struct text *text, struct npy_header *header);
} entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

enum { ENTRY_COUNT = sizeof entries / sizeof *entries };

static const char *parse_entry(struct text *text, bool seen[ENTRY_COUNT],
                               struct npy_header *header) {
    struct text key;
    if (!take_string(text, &key) || !take(text, ":"))
        return malformed;
    for (size_t i = 0; i < ENTRY_COUNT; i++) {
        if (text_is(key, entries[i].key) && !seen[i]) {
            seen[i] = true;
            return entries[i].parse(text, header);
        }
    }
    return malformed;
}

static const char *parse_dictionary(struct text text, struct npy_header *header) {
    bool seen[ENTRY_COUNT] = {false};
    for (size_t i = 0; i < ENTRY_COUNT; i++) {
        const char *fault =
            take(&text, i ? "," : "{") ? parse_entry(&text, seen, header) : malformed;
        if (fault)
            return fault;
    }
    take(&text, ",");
    return take(&text, "}") ? NULL : malformed;
}

static const char *measure_data(struct npy_header *header, size_t available) {
    bool overflow = false, empty = false;
    header->data_size = header->element_size;
    for (size_t axis = 0; axis < header->rank; axis++) {
        overflow |=
            __builtin_mul_overflow(header->data_size, header->shape[axis], &header->data_size);
        empty |= header->shape[axis] == 0;
    }
    if ((overflow && !empty) || header->data_size > available)
        return "its data is cut short";
    return header->data_size < available ? "it has more data than its shape holds" : NULL;
}

bool npy_has_magic(const uint8_t *file, size_t size) {
    return size >= MAGIC_SIZE && memcmp(file, magic, MAGIC_SIZE) == 0;
}

const char *npy_parse(const uint8_t *file, size_t size, struct npy_header *header) {
    *header = (struct npy_header){0};
    if (!npy_has_magic(file, size))
        return "it is not a .npy file";
    if (size < LENGTH_OFFSET + 4)
        return "its header is cut short";
    uint8_t version = file[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return "its .npy version is not 1, 2 or 3";
    size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4), length = 0;
    for (size_t i = start; i > LENGTH_OFFSET; i--)
        length = length << 8 | file[i - 1];
    if (length > size - start)
        return "its header is cut short";
    header->data_offset = start + length;
    const char *text = (const char *)file + start;
    const char *fault = parse_dictionary((struct text){text, text + length}, header);
    return fault ? fault : measure_data(header, size - header->data_offset);
}

// In Fortran order the first axis varies fastest.
static void copy_transposed(const struct npy_header *header, const uint8_t *data,
                            uint8_t *elements) {
    for (size_t i = 0; i < header->data_size / header->element_size; i++) {
        size_t rest = i, position = 0;
        for (size_t axis = 0; axis < header->rank; axis++) {
            position = position * header->shape[axis] + rest % header->shape[axis];
            rest /= header->shape[axis];
        }
        memcpy(elements + position * header->element_size, data + i * header->element_size,
               header->element_size);
    }
}

static void reverse_each(uint8_t *bytes, size_t size, size_t width) {
    for (uint8_t *word = bytes; word < bytes + size; word += width) {
        for (size_t i = 0; i < width / 2; i++) {
            uint8_t low = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = low;
        }
    }
}

void npy_copy_elements(const struct npy_header *header, const uint8_t *file, uint8_t *elements) {
    const struct npy_type *type = find_type(header->type);
    if (!type || header->data_size == 0)
        return;
    if (header->fortran_order)
        copy_transposed(header, file + header->data_offset, elements);
    else
        memcpy(elements, file + header->data_offset, header->data_size);
    if (header->big_endian)
        reverse_each(elements, header->data_size, type->size / (type->code[0] == 'c' ? 2 : 1));
    if (type->code[0] == 'b')
        for (size_t i = 0; i < header->data_size; i++)
            elements[i] = elements[i] != 0;
}

size_t npy_format_header(int32_t type, size_t rank, const size_t *shape,
                         char text[NPY_MAX_FORMATTED_SIZE]) {
    const struct npy_type *found = find_type(type);
    if (!found || rank > NPY_MAX_RANK)
        return 0;
    const size_t start = LENGTH_OFFSET + 2, room = NPY_MAX_FORMATTED_SIZE;
    size_t size = start;
    size += (size_t)snprintf(text + size, room - size,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                             found->size == 1 ? '|' : '<', found->code);
    for (size_t axis = 0; axis < rank; axis++)
        size += (size_t)snprintf(text + size, room - size, axis ? ", %zu" : "%zu", shape[axis]);
    size += (size_t)snprintf(text + size, room - size, "%s), }", rank == 1 ? "," : "");
    while ((size + 1) % HEADER_ALIGNMENT != 0)
        text[size++] = ' ';
    text[size++] = '\n';
    uint8_t version_and_length[] = {1, 0, (uint8_t)(size - start), (uint8_t)((size - start) >> 8)};
    memcpy(text, magic, MAGIC_SIZE);
    memcpy(text + MAGIC_SIZE, version_and_length, sizeof version_and_length);
    return size;
}
