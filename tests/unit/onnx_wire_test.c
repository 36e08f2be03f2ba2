// Checks the protobuf walker on each wire type, and on encodings that lie about their length.
#include "proto/onnx_wire.h"
#include "tests/unit/client_suites.h"

#include <stdlib.h>
#include <string.h>

START_TEST(each_wire_type_is_read) {
    const uint8_t message[] = {0x08, 0x96, 0x01, 0x12, 2, 'h', 'i', 0x1d, 1, 2, 3, 4};
    struct wire_reader reader = wire_open(message, sizeof message);
    struct wire_field field;
    ck_assert(wire_next_field(&reader, &field) && field.number == 1 && field.value == 150);
    ck_assert(wire_next_field(&reader, &field) && field.bytes == message + 5 && field.size == 2);
    ck_assert(wire_next_field(&reader, &field) && field.number == 3 && field.value == 0x04030201);
    ck_assert(!wire_next_field(&reader, &field) && !reader.malformed);
}
END_TEST

static const char *const malformed[] = {
    "\x08",                                             // no value
    "\x08\x80",                                         // an unfinished varint
    "\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", // one of eleven bytes
    "\x12\x02h",                                        // a span past the end
    "\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",     // one that would wrap
    "\x09\x01\x02\x03\x04",                             // half of 64 bits
    "\x0b\x0c",                                         // a group
    "\x02\x01h",                                        // field number 0
};

START_TEST(malformed_fields_stop_the_reader) {
    size_t size = strlen(malformed[_i]);
    uint8_t *copy = exact_copy(malformed[_i], size);
    struct wire_reader reader = wire_open(copy, size);
    struct wire_field field;
    bool read = wire_next_field(&reader, &field);
    free(copy);
    ck_assert(!read && reader.malformed);
}
END_TEST

START_TEST(varints_are_written_low_bits_first) {
    uint8_t bytes[WIRE_MAX_VARINT_SIZE];
    ck_assert_uint_eq(wire_put_varint(bytes, 150), 2);
    ck_assert_mem_eq(bytes, "\x96\x01", 2);
    ck_assert_uint_eq(wire_put_varint(bytes, UINT64_MAX), WIRE_MAX_VARINT_SIZE);
}
END_TEST

TCase *onnx_wire_tests(void) {
    TCase *tests = tcase_create("onnx_wire");
    tcase_add_test(tests, each_wire_type_is_read);
    tcase_add_loop_test(tests, malformed_fields_stop_the_reader, 0,
                        sizeof malformed / sizeof *malformed);
    tcase_add_test(tests, varints_are_written_low_bits_first);
    return tests;
}
