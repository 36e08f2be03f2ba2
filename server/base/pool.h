// Threads that run tasks, and the mailbox through which results get back to the event loop.
//
// Only the loop's thread may call, except for mailbox_post.
#ifndef KILN_SERVER_BASE_POOL_H
#define KILN_SERVER_BASE_POOL_H

#include "server/base/lanes.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>
#include <uv.h>

// The struct that has `pointer` as its `member`.
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

// Its owner provides the memory, and keeps it until `done` has been called.
struct task {
    TAILQ_ENTRY(task) link;
    void (*run)(struct task *task);  // on a pool's thread; null for a mere message
    void (*done)(struct task *task); // afterwards, on the loop
    const char *request;             // null, or the id for the log while it runs
    struct lane ticket;
    bool is_queued;
    bool was_displaced; // from a full queue, and so has not run
};

TAILQ_HEAD(task_list, task);

// It keeps the loop alive while a submitted task is not done.
struct mailbox {
    uv_async_t signal;
    pthread_mutex_t lock;
    struct task_list tasks;
    size_t unfinished;
};

bool mailbox_open(struct mailbox *mailbox, uv_loop_t *loop);
// The loop must run once more before the memory goes.
void mailbox_close(struct mailbox *mailbox);
// Has the loop call `done`, in the order of posting. For a running task to send messages.
void mailbox_post(struct mailbox *mailbox, struct task *task);

struct pool;

// Returns NULL if the threads can't be started.
struct pool *pool_start(struct mailbox *mailbox, size_t thread_count);
// Every task must be done.
void pool_stop(struct pool *pool);

// Tasks start in the order of submission.
void pool_submit(struct pool *pool, struct task *task);
// These come after those, and take turns by their keys. If more than `limit` would have to wait,
// whoever has the most loses their newest, which may be this one. Fails only for lack of memory.
bool pool_submit_in_turn(struct pool *pool, struct task *task, const uint64_t keys[LANE_LEVELS],
                         size_t limit);
// If the task has not started, it never will, and goes straight on to be done.
void pool_withdraw(struct pool *pool, struct task *task);

#endif
