// Checks the TensorProto encodings that ONNX's own writer doesn't produce.
#include "client/loader/tensor_proto.h"
#include "tests/unit/client_suites.h"

#include <stdlib.h>
#include <string.h>

#define BYTES(text) text, sizeof(text) - 1

static struct kiln_array *read_tensor(const char *bytes, size_t size, struct kiln_error *error) {
    uint8_t *copy = exact_copy(bytes, size);
    struct kiln_array *array = tensor_proto_read(copy, size, "t.pb", error);
    free(copy);
    return array;
}

static const struct {
    const char *message;
    size_t size;
    const char *elements;
    size_t elements_size;
} accepted[] = {
    // float[2] {1, -2}, unpacked, before its type and its packed shape
    {BYTES("\x25\0\0\x80\x3f\x25\0\0\0\xc0\x10\x01\x0a\x01\x02"), BYTES("\0\0\x80\x3f\0\0\0\xc0")},
    // int16[3] {1, 2, -1}, packed and then unpacked
    {BYTES("\x08\x03\x10\x05\x2a\x02\x01\x02\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
     BYTES("\x01\0\x02\0\xff\xff")},
    // int4[3] {-8, 7, -1}
    {BYTES("\x08\x03\x10\x16\x4a\x02\x78\x0f"), BYTES("\xf8\x07\xff")},
    // uint2[5] {0, 1, 2, 3, 3}
    {BYTES("\x08\x05\x10\x19\x4a\x02\xe4\x03"), BYTES("\0\x01\x02\x03\x03")},
    // bool[2] {false, true}, with a true that isn't 1
    {BYTES("\x08\x02\x10\x09\x4a\x02\0\xff"), BYTES("\0\x01")},
};

START_TEST(encodings_give_elements_as_they_lie_in_memory) {
    struct kiln_array *array = read_tensor(accepted[_i].message, accepted[_i].size, NULL);
    ck_assert_ptr_nonnull(array);
    ck_assert_mem_eq(array->data, accepted[_i].elements, accepted[_i].elements_size);
    kiln_array_free(array);
}
END_TEST

START_TEST(every_truncation_is_refused) {
    for (size_t size = 0; size < accepted[_i].size; size++)
        ck_assert_ptr_null(read_tensor(accepted[_i].message, size, NULL));
}
END_TEST

static const struct {
    const char *message;
    size_t size;
    const char *fault;
} refused[] = {
    {BYTES("\x08\x80\x80\x80\x80\x80\x80\x01\x10\x01"), "doesn't match its shape"},
    {BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x40\x10\x01"), "too large"},
    {BYTES("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x10\x01"), "negative"},
    {BYTES("\x10\x07\x38\x01\x38\x02"), "doesn't match its shape"},
    {BYTES("\x10\x01\x20\x01"), "doesn't match its shape"}, // a varint among floats
    {BYTES("\x10\x08"), "strings"},
    {BYTES("\x10\x63"), "unknown"},
    {BYTES("\x10\x01\x70\x01"), "external"},
};

START_TEST(faults_are_named) {
    struct kiln_error error;
    ck_assert_ptr_null(read_tensor(refused[_i].message, refused[_i].size, &error));
    ck_assert_int_eq(error.status, KILN_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, refused[_i].fault));
}
END_TEST

TCase *tensor_proto_tests(void) {
    enum { ACCEPTED = sizeof accepted / sizeof *accepted };
    TCase *tests = tcase_create("tensor_proto");
    tcase_add_loop_test(tests, encodings_give_elements_as_they_lie_in_memory, 0, ACCEPTED);
    tcase_add_loop_test(tests, every_truncation_is_refused, 0, ACCEPTED);
    tcase_add_loop_test(tests, faults_are_named, 0, sizeof refused / sizeof *refused);
    return tests;
}
