// Runs tasks on threads, and hands them back to the loop.
#include "server/base/pool.h"

#include "server/base/log.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { STACK_SIZE = 8 << 20 }; // fixed, so that what compiles doesn't depend on ulimit

struct pool {
    struct mailbox *mailbox;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task_list queue;
    struct lane turns;
    bool stopping;
    atomic_size_t running;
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
    if (task->ticket.parent)
        lanes_remove(&task->ticket);
    else
        TAILQ_REMOVE(&pool->queue, task, link);
    task->is_queued = false;
}

static struct task *take_task(struct pool *pool) {
    struct task *task = TAILQ_FIRST(&pool->queue);
    if (task)
        TAILQ_REMOVE(&pool->queue, task, link);
    else if (pool->turns.tickets > 0)
        task = CONTAINER_OF(lanes_take(&pool->turns), struct task, ticket);
    else
        return NULL;
    task->is_queued = false;
    pool->running++;
    return task;
}

// Returns NULL when the pool stops.
static struct task *wait_for_task(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    struct task *task;
    while (!(task = take_task(pool)) && !pool->stopping)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return task;
}

static void *run_tasks(void *argument) {
    struct pool *pool = argument;
    for (struct task *task; (task = wait_for_task(pool));) {
        log_set_request(task->request);
        task->run(task);
        pool->running--; // before it is done, so that its owner finds the thread free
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
    lanes_init(&pool->turns);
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

static void expect_mail(struct mailbox *mailbox) {
    mailbox->unfinished++;
    uv_ref((uv_handle_t *)&mailbox->signal);
}

void pool_submit(struct pool *pool, struct task *task) {
    expect_mail(pool->mailbox);
    pthread_mutex_lock(&pool->lock);
    task->is_queued = true;
    TAILQ_INSERT_TAIL(&pool->queue, task, link);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void displace_surplus(struct pool *pool, const struct task *newcomer, size_t limit) {
    size_t load = pool->running + pool->turns.tickets;
    if (load <= pool->thread_count || load - pool->thread_count <= limit)
        return;
    struct task *surplus =
        CONTAINER_OF(lanes_find_surplus(&pool->turns, &newcomer->ticket), struct task, ticket);
    dequeue(pool, surplus);
    surplus->was_displaced = true;
    mailbox_post(pool->mailbox, surplus);
}

bool pool_submit_in_turn(struct pool *pool, struct task *task, const uint64_t keys[LANE_LEVELS],
                         size_t limit) {
    pthread_mutex_lock(&pool->lock);
    bool is_added = lanes_add(&pool->turns, keys, &task->ticket);
    if (is_added) {
        expect_mail(pool->mailbox);
        task->is_queued = true;
        displace_surplus(pool, task, limit);
        pthread_cond_signal(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    return is_added;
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
