// Runs tasks on threads, and hands them back to the loop.
#include "server/base/pool.h"

#include "server/base/log.h"

#include <stdlib.h>

enum { STACK_SIZE = 8 << 20 }; // fixed, so that what compiles doesn't depend on ulimit

struct pool {
    struct mailbox *mailbox;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task_list queue;
    bool stopping;
    size_t thread_count;
    pthread_t threads[];
};

static void deliver_mail(uv_async_t *signal) {
    struct mailbox *mailbox = signal->data;
    struct task_list tasks = TAILQ_HEAD_INITIALIZER(tasks);
    pthread_mutex_lock(&mailbox->lock);
    TAILQ_CONCAT(&tasks, &mailbox->tasks, link);
    pthread_mutex_unlock(&mailbox->lock);
    for (struct task *task = TAILQ_FIRST(&tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        mailbox->unfinished -= task->run != NULL;
        task->done(task);
    }
    if (mailbox->unfinished == 0)
        uv_unref((uv_handle_t *)signal);
}

bool mailbox_open(struct mailbox *mailbox, uv_loop_t *loop) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .signal.data = mailbox};
    TAILQ_INIT(&mailbox->tasks);
    if (uv_async_init(loop, &mailbox->signal, deliver_mail) != 0)
        return false;
    uv_unref((uv_handle_t *)&mailbox->signal);
    return true;
}

void mailbox_close(struct mailbox *mailbox) {
    uv_close((uv_handle_t *)&mailbox->signal, NULL);
}

void mailbox_post(struct mailbox *mailbox, struct task *task) {
    pthread_mutex_lock(&mailbox->lock);
    TAILQ_INSERT_TAIL(&mailbox->tasks, task, link);
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->signal);
}

static void dequeue(struct pool *pool, struct task *task) {
    TAILQ_REMOVE(&pool->queue, task, link);
    task->is_queued = false;
}

// Returns NULL when the pool stops.
static struct task *wait_for_task(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (TAILQ_EMPTY(&pool->queue) && !pool->stopping)
        pthread_cond_wait(&pool->changed, &pool->lock);
    struct task *task = TAILQ_FIRST(&pool->queue);
    if (task)
        dequeue(pool, task);
    pthread_mutex_unlock(&pool->lock);
    return task;
}

static void *run_tasks(void *argument) {
    struct pool *pool = argument;
    for (struct task *task; (task = wait_for_task(pool));) {
        log_set_request(task->request);
        task->run(task);
        mailbox_post(pool->mailbox, task);
    }
    return NULL;
}

static bool add_thread(struct pool *pool) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool added =
        pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 &&
        pthread_create(&pool->threads[pool->thread_count], &attributes, run_tasks, pool) == 0;
    pthread_attr_destroy(&attributes);
    pool->thread_count += added;
    return added;
}

struct pool *pool_start(struct mailbox *mailbox, size_t thread_count) {
    struct pool *pool = calloc(1, sizeof *pool + thread_count * sizeof *pool->threads);
    if (!pool)
        return NULL;
    pool->mailbox = mailbox;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    TAILQ_INIT(&pool->queue);
    while (pool->thread_count < thread_count) {
        if (!add_thread(pool)) {
            pool_stop(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_stop(struct pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pool_submit(struct pool *pool, struct task *task) {
    pool->mailbox->unfinished++;
    uv_ref((uv_handle_t *)&pool->mailbox->signal);
    pthread_mutex_lock(&pool->lock);
    task->is_queued = true;
    TAILQ_INSERT_TAIL(&pool->queue, task, link);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

void pool_withdraw(struct pool *pool, struct task *task) {
    pthread_mutex_lock(&pool->lock);
    bool was_queued = task->is_queued;
    if (was_queued)
        dequeue(pool, task);
    pthread_mutex_unlock(&pool->lock);
    if (was_queued)
        mailbox_post(pool->mailbox, task);
}
