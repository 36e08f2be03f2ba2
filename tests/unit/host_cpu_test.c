// Checks what `native` means on CPUs other than this one, and CPUID against the C compiler's view.
#include "client/base/host_cpu.h"
#include "proto/cpu_features.h"
#include "tests/unit/client_suites.h"

#include <string.h>

static const struct {
    const char *lacking[2], *target;
} processors[] = {
    {{NULL}, "x86-64-v4+vnni"},
    {{"avx512vnni"}, "x86-64-v4"},
    {{"avx512bw"}, "x86-64-v3+vnni"},
    {{"avx512vl", "avxvnni"}, "x86-64-v3"},
    {{"fma"}, "x86-64"},
    {{"popcnt"}, "x86-64"},
};

START_TEST(the_target_is_the_best_level_that_is_complete) {
    cpu_feature_set set = ((cpu_feature_set)1 << cpu_feature_count) - 1;
    for (size_t i = 0; i < 2 && processors[_i].lacking[i]; i++) {
        const char *name = processors[_i].lacking[i];
        set &= ~((cpu_feature_set)1 << (cpu_feature_find(name, strlen(name)) - cpu_features));
    }
    ck_assert_str_eq(cpu_feature_set_target(set), processors[_i].target);
}
END_TEST

START_TEST(features_agree_with_the_compiler) {
    cpu_feature_set host = host_cpu_features();
    ck_assert(!cpu_feature_set_has(host, "unknown", 7));
#ifdef __x86_64__
#define ASSERT_AGREES(name) \
    ck_assert_int_eq(cpu_feature_set_has(host, name, strlen(name)), !!__builtin_cpu_supports(name))
    ASSERT_AGREES("sse4.2");
    ASSERT_AGREES("fma");
    ASSERT_AGREES("avx2");
    ASSERT_AGREES("avx512f");
    ASSERT_AGREES("avx512vnni");
#endif
}
END_TEST

TCase *host_cpu_tests(void) {
    TCase *tests = tcase_create("host_cpu");
    tcase_add_loop_test(tests, the_target_is_the_best_level_that_is_complete, 0,
                        sizeof processors / sizeof *processors);
    tcase_add_test(tests, features_agree_with_the_compiler);
    return tests;
}
