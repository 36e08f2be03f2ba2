// Shares the workers' slots between jobs.
#include "server/jobs/budget.h"

void budget_take(struct budget *budget) {
    pthread_mutex_lock(&budget->lock);
    budget->waiting++;
    while (budget->idle == 0)
        pthread_cond_wait(&budget->returned, &budget->lock);
    budget->waiting--;
    budget->idle--;
    pthread_mutex_unlock(&budget->lock);
}

bool budget_borrow(struct budget *budget) {
    pthread_mutex_lock(&budget->lock);
    bool borrowed = budget->idle > budget->waiting;
    budget->idle -= borrowed;
    pthread_mutex_unlock(&budget->lock);
    return borrowed;
}

void budget_return(struct budget *budget) {
    pthread_mutex_lock(&budget->lock);
    budget->idle++;
    pthread_cond_signal(&budget->returned);
    pthread_mutex_unlock(&budget->lock);
}
