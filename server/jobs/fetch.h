// A search of the shared cache for one graph hash or artifact, and the requests that wait for it.
// It goes on for as long as one of them does. Only the loop's thread may call.
#ifndef KILN_JOBS_FETCH_H
#define KILN_JOBS_FETCH_H

#include "server/jobs/artifact.h"
#include "server/jobs/order.h"

struct fetch;

// Its owner provides the memory and the callback, whose arguments are borrowed. `artifact` is null
// unless one was found, and `trouble` unless the shared cache failed. A graph hash that was found
// is now in the daemon's own cache.
struct fetch_waiter {
    void (*done)(struct fetch_waiter *waiter, struct artifact *artifact, const char *trouble);
    struct fetch *fetch; // null unless it is waiting
    LIST_ENTRY(fetch_waiter) link;
};

// Starts or joins a search for what the order needs next. Returns false if there is nothing to wait
// for: there is no shared cache, it can't help, or it has been asked.
bool fetch_await(struct order *order, struct fetch_waiter *waiter);
void fetch_leave(struct fetch_waiter *waiter);

#endif
