/* How an artifact shares a kernel's tasks among the caller's threads, and sets their mode. */
#include <kiln_artifact.h>
#include <string.h>

/* == kiln_float_mode == */
/* This thread's rounding and treatment of subnormal numbers, where the CPU is a known one. */
static inline uint64_t kiln_float_mode(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode & ~(uint32_t)0x3f; /* the low bits record exceptions */
#elif defined(__GNUC__) && defined(__aarch64__)
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
#else
    return 0;
#endif
}

/* == kiln_swap_float_mode == */
/* Returns the mode that it replaces. */
static inline uint64_t kiln_swap_float_mode(uint64_t mode) {
    const uint64_t old = kiln_float_mode();
    if (mode != old) {
#if defined(__GNUC__) && defined(__x86_64__)
        uint32_t word;
        __asm__ volatile("stmxcsr %0" : "=m"(word));
        word = (word & 0x3f) | (uint32_t)mode;
        __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
#elif defined(__GNUC__) && defined(__aarch64__)
        __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
    }
    return old;
}

/* == kiln_run_flushed == */
struct kiln_caller {
    const struct kiln_call *call;
    uint64_t float_mode;
};

/* The caller's code runs in its own mode, or a thread that it starts would inherit ours. */
static inline void kiln_unflushed_for(void *pool, void (*task)(void *, size_t), void *argument,
                                      size_t count) {
    const struct kiln_caller *const caller = (const struct kiln_caller *)pool;
    const uint64_t flushed = kiln_swap_float_mode(caller->float_mode);
    caller->call->parallel_for(caller->call->pool, task, argument, count);
    kiln_swap_float_mode(flushed);
}

/* Runs with subnormal operands and results taken as zero. */
static inline int kiln_run_flushed(int (*run)(const struct kiln_call *, ptrdiff_t *),
                                   const struct kiln_call *call, ptrdiff_t *size) {
#ifdef __x86_64__
    const uint64_t flush = 0x8040; /* FTZ and DAZ */
#else
    const uint64_t flush = 1 << 24; /* FZ */
#endif
    struct kiln_caller caller = {call, kiln_float_mode()};
    struct kiln_call inner;
    memset(&inner, 0, sizeof inner);
    memcpy(&inner, call, call->size < sizeof inner ? call->size : sizeof inner);
    inner.parallel_for = call->parallel_for ? kiln_unflushed_for : 0;
    inner.pool = &caller;
    kiln_swap_float_mode(caller.float_mode | flush);
    const int status = run(&inner, size);
    kiln_swap_float_mode(caller.float_mode);
    return status;
}

/* == kiln_spread == */
/* Runs some tasks of one kernel. `scratch` is the running thread's offset in the workspace. */
typedef int kiln_step(const struct kiln_call *call, const ptrdiff_t *size, size_t scratch,
                      ptrdiff_t first, ptrdiff_t end);

/* The tasks that a worker begins with. They are neighbours, which tends to keep a part of each
 * tensor in one core's cache from layer to layer. */
struct kiln_share {
    ptrdiff_t next, end;
    int status;
};

struct kiln_job {
    const struct kiln_call *call;
    const ptrdiff_t *size;
    kiln_step *step;
    size_t scratch, stride, workers;
    ptrdiff_t chunk;
    uint64_t float_mode;
    struct kiln_share first_share;
};

/* A further worker's share has the cache line in front of its scratch. */
static inline struct kiln_share *kiln_share_of(struct kiln_job *job, size_t worker) {
    unsigned char *const workspace = (unsigned char *)job->call->workspace;
    return worker == 0 ? &job->first_share
                       : (struct kiln_share *)(void *)(workspace + job->scratch +
                                                       worker * job->stride - 64);
}

/* A worker that has finished its share helps with the others', if the CPU has atomic addition. */
static inline int kiln_take_tasks(struct kiln_job *job, size_t worker) {
    const size_t scratch = job->scratch + worker * job->stride;
#if defined(__GCC_ATOMIC_POINTER_LOCK_FREE) && __GCC_ATOMIC_POINTER_LOCK_FREE == 2
    const ptrdiff_t chunk = job->chunk;
    int status = KILN_RUN_OK;
    for (size_t i = 0; i < job->workers; i++) {
        struct kiln_share *const share = kiln_share_of(job, (worker + i) % job->workers);
        const ptrdiff_t end = share->end;
        ptrdiff_t first;
        while (status == KILN_RUN_OK &&
               (first = __atomic_fetch_add(&share->next, chunk, __ATOMIC_RELAXED)) < end)
            status = job->step(job->call, job->size, scratch, first,
                               first + chunk < end ? first + chunk : end);
    }
    return status;
#else
    const struct kiln_share *const share = kiln_share_of(job, worker);
    return job->step(job->call, job->size, scratch, share->next, share->end);
#endif
}

/* Every worker computes in the caller's mode, or the result would depend on who took a task. */
static inline void kiln_work(void *argument, size_t worker) {
    struct kiln_job *const job = (struct kiln_job *)argument;
    const uint64_t own_mode = kiln_swap_float_mode(job->float_mode);
    const int status = kiln_take_tasks(job, worker);
    if (status != KILN_RUN_OK)
        kiln_share_of(job, worker)->status = status;
    kiln_swap_float_mode(own_mode);
}

/* Runs all tasks. `grains` counts the pieces of the work that would each repay a thread. The first
 * thread's scratch is at the offset `scratch`, and each further one `stride` bytes on. */
static inline int kiln_spread(const struct kiln_call *call, const ptrdiff_t *size, kiln_step *step,
                              ptrdiff_t tasks, ptrdiff_t grains, size_t scratch, size_t stride) {
    const ptrdiff_t pieces = grains < tasks ? grains : tasks;
    if (pieces < 2 || call->threads < 2 || !call->parallel_for)
        return step(call, size, scratch, 0, tasks);
    const ptrdiff_t workers = call->threads < (size_t)pieces ? (ptrdiff_t)call->threads : pieces;
    const ptrdiff_t chunks = pieces < 32 * workers ? pieces : 32 * workers;
    struct kiln_job job = {
        call,     size, step, scratch, stride, (size_t)workers, tasks / chunks, kiln_float_mode(),
        {0, 0, 0}};
    for (ptrdiff_t i = 0, next = 0; i < workers; i++) {
        struct kiln_share *const share = kiln_share_of(&job, (size_t)i);
        share->next = next;
        share->end = next += tasks / workers + (i < tasks % workers);
        share->status = KILN_RUN_OK;
    }
    call->parallel_for(call->pool, kiln_work, &job, job.workers);
    int status = KILN_RUN_OK;
    for (size_t i = 0; i < job.workers && status == KILN_RUN_OK; i++)
        status = kiln_share_of(&job, i)->status;
    return status;
}

/* == end == */
