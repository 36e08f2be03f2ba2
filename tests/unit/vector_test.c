// Holds the functions that artifacts compute for themselves to their stated errors, against libm.
#include "server/compiler/runtime/scalar.h"
#include "server/compiler/runtime/vector.h"
#include "tests/unit/unit.h"

#include <float.h>

static float vector_exp(float a) {
    return kiln_exp_vector(kiln_splat(a))[0];
}

static float vector_tanh(float a) {
    return kiln_tanh_vector(kiln_splat(a))[1];
}

static float vector_erf(float a) {
    return kiln_erf_vector(kiln_splat(a))[2];
}

static float vector_rint(float a) {
    return kiln_rint_vector(kiln_splat(a))[3];
}

static float vector_floor(float a) {
    return kiln_floor_vector(kiln_splat(a))[0];
}

static float vector_ceil(float a) {
    return kiln_ceil_vector(kiln_splat(a))[1];
}

static float vector_log(float a) {
    return kiln_log_vector(kiln_splat(a))[2];
}

static float vector_log1p(float a) {
    return kiln_log1p_vector(kiln_splat(a))[3];
}

static float vector_sin(float a) {
    return kiln_sin_vector(kiln_splat(a))[0];
}

static float vector_cos(float a) {
    return kiln_cos_vector(kiln_splat(a))[1];
}

static const struct function {
    const char *name;
    float (*actual)(float);
    double (*expected)(double);
    double relative, absolute;
} functions[] = {
    {"scalar exp", kiln_exp_float, exp, 2e-7, FLT_TRUE_MIN},
    {"exp", vector_exp, exp, 2e-7, 1.7e-38},
    {"tanh", vector_tanh, tanh, 3e-7, 0},
    {"erf", vector_erf, erf, 3e-7, FLT_TRUE_MIN},
    {"log", vector_log, log, 3e-7, 0},
    {"log1p", vector_log1p, log1p, 3e-7, 0},
    {"sin", vector_sin, sin, 3e-7, 0},
    {"cos", vector_cos, cos, 3e-7, 0},
    {"rint", vector_rint, rint, 0, 0},
    {"floor", vector_floor, floor, 0, 0},
    {"ceil", vector_ceil, ceil, 0, 0},
};

static int is_close(const struct function *function, float a) {
    double actual = function->actual(a), expected = function->expected(a);
    if (isnan(expected))
        return isnan(actual);
    if (fabs(expected) > FLT_MAX)
        return actual == (float)expected;
    return !signbit(actual) == !signbit(expected) &&
           (actual == (float)expected ||
            fabs(actual - expected) <=
                fmax(function->relative * fabs(expected), function->absolute));
}

// Check logs each assertion that holds, which would be slow for millions.
static void expect_close(const struct function *function, float a) {
    if (!is_close(function, a))
        ck_abort_msg("%s(%a) is %a, not %a", function->name, a, function->actual(a),
                     function->expected(a));
}

START_TEST(errors_are_as_stated) {
    const uint32_t prime_stride = 1021;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += prime_stride)
        expect_close(&functions[_i], kiln_float_of_bits((uint32_t)bits));
}
END_TEST

START_TEST(special_values_are_exact) {
    const float specials[] = {0.0F, -0.0F, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, NAN};
    struct function exact = functions[_i];
    exact.relative = exact.absolute = 0;
    for (size_t i = 0; i < sizeof specials / sizeof *specials; i++)
        expect_close(&exact, specials[i]);
}
END_TEST

// Where a function changes its method, overflows or underflows, or has a tie.
START_TEST(seams_are_smooth) {
    const float seams[] = {0.5F, 0.625F, 1, 1.5F, 4, 87, 87.3F, 88.72284F, 89, 104, 0x1p23F};
    for (size_t i = 0; i < sizeof seams / sizeof *seams; i++) {
        uint32_t middle = kiln_bits_of_float(seams[i]);
        for (uint32_t bits = middle - 100; bits <= middle + 100; bits++) {
            expect_close(&functions[_i], kiln_float_of_bits(bits));
            expect_close(&functions[_i], -kiln_float_of_bits(bits));
        }
    }
}
END_TEST

START_TEST(minimum_and_maximum_pass_nan_on) {
    kiln_vector a = {NAN, 1, -2, 3}, b = {1, NAN, 5, -INFINITY};
    kiln_vector low = kiln_minimum_vector(a, b), high = kiln_maximum_vector(a, b);
    ck_assert(isnan(low[0]) && isnan(low[1]) && low[2] == -2 && low[3] == -INFINITY);
    ck_assert(isnan(high[0]) && isnan(high[1]) && high[2] == 5 && high[3] == 3);
}
END_TEST

Suite *unit_suite(void) {
    const int count = sizeof functions / sizeof *functions;
    TCase *tests = tcase_create("vector");
    tcase_add_loop_test(tests, errors_are_as_stated, 0, count);
    tcase_add_loop_test(tests, special_values_are_exact, 0, count);
    tcase_add_loop_test(tests, seams_are_smooth, 0, count);
    tcase_add_test(tests, minimum_and_maximum_pass_nan_on);
    Suite *suite = suite_create("runtime");
    suite_add_tcase(suite, tests);
    return suite;
}
