// Checks the .npy parser on headers that other writers, or damage, can produce.
#include "proto/npy.h"
#include "tests/unit/client_suites.h"

#include <stdlib.h>
#include <string.h>

#define WITH_SHAPE(shape) "{'descr': '<f4', 'fortran_order': False, 'shape': " shape ", }"

struct file {
    uint8_t bytes[512];
    size_t size;
};

// Its data is the bytes 0, 1, 2 and so on.
static struct file make_file(const char *dictionary, size_t data_size) {
    struct file file = {"\x93NUMPY\1", 10};
    file.bytes[8] = (uint8_t)strlen(dictionary);
    while (*dictionary)
        file.bytes[file.size++] = (uint8_t)*dictionary++;
    for (size_t i = 0; i < data_size; i++)
        file.bytes[file.size++] = (uint8_t)i;
    return file;
}

static const struct {
    const char *dictionary;
    size_t data_size;
    int32_t type;
    size_t rank;
} accepted[] = {
    {WITH_SHAPE("()"), 4, 1, 0},
    {WITH_SHAPE("(3,)"), 12, 1, 1},
    {WITH_SHAPE("(2L, 3L)"), 24, 1, 2},
    {WITH_SHAPE("(4611686018427387904, 8, 0)"), 0, 1, 3},
    {"{\"shape\":(2,),\"fortran_order\":True,\"descr\":\"=i8\"}", 16, 7, 1},
};

START_TEST(spellings_are_accepted) {
    struct file file = make_file(accepted[_i].dictionary, accepted[_i].data_size);
    struct npy_header header;
    ck_assert_pstr_eq(npy_parse(file.bytes, file.size, &header), NULL);
    ck_assert_int_eq(header.type, accepted[_i].type);
    ck_assert_uint_eq(header.rank, accepted[_i].rank);
    ck_assert_uint_eq(header.data_offset, file.size - accepted[_i].data_size);
}
END_TEST

static const struct {
    const char *dictionary, *fault;
} refused[] = {
    {WITH_SHAPE("(2,)"), "cut short"},
    {WITH_SHAPE("(0,)"), "more data"},
    {WITH_SHAPE("(4611686018427387905,)"), "cut short"}, // wraps to four bytes
    {WITH_SHAPE("(18446744073709551617,)"), "malformed"},
    {WITH_SHAPE("(-1,)"), "malformed"},
    {WITH_SHAPE("(1 1)"), "malformed"},
    {"{'descr': '<f4', 'shape': (1,)}", "malformed"},
    {"{'descr': '<f4', 'shape': (1,), 'shape': (1,)}", "malformed"},
    {"{'descr': '<f4", "malformed"},
    {"{'descr': '|O', 'fortran_order': False, 'shape': ()}", "element type"},
};

START_TEST(faults_are_named) {
    struct file file = make_file(refused[_i].dictionary, 4);
    struct npy_header header;
    const char *fault = npy_parse(file.bytes, file.size, &header);
    ck_assert(fault && strstr(fault, refused[_i].fault));
}
END_TEST

START_TEST(every_truncation_is_refused) {
    struct file file = make_file(WITH_SHAPE("(2, 3)"), 24);
    for (size_t size = 0; size < file.size; size++) {
        uint8_t *copy = exact_copy(file.bytes, size);
        struct npy_header header;
        const char *fault = npy_parse(copy, size, &header);
        free(copy);
        ck_assert_ptr_nonnull(fault);
    }
}
END_TEST

// As numpy.arange(12).reshape((2, 3, 2), order="F").ravel() gives.
START_TEST(fortran_order_is_transposed) {
    struct file file = make_file("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2)}", 12);
    const uint8_t expected[] = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
    uint8_t elements[sizeof expected];
    struct npy_header header;
    ck_assert_pstr_eq(npy_parse(file.bytes, file.size, &header), NULL);
    npy_copy_elements(&header, file.bytes, elements);
    ck_assert_mem_eq(elements, expected, sizeof expected);
}
END_TEST

START_TEST(the_longest_header_fits) {
    size_t shape[NPY_MAX_RANK + 1];
    memset(shape, 0xff, sizeof shape);
    char text[NPY_MAX_FORMATTED_SIZE];
    size_t size = npy_format_header(15, NPY_MAX_RANK, shape, text);
    ck_assert(size > 0 && size <= sizeof text && size % 64 == 0);
    ck_assert_uint_eq(npy_format_header(15, NPY_MAX_RANK + 1, shape, text), 0);
}
END_TEST

TCase *npy_tests(void) {
    TCase *tests = tcase_create("npy");
    tcase_add_loop_test(tests, spellings_are_accepted, 0, sizeof accepted / sizeof *accepted);
    tcase_add_loop_test(tests, faults_are_named, 0, sizeof refused / sizeof *refused);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, fortran_order_is_transposed);
    tcase_add_test(tests, the_longest_header_fits);
    return tests;
}
