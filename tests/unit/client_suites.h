// The client's groups of unit tests, one to a file.
#ifndef KILN_TESTS_UNIT_CLIENT_SUITES_H
#define KILN_TESTS_UNIT_CLIENT_SUITES_H

#include "tests/unit/unit.h"

#include <stdint.h>

TCase *connection_tests(void);
TCase *elf_scan_tests(void);
TCase *external_data_tests(void);
TCase *host_cpu_tests(void);
TCase *npy_tests(void);
TCase *onnx_wire_tests(void);
TCase *pool_tests(void);
TCase *tensor_proto_tests(void);

// A heap copy with no slack, so that AddressSanitizer sees a read past its end. The caller frees
// it.
uint8_t *exact_copy(const void *bytes, size_t size);

#endif
