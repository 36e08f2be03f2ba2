// Checks the search for external data on damaged and deeply nested models, and its rule for paths.
#include "client/lib/external_data.h"
#include "proto/onnx_wire.h"
#include "tests/unit/client_suites.h"

#include <stdlib.h>

// A message that is built from the inside out, at the end of its buffer.
struct message {
    uint8_t buffer[1 << 16];
    size_t size;
};

static const uint8_t *start_of(const struct message *message) {
    return message->buffer + sizeof message->buffer - message->size;
}

static void prepend(struct message *message, const void *bytes, size_t size) {
    message->size += size;
    memcpy(message->buffer + sizeof message->buffer - message->size, bytes, size);
}

static void wrap(struct message *message, uint64_t number) {
    uint8_t bytes[WIRE_MAX_VARINT_SIZE];
    prepend(message, bytes, wire_put_varint(bytes, message->size));
    prepend(message, bytes, wire_put_varint(bytes, number << 3 | WIRE_BYTES));
}

static void build_model(struct message *message, int subgraphs) {
    static const char tensor[] = "\x70\x01\x6a\x0d\x0a\x08location\x12\x01w";
    message->size = 0;
    prepend(message, tensor, sizeof tensor - 1);
    wrap(message, 5); // a graph's initializer
    for (int i = 0; i < subgraphs; i++) {
        wrap(message, 6); // an attribute's graph
        wrap(message, 5); // a node's attribute
        wrap(message, 1); // a graph's node
    }
    wrap(message, 7); // a model's graph
}

static size_t count_locations(const uint8_t *model, size_t size) {
    uint8_t *copy = exact_copy(model, size);
    struct locations locations;
    bool searched = external_data_find(copy, size, &locations, NULL);
    free(locations.items);
    free(copy);
    ck_assert(searched);
    return locations.count;
}

START_TEST(nesting_is_followed_to_a_limit) {
    static struct message model;
    build_model(&model, 100);
    ck_assert_uint_eq(count_locations(start_of(&model), model.size), 1);
    build_model(&model, 4000);
    ck_assert_uint_eq(count_locations(start_of(&model), model.size), 0);
}
END_TEST

START_TEST(a_truncated_model_has_no_locations) {
    static struct message model;
    build_model(&model, 2);
    for (size_t size = 0; size < model.size; size++)
        ck_assert_uint_eq(count_locations(start_of(&model), size), 0);
}
END_TEST

START_TEST(only_locations_within_the_folder_pass) {
    static const char *const inside[] = {"w", "./w", "a/b", "a//b", "..w", "w..", "a/.../b"};
    static const char *const outside[] = {"/w", "//w", "..", "../w", "a/..", "a/../b", "./../w"};
    for (size_t i = 0; i < sizeof inside / sizeof *inside; i++)
        ck_assert_pstr_eq(external_data_check_location(wire_string(inside[i])), NULL);
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++)
        ck_assert_ptr_nonnull(external_data_check_location(wire_string(outside[i])));
    ck_assert_ptr_nonnull(
        external_data_check_location((struct wire_bytes){(const uint8_t *)"..\0w", 4}));
}
END_TEST

TCase *external_data_tests(void) {
    TCase *tests = tcase_create("external_data");
    tcase_add_test(tests, nesting_is_followed_to_a_limit);
    tcase_add_test(tests, a_truncated_model_has_no_locations);
    tcase_add_test(tests, only_locations_within_the_folder_pass);
    return tests;
}
