// The compiler's interface: every way out of a compilation is clean.
#include "server/compiler/base/context.h"
#include "server/compiler/compiler.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

static uint8_t model[4096];
static size_t model_size;

// The linker sends the compiler's allocations here. The one that makes this 0 fails.
static long allocations_left;

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return --allocations_left == 0 ? NULL : __real_calloc(count, size);
}

struct record {
    int errors, checks_left, writes_left;
    struct digester files;
};

static void report(void *user, enum compiler_severity severity, const char *text) {
    ck_assert(strlen(text) > 0);
    ((struct record *)user)->errors += severity == COMPILER_ERROR;
}

static bool cancelled(void *user) {
    return ((struct record *)user)->checks_left-- == 0;
}

static bool keep_file(void *user, const char *name, const void *bytes, size_t size) {
    struct record *record = user;
    digester_add_string(&record->files, name);
    digester_add(&record->files, bytes, size);
    return record->writes_left-- != 0;
}

static enum compiler_status compile(struct record *record, size_t memory_limit) {
    digester_start(&record->files);
    struct compilation *compilation =
        compiler_open(&(struct compiler_host){.user = record,
                                              .memory_limit = memory_limit,
                                              .report = report,
                                              .cancelled = cancelled,
                                              .write = keep_file});
    if (!compilation)
        return COMPILER_EXHAUSTED;
    struct digest hash;
    enum compiler_status status =
        compiler_configure(compilation, &(struct compiler_option){"target", "x86-64-v3"}, 1,
                           &(struct compiler_settings){0});
    if (status == COMPILER_OK)
        status = compiler_load(compilation,
                               &(struct compiler_file){COMPILER_MODEL, "model", model, model_size},
                               1, &hash);
    if (status == COMPILER_OK)
        status = compiler_generate(compilation, &hash, &(struct compiler_product){0});
    compiler_close(compilation);
    return status;
}

static void read_model(void) {
    FILE *file = fopen(EXAMPLE_MODEL, "rb");
    ck_assert_ptr_nonnull(file);
    model_size = fread(model, 1, sizeof model, file);
    ck_assert(feof(file));
    fclose(file);
}

START_TEST(equal_requests_write_equal_files) {
    struct record first = {.checks_left = -1, .writes_left = -1}, second = first;
    ck_assert_int_eq(compile(&first, 0), COMPILER_OK);
    ck_assert_int_eq(compile(&second, 0), COMPILER_OK);
    struct digest a = digester_finish(&first.files), b = digester_finish(&second.files);
    ck_assert(digest_equal(&a, &b));
}
END_TEST

START_TEST(each_check_can_cancel) {
    int checks = 0;
    for (enum compiler_status status = COMPILER_CANCELLED; status != COMPILER_OK; checks++) {
        struct record record = {.checks_left = checks, .writes_left = -1};
        status = compile(&record, 0);
        ck_assert(status == COMPILER_CANCELLED ||
                  (status == COMPILER_OK && record.checks_left >= 0));
        ck_assert_int_eq(record.errors, 0);
    }
    ck_assert_int_gt(checks, 20);
}
END_TEST

static void allocate_for_ever(void *context) {
    for (;;)
        allocate(context, 100, 1);
}

START_TEST(any_loop_that_allocates_can_be_cancelled) {
    struct record record = {.checks_left = 2};
    struct context context = {
        .host = {.user = &record, .memory_limit = 1 << 20, .cancelled = cancelled}};
    ck_assert_int_eq(context_try(&context, allocate_for_ever, &context), COMPILER_CANCELLED);
    context_release(&context);
}
END_TEST

START_TEST(each_write_can_fail) {
    int writes = 0;
    for (enum compiler_status status = COMPILER_FAILED; status != COMPILER_OK; writes++) {
        struct record record = {.checks_left = -1, .writes_left = writes};
        status = compile(&record, 0);
        ck_assert(status == COMPILER_FAILED || (status == COMPILER_OK && record.writes_left >= 0));
    }
    ck_assert_int_gt(writes, 4);
}
END_TEST

START_TEST(any_memory_limit_ends_in_one_error_or_success) {
    enum compiler_status status = COMPILER_EXHAUSTED;
    for (size_t limit = 1; status != COMPILER_OK; limit += limit / 16 + 64) {
        struct record record = {.checks_left = -1, .writes_left = -1};
        status = compile(&record, limit);
        ck_assert(status == COMPILER_EXHAUSTED || (status == COMPILER_OK && limit > 1));
        ck_assert_int_eq(record.errors, status != COMPILER_OK);
    }
}
END_TEST

// Without arenas, as under AddressSanitizer, there are too many to try each of the later ones.
START_TEST(each_allocation_can_fail) {
    enum compiler_status status = COMPILER_EXHAUSTED;
    for (long position = 1; status != COMPILER_OK; position += position < 400 ? 1 : position / 50) {
        struct record record = {.checks_left = -1, .writes_left = -1};
        allocations_left = position;
        status = compile(&record, 0);
        ck_assert_int_eq(status, allocations_left > 0 ? COMPILER_OK : COMPILER_EXHAUSTED);
        ck_assert_int_eq(record.errors, status != COMPILER_OK && position > 1);
        ck_assert(status != COMPILER_OK || position > 20);
    }
}
END_TEST

START_TEST(every_truncation_is_refused) {
    while (model_size-- > 0) {
        struct record record = {.checks_left = -1, .writes_left = -1};
        ck_assert_int_eq(compile(&record, 0), COMPILER_REFUSED);
        ck_assert_int_eq(record.errors, 1);
    }
}
END_TEST

Suite *unit_suite(void) {
    Suite *suite = suite_create("compiler");
    TCase *tests = tcase_create("compiler");
    tcase_set_timeout(tests, 300);
    tcase_add_checked_fixture(tests, read_model, NULL);
    tcase_add_test(tests, equal_requests_write_equal_files);
    tcase_add_test(tests, each_check_can_cancel);
    tcase_add_test(tests, any_loop_that_allocates_can_be_cancelled);
    tcase_add_test(tests, each_write_can_fail);
    tcase_add_test(tests, any_memory_limit_ends_in_one_error_or_success);
    tcase_add_test(tests, each_allocation_can_fail);
    tcase_add_test(tests, every_truncation_is_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
