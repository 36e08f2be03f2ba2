// Gathers the client's unit tests.
#include "tests/unit/client_suites.h"

#include <stdlib.h>
#include <string.h>

uint8_t *exact_copy(const void *bytes, size_t size) {
    uint8_t *copy = malloc(size ? size : 1);
    if (!copy)
        abort();
    return memcpy(copy, bytes, size);
}

Suite *unit_suite(void) {
    Suite *suite = suite_create("client");
    suite_add_tcase(suite, connection_tests());
    suite_add_tcase(suite, elf_scan_tests());
    suite_add_tcase(suite, external_data_tests());
    suite_add_tcase(suite, host_cpu_tests());
    suite_add_tcase(suite, npy_tests());
    suite_add_tcase(suite, onnx_wire_tests());
    suite_add_tcase(suite, pool_tests());
    suite_add_tcase(suite, tensor_proto_tests());
    return suite;
}
