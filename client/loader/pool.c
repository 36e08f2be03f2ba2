// The thread pool. Each helper has a mailbox of one word, on which it spins and then sleeps.
#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/loader/kiln_loader.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// A waiting thread keeps its core at first, since the next kernel is microseconds away. Then it
// offers the core to others, in case there are more threads than cores, and at last it sleeps.
enum { SPIN_NANOSECONDS = 50000, YIELD_NANOSECONDS = 1000000, SPINS_PER_LOOK = 16 };
enum { CACHE_LINE_PAIR = 128 };

enum state { IDLE, POSTED, RUNNING, CLOSED, SLEEPER = 4 }; // SLEEPER joins IDLE or RUNNING

// The indices first, first + step and so on, below count.
struct share {
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t first, step, count;
};

struct helper {
    alignas(CACHE_LINE_PAIR) atomic_uint state;
    struct share share; // the caller's to write while the state is IDLE
    pthread_t thread;
};

struct kiln_pool {
    size_t helper_count;
    atomic_bool is_busy;
    struct helper helpers[];
};

static void run_share(struct share share) {
    for (size_t index = share.first; index < share.count; index += share.step)
        share.task(share.argument, index);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool spin_while(atomic_uint *state, unsigned value) {
    for (int i = 0; i < SPINS_PER_LOOK; i++) {
        if (atomic_load(state) != value)
            return false;
        relax();
    }
    return true;
}

static void wait_while(atomic_uint *state, unsigned value) {
    if (!spin_while(state, value))
        return;
    for (uint64_t start = clock_nanoseconds(), waited = 0; waited < YIELD_NANOSECONDS;
         waited = clock_nanoseconds() - start) {
        if (waited > SPIN_NANOSECONDS)
            sched_yield();
        if (!spin_while(state, value))
            return;
    }
    unsigned expected = value;
    atomic_compare_exchange_strong(state, &expected, value | SLEEPER);
    while (atomic_load(state) == (value | SLEEPER))
        syscall(SYS_futex, state, FUTEX_WAIT_PRIVATE, value | SLEEPER, NULL, NULL, 0);
}

// A helper may go to sleep before the caller that it woke has left, so all are woken.
static void announce(atomic_uint *state, unsigned value) {
    if (atomic_exchange(state, value) & SLEEPER)
        syscall(SYS_futex, state, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

// The helper and the caller race for a posted share, so a run never waits for a helper to wake.
static bool take_share(struct helper *helper, unsigned next_state) {
    unsigned expected = POSTED;
    return atomic_compare_exchange_strong(&helper->state, &expected, next_state);
}

static void *serve(void *argument) {
    struct helper *helper = argument;
    while (atomic_load(&helper->state) != CLOSED) {
        wait_while(&helper->state, IDLE);
        if (take_share(helper, RUNNING)) {
            run_share(helper->share);
            announce(&helper->state, IDLE);
        }
    }
    return NULL;
}

void kiln_pool_parallel_for(void *handle, void (*task)(void *argument, size_t index),
                            void *argument, size_t count) {
    kiln_pool *pool = handle;
    if (count < 2 || atomic_exchange(&pool->is_busy, true)) {
        run_share((struct share){task, argument, 0, 1, count});
        return;
    }
    size_t helpers = count - 1 < pool->helper_count ? count - 1 : pool->helper_count;
    for (size_t i = 0; i < helpers; i++) {
        pool->helpers[i].share = (struct share){task, argument, i + 1, helpers + 1, count};
        announce(&pool->helpers[i].state, POSTED);
    }
    run_share((struct share){task, argument, 0, helpers + 1, count});
    for (size_t i = 0; i < helpers; i++)
        if (take_share(&pool->helpers[i], IDLE))
            run_share(pool->helpers[i].share);
    for (size_t i = 0; i < helpers; i++)
        wait_while(&pool->helpers[i].state, RUNNING);
    atomic_store(&pool->is_busy, false);
}

// Signals are for the program's own threads. Returns 0 or an errno.
static int start_helpers(kiln_pool *pool, size_t count) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = 0;
    while (pool->helper_count < count && !failure) {
        struct helper *helper = &pool->helpers[pool->helper_count];
        atomic_init(&helper->state, IDLE);
        failure = pthread_create(&helper->thread, NULL, serve, helper);
        pool->helper_count += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return failure;
}

kiln_pool *kiln_pool_open(size_t threads, struct kiln_error *error) {
    if (threads > KILN_MAX_THREADS) {
        error_set(error, KILN_MISUSED, "a pool has at most %d threads, not %zu", KILN_MAX_THREADS,
                  threads);
        return NULL;
    }
    size_t helpers = threads > 0 ? threads - 1 : 0;
    kiln_pool *pool =
        aligned_alloc(alignof(kiln_pool), sizeof *pool + helpers * sizeof *pool->helpers);
    if (!pool) {
        fail_memory(error);
        return NULL;
    }
    pool->helper_count = 0;
    atomic_init(&pool->is_busy, false);
    int failure = start_helpers(pool, helpers);
    if (!failure)
        return pool;
    error_set(error, KILN_FAILED, "cannot start %zu threads: %s", threads, strerror(failure));
    kiln_pool_close(pool);
    return NULL;
}

void kiln_pool_close(kiln_pool *pool) {
    for (size_t i = 0; pool && i < pool->helper_count; i++)
        announce(&pool->helpers[i].state, CLOSED);
    for (size_t i = 0; pool && i < pool->helper_count; i++)
        pthread_join(pool->helpers[i].thread, NULL);
    free(pool);
}
