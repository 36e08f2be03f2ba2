// The number of cores that compiles may keep busy. A job takes one slot for as long as it runs, and
// borrows idle ones for further C compilers. Any thread may call.
#ifndef KILN_JOBS_BUDGET_H
#define KILN_JOBS_BUDGET_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct budget {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    size_t idle, waiting;
};

#define BUDGET_OF(slots) \
    ((struct budget){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, (slots), 0})

void budget_take(struct budget *budget);
// Never waits, and leaves a slot to any job that is waiting for one.
bool budget_borrow(struct budget *budget);
void budget_return(struct budget *budget);

#endif
