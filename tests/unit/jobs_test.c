// Checks the parts of jobs/ that need no compiler: text, scheduling, processes and delivery.
#include "server/base/lanes.h"
#include "server/jobs/delivery.h"
#include "server/toolchain/process.h"
#include "tests/unit/unit.h"

#include <semaphore.h>

#undef fail // an old macro of Check's

START_TEST(failures_are_valid_utf8_and_the_first_one_stays) {
    struct failure failure = {0};
    // A stray byte, an overlong slash, a surrogate, a code past the last, and a cut character.
    fail(&failure, GRPC_INTERNAL, "%s",
         "\xc3\xa9 \xf0\x9f\x94\xa5 \xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82");
    fail_for_memory(&failure);
    ck_assert_int_eq(failure.status, GRPC_INTERNAL);
    ck_assert_str_eq(failure.text, "\xc3\xa9 \xf0\x9f\x94\xa5 ? ?? ??? ???? ??");
    ck_assert_uint_eq(valid_text_length("a\0b", 3), 1);
}
END_TEST

START_TEST(only_idle_slots_are_lent) {
    struct budget budget = BUDGET_OF(2);
    budget_take(&budget);
    ck_assert(budget_borrow(&budget) && !budget_borrow(&budget));
    budget_return(&budget);
    budget.waiting = 1;
    ck_assert(!budget_borrow(&budget));
}
END_TEST

START_TEST(many_connections_win_a_namespace_no_more_turns) {
    static const uint64_t keys[][LANE_LEVELS] = {{1, 1, 1}, {1, 1, 2}, {1, 1, 3},
                                                 {1, 2, 4}, {2, 1, 5}, {2, 1, 5}};
    static const size_t turns[] = {0, 4, 3, 5, 1, 2};
    struct lane root, tickets[6];
    lanes_init(&root);
    for (size_t i = 0; i < 6; i++)
        ck_assert(lanes_add(&root, keys[i], &tickets[i]));
    ck_assert_ptr_eq(lanes_find_surplus(&root, &tickets[5]), &tickets[2]);
    for (size_t i = 0; i < 6; i++)
        ck_assert_ptr_eq(lanes_take(&root), &tickets[turns[i]]);
    ck_assert(!lanes_take(&root) && TAILQ_EMPTY(&root.children));
}
END_TEST

struct traced_task {
    struct task task;
    sem_t *permit;
    int times_done, turn;
};

static int turns_taken;
static sem_t started;

static void run_traced(struct task *task) {
    struct traced_task *traced = CONTAINER_OF(task, struct traced_task, task);
    sem_post(&started);
    sem_wait(traced->permit);
    traced->turn = ++turns_taken;
}

static void finish_traced(struct task *task) {
    CONTAINER_OF(task, struct traced_task, task)->times_done++;
}

// A pool of one thread, whose tasks wait until run_bench.
struct bench {
    uv_loop_t loop;
    struct mailbox mailbox;
    sem_t permit;
    struct pool *pool;
    struct traced_task tasks[6];
};

static void open_bench(struct bench *bench) {
    ck_assert(uv_loop_init(&bench->loop) == 0 && mailbox_open(&bench->mailbox, &bench->loop));
    sem_init(&bench->permit, 0, 0);
    sem_init(&started, 0, 0);
    turns_taken = 0;
    bench->pool = pool_start(&bench->mailbox, 1);
    for (size_t i = 0; i < 6; i++)
        bench->tasks[i] = (struct traced_task){{.run = run_traced, .done = finish_traced},
                                               .permit = &bench->permit};
}

static void run_bench(struct bench *bench) {
    for (size_t i = 0; i < 6; i++)
        sem_post(&bench->permit);
    uv_run(&bench->loop, UV_RUN_DEFAULT);
    pool_stop(bench->pool);
    mailbox_close(&bench->mailbox);
    uv_run(&bench->loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&bench->loop), 0);
}

START_TEST(a_withdrawn_task_is_done_once_without_running) {
    struct bench bench;
    open_bench(&bench);
    for (size_t i = 0; i < 3; i++)
        pool_submit(bench.pool, &bench.tasks[i].task);
    for (size_t i = 3; i < 6; i++)
        ck_assert(pool_submit_in_turn(bench.pool, &bench.tasks[i].task, (uint64_t[LANE_LEVELS]){i},
                                      SIZE_MAX));
    for (size_t i = 0; i < 4; i++)
        pool_withdraw(bench.pool, &bench.tasks[i % 2 ? 1 : 4].task);
    run_bench(&bench);
    for (size_t i = 0; i < 6; i++)
        ck_assert(bench.tasks[i].times_done == 1 && !bench.tasks[i].turn == (i == 1 || i == 4));
}
END_TEST

START_TEST(a_flood_of_tasks_keeps_nobody_else_waiting_or_out) {
    static const uint64_t callers[] = {1, 1, 1, 1, 1, 2};
    static const int turns[] = {1, 2, 4, 0, 0, 3};
    struct bench bench;
    open_bench(&bench);
    for (size_t i = 0; i < 6; i++) {
        const uint64_t keys[LANE_LEVELS] = {1, callers[i], i};
        ck_assert(pool_submit_in_turn(bench.pool, &bench.tasks[i].task, keys, 3));
        if (i == 0)
            sem_wait(&started);
    }
    run_bench(&bench);
    for (size_t i = 0; i < 6; i++) {
        ck_assert_int_eq(bench.tasks[i].turn, turns[i]);
        ck_assert(bench.tasks[i].times_done == 1 && bench.tasks[i].task.was_displaced == !turns[i]);
    }
}
END_TEST

static const struct {
    const char *script, *failure;
} scripts[] = {
    {"echo quiet", ""},
    {"cat; pwd; echo $TMPDIR >&2; exit 3", "the daemon's 'sh' failed with status 3\n/\n/"},
    {"kill -9 $$", "the daemon's 'sh' was killed by signal 9"},
    {"sleep 1000 &", ""}, // what it leaves behind holds the pipe open
    {"exec >&- 2>&-; sleep 0.05; exit 1", "the daemon's 'sh' failed with status 1"},
};

START_TEST(a_process_is_followed_to_its_end) {
    static struct process process;
    struct failure failure = {0};
    const char *arguments[] = {"/bin/sh", "-c", scripts[_i].script, NULL};
    ck_assert(process_start(
        &process, &(struct command){arguments, "/", .search_path = "/usr/bin:/bin"}, &failure));
    while (process.pid != 0)
        process_await((struct process *[]){&process}, 1);
    ck_assert_int_eq(process_check(&process, "sh", &failure), scripts[_i].failure[0] == '\0');
    ck_assert_str_eq(failure.text, scripts[_i].failure);
}
END_TEST

START_TEST(a_missing_program_is_named) {
    static struct process process;
    struct failure failure = {0};
    const char *arguments[] = {"/no/such/program", NULL};
    ck_assert(
        !process_start(&process, &(struct command){arguments, "/", .search_path = ""}, &failure));
    ck_assert_ptr_nonnull(strstr(failure.text, "'/no/such/program': No such file"));
}
END_TEST

START_TEST(delivery_skips_held_and_empty_files_past_4_gib) {
    struct digest held = digest_of("a", 1), other = digest_of("b", 1);
    const uint64_t large = (UINT64_C(5) << 30) + 7;
    struct artifact artifact = {
        .references = 2,
        .files = {{.size = large, .digest = {held.bytes, DIGEST_SIZE}},
                  {.size = 0, .digest = {other.bytes, DIGEST_SIZE}},
                  {.size = 3, .digest = {other.bytes, DIGEST_SIZE}}},
        .file_count = 3,
        .size = large + 3,
    };
    struct delivery delivery = {.held = &held, .held_count = 1};
    delivery_set_artifact(&delivery, &artifact);
    ck_assert(delivery.file == 2 && delivery.position == large);

    delivery.block = (uint8_t[]){"0123456xyz"};
    delivery.block_start = large - 7;
    delivery.block_end = artifact.size;
    kiln_v1_Chunk chunk;
    ck_assert(delivery_next_chunk(&delivery, &chunk));
    ck_assert(chunk.file == 2 && wire_equals(chunk.data, "xyz") && delivery_is_complete(&delivery));
}
END_TEST

Suite *unit_suite(void) {
    TCase *tests = tcase_create("jobs");
    tcase_add_test(tests, failures_are_valid_utf8_and_the_first_one_stays);
    tcase_add_test(tests, only_idle_slots_are_lent);
    tcase_add_test(tests, many_connections_win_a_namespace_no_more_turns);
    tcase_add_test(tests, a_withdrawn_task_is_done_once_without_running);
    tcase_add_test(tests, a_flood_of_tasks_keeps_nobody_else_waiting_or_out);
    tcase_add_loop_test(tests, a_process_is_followed_to_its_end, 0,
                        sizeof scripts / sizeof *scripts);
    tcase_add_test(tests, a_missing_program_is_named);
    tcase_add_test(tests, delivery_skips_held_and_empty_files_past_4_gib);
    Suite *suite = suite_create("jobs");
    suite_add_tcase(suite, tests);
    return suite;
}
