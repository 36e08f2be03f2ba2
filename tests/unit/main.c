// Runs one area's unit tests, each in a process of its own.
#include "tests/unit/unit.h"

#include <stdlib.h>

int main(void) {
    // Check's default of four seconds is too little under a sanitizer on a busy machine.
    setenv("CK_DEFAULT_TIMEOUT", "120", 0);
    SRunner *runner = srunner_create(unit_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
