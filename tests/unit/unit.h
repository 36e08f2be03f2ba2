// What the shared main needs from each unit-test executable.
#ifndef KILN_TESTS_UNIT_H
#define KILN_TESTS_UNIT_H

#include <check.h>

// Returns the executable's tests. The caller owns the suite.
Suite *unit_suite(void);

#endif
