// Walks a model's protobuf to every TensorProto, stepping over all else by its length, or scans
// its text.
#include "client/lib/external_data.h"

#include "client/base/error.h"
#include "proto/onnx_lexer.h"
#include "proto/onnx_wire.h"

#include <stdlib.h>

// A subgraph nests three messages, so this is past any depth that protobuf's own parsers accept.
enum { MAX_DEPTH = 512 };

enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, TENSOR_EXTERNAL_DATA = 13, TENSOR_DATA_LOCATION = 14 };

enum message { MODEL, FUNCTION, GRAPH, NODE, ATTRIBUTE, SPARSE_TENSOR, TENSOR };

// The fields of onnx.proto through which a tensor can be reached.
static const struct {
    enum message parent;
    uint32_t number;
    enum message child;
} routes[] = {
    {MODEL, 7, GRAPH},              // graph
    {MODEL, 25, FUNCTION},          // functions
    {FUNCTION, 7, NODE},            // node
    {FUNCTION, 11, ATTRIBUTE},      // attribute_proto
    {GRAPH, 1, NODE},               // node
    {GRAPH, 5, TENSOR},             // initializer
    {GRAPH, 15, SPARSE_TENSOR},     // sparse_initializer
    {NODE, 5, ATTRIBUTE},           // attribute
    {ATTRIBUTE, 5, TENSOR},         // t
    {ATTRIBUTE, 6, GRAPH},          // g
    {ATTRIBUTE, 10, TENSOR},        // tensors
    {ATTRIBUTE, 11, GRAPH},         // graphs
    {ATTRIBUTE, 22, SPARSE_TENSOR}, // sparse_tensor
    {ATTRIBUTE, 23, SPARSE_TENSOR}, // sparse_tensors
    {SPARSE_TENSOR, 1, TENSOR},     // values
    {SPARSE_TENSOR, 2, TENSOR},     // indices
};

struct search {
    struct locations found;
    size_t capacity;
    bool exhausted;
};

static bool add_location(struct search *search, struct wire_bytes location) {
    if (search->found.count == search->capacity) {
        search->capacity = search->capacity ? 2 * search->capacity : 16;
        struct wire_bytes *items =
            reallocarray(search->found.items, search->capacity, sizeof *items);
        if (!items) {
            search->exhausted = true;
            return false;
        }
        search->found.items = items;
    }
    search->found.items[search->found.count++] = location;
    return true;
}

static bool read_entry(const struct wire_field *entry, struct wire_bytes *location) {
    struct wire_bytes key = {0}, value = {0};
    struct wire_reader reader = wire_open(entry->bytes, entry->size);
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        if (field.type == WIRE_BYTES && field.number == ENTRY_KEY)
            key = (struct wire_bytes){field.bytes, field.size};
        if (field.type == WIRE_BYTES && field.number == ENTRY_VALUE)
            value = (struct wire_bytes){field.bytes, field.size};
    }
    if (wire_equals(key, "location"))
        *location = value;
    return !reader.malformed;
}

// Tools that load external data back in leave its entries behind, so the flag decides.
static bool visit_tensor(struct search *search, struct wire_reader reader) {
    struct wire_bytes location = {0};
    bool external = false;
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        if (field.number == TENSOR_DATA_LOCATION)
            external = field.value == 1;
        if (field.number == TENSOR_EXTERNAL_DATA && field.type == WIRE_BYTES &&
            !read_entry(&field, &location))
            return false;
    }
    return !reader.malformed && (!external || location.size == 0 || add_location(search, location));
}

static bool visit(struct search *search, enum message message, struct wire_reader reader,
                  int depth) {
    if (message == TENSOR)
        return visit_tensor(search, reader);
    if (depth == MAX_DEPTH)
        return false;
    for (struct wire_field field; wire_next_field(&reader, &field);)
        for (size_t i = 0; field.type == WIRE_BYTES && i < sizeof routes / sizeof *routes; i++)
            if (routes[i].parent == message && routes[i].number == field.number &&
                !visit(search, routes[i].child, wire_open(field.bytes, field.size), depth + 1))
                return false;
    return !reader.malformed;
}

// External data is a list of string pairs, as in ["location": "weights.bin"]. So is metadata, but
// that list follows a colon.
static bool scan_text(struct search *search, struct lexer lexer) {
    struct token key = {0}, previous = {0};
    bool is_metadata = false;
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token_is(token, "["))
            is_metadata = token_is(previous, ":");
        if (!is_metadata && token_is(key, "\"location\"") && token_is(previous, ":") &&
            token.kind == TOKEN_STRING && token.size > 2 &&
            !add_location(search,
                          (struct wire_bytes){(const uint8_t *)token.text + 1, token.size - 2}))
            return false;
        key = previous;
        previous = token;
    }
    return true;
}

static int compare_locations(const void *first, const void *second) {
    const struct wire_bytes *a = first, *b = second;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static void sort_uniquely(struct locations *locations) {
    if (locations->count == 0)
        return;
    qsort(locations->items, locations->count, sizeof *locations->items, compare_locations);
    size_t kept = 1;
    for (size_t i = 1; i < locations->count; i++)
        if (compare_locations(&locations->items[kept - 1], &locations->items[i]) != 0)
            locations->items[kept++] = locations->items[i];
    locations->count = kept;
}

bool external_data_find(const uint8_t *model, size_t size, struct locations *locations,
                        struct kiln_error *error) {
    struct search search = {0};
    bool parses = lexer_recognizes(model, size) ? scan_text(&search, lexer_open(model, size))
                                                : visit(&search, MODEL, wire_open(model, size), 0);
    if (!parses) {
        free(search.found.items);
        search.found = (struct locations){0};
    }
    sort_uniquely(&search.found);
    *locations = search.found;
    return !search.exhausted || fail_memory(error);
}

const char *external_data_check_location(struct wire_bytes location) {
    if (memchr(location.data, '\0', location.size))
        return "has a null character";
    for (size_t start = 0, end = 0; start < location.size; start = ++end) {
        while (end < location.size && location.data[end] != '/')
            end++;
        if (end == 0)
            return "is an absolute path";
        if (wire_equals((struct wire_bytes){location.data + start, end - start}, ".."))
            return "has a '..' component";
    }
    return NULL;
}
