// The pass manager: when it keeps a result, and what its debug mode catches.
#include "server/compiler/analyses/uses.h"
#include "server/compiler/pipeline.h"
#include "tests/unit/unit.h"

static struct context context;
static struct program program;
static const struct uses *before;

static void ignore_dump(void *user, const char *stage, const char *text, size_t size) {
    (void)user, (void)stage, (void)text, (void)size;
}

// A graph that returns its input.
static void set_up(void) {
    context = (struct context){0};
    program = (struct program){.context = &context, .graph.context = &context};
    program.graph.body = NEW(&context, struct region);
    struct value *input = value_new(&program.graph, DTYPE_FLOAT, (struct tuple){0});
    push(&context, &program.graph.body->parameters, input);
    push(&context, &program.graph.body->results, input);
    before = analysis_uses(&program);
}

static void tear_down(void) {
    context_release(&context);
}

static void change_nothing(struct program *changed) {
    (void)changed;
}

static void add_use(struct program *changed) {
    push(&context, &changed->graph.body->results, changed->graph.body->parameters.at[0]);
}

static void run_one(void *pass) {
    run_passes(&program, pass, 1);
}

static enum compiler_status run(void (*body)(struct program *), unsigned preserves) {
    return context_try(&context, run_one, &(struct pass){"trial", body, .preserves = preserves});
}

START_TEST(a_result_is_kept_through_a_pass_that_preserves_it) {
    context.host.dump = ignore_dump;
    ck_assert_int_eq(run(change_nothing, USES_ANALYSIS), COMPILER_OK);
    ck_assert_ptr_eq(analysis_uses(&program), before);
}
END_TEST

START_TEST(a_result_is_computed_again_after_any_other_pass) {
    ck_assert_int_eq(run(add_use, 0), COMPILER_OK);
    ck_assert_uint_eq(before->count[0], 1);
    ck_assert_uint_eq(analysis_uses(&program)->count[0], 2);
}
END_TEST

START_TEST(the_debug_mode_catches_a_false_claim) {
    context.host.dump = ignore_dump;
    ck_assert_int_eq(run(add_use, USES_ANALYSIS), COMPILER_FAILED);
    ck_assert_ptr_nonnull(
        strstr(context.message, "the pass 'trial' claims to preserve the analysis 'uses'"));
}
END_TEST

static void read_the_models_graph(struct program *changed) {
    analysis_result(changed, GRAPH_ANALYSIS);
}

START_TEST(a_lasting_analysis_is_never_computed_late) {
    ck_assert_int_eq(run(read_the_models_graph, 0), COMPILER_FAILED);
    ck_assert_ptr_nonnull(strstr(context.message, "wasn't computed after the pass 'canonicalize'"));
}
END_TEST

Suite *unit_suite(void) {
    Suite *suite = suite_create("analysis");
    TCase *manager = tcase_create("manager");
    tcase_add_checked_fixture(manager, set_up, tear_down);
    tcase_add_test(manager, a_result_is_kept_through_a_pass_that_preserves_it);
    tcase_add_test(manager, a_result_is_computed_again_after_any_other_pass);
    tcase_add_test(manager, the_debug_mode_catches_a_false_claim);
    tcase_add_test(manager, a_lasting_analysis_is_never_computed_late);
    suite_add_tcase(suite, manager);
    return suite;
}
