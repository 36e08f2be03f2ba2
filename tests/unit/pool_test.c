// The loader's thread pool runs each index once, whoever calls it and however it has waited.
#include "client/loader/kiln_loader.h"
#include "tests/unit/client_suites.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MAX_COUNT = 11, ROUNDS = 500, CALLERS = 3 };

static void tally(void *counts, size_t index) {
    ((int *)counts)[index]++;
}

// Returns null if every round was right.
static void *run_rounds(void *pool) {
    for (size_t round = 0; round < ROUNDS; round++) {
        int counts[MAX_COUNT] = {0};
        kiln_pool_parallel_for(pool, tally, counts, round % MAX_COUNT);
        for (size_t i = 0; i < MAX_COUNT; i++)
            if (counts[i] != (i < round % MAX_COUNT))
                return pool;
    }
    return NULL;
}

START_TEST(each_index_runs_once) {
    kiln_pool *pool = kiln_pool_open((size_t)_i, NULL);
    ck_assert_ptr_nonnull(pool);
    ck_assert_ptr_null(run_rounds(pool));
    kiln_pool_close(pool);
}
END_TEST

START_TEST(callers_share_a_pool) {
    kiln_pool *pool = kiln_pool_open(2, NULL);
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, run_rounds, pool), 0);
    for (int i = 0; i < CALLERS; i++) {
        void *failure;
        pthread_join(callers[i], &failure);
        ck_assert_ptr_null(failure);
    }
    kiln_pool_close(pool);
}
END_TEST

// Ends only if two threads are in it at once. The helper then outlasts the caller's spinning.
static void meet(void *argument, size_t index) {
    atomic_int *arrived = argument;
    atomic_fetch_add(arrived, 1);
    while (atomic_load(arrived) < 2)
        sched_yield();
    if (index == 1)
        usleep(5000);
    atomic_fetch_add(arrived, 1);
}

START_TEST(sleepers_are_woken) {
    kiln_pool *pool = kiln_pool_open(2, NULL);
    for (int round = 0; round < 3; round++) {
        atomic_int arrived = 0;
        usleep(5000);
        kiln_pool_parallel_for(pool, meet, &arrived, 2);
        ck_assert_int_eq(arrived, 4);
    }
    kiln_pool_close(pool);
}
END_TEST

START_TEST(too_many_threads_are_refused) {
    struct kiln_error error;
    ck_assert_ptr_null(kiln_pool_open(KILN_MAX_THREADS + 1, &error));
    ck_assert_int_eq(error.status, KILN_MISUSED);
}
END_TEST

TCase *pool_tests(void) {
    TCase *tests = tcase_create("pool");
    tcase_set_timeout(tests, 300);
    tcase_add_loop_test(tests, each_index_runs_once, 0, 5);
    tcase_add_test(tests, callers_share_a_pool);
    tcase_add_test(tests, sleepers_are_woken);
    tcase_add_test(tests, too_many_threads_are_refused);
    return tests;
}
