// The one place where a call sleeps, and so where its deadline and its cancellation take effect.
#ifndef KILN_CLIENT_LIB_WAITER_H
#define KILN_CLIENT_LIB_WAITER_H

#include "client/lib/kiln.h"

#define NEVER UINT64_MAX

struct waiter {
    int wake;          // an eventfd, readable while a cancellation is pending
    uint64_t timeout;  // in milliseconds, or 0 for none
    uint64_t deadline; // of the running call, by clock_milliseconds, or NEVER
};

bool waiter_open(struct waiter *waiter, struct kiln_error *error);
void waiter_close(struct waiter *waiter);

// The only function here that another thread or a signal handler may call.
void waiter_cancel(const struct waiter *waiter);

void waiter_begin_call(struct waiter *waiter);

// Sleeps until `descriptor` (-1 for none) has one of poll's `events`, which it leaves in `ready`,
// or until the time `until`. Fails once the call is cancelled or past its deadline.
bool waiter_wait(const struct waiter *waiter, int descriptor, short events, uint64_t until,
                 short *ready, struct kiln_error *error);

// Fails in the same cases, without sleeping.
bool waiter_check(const struct waiter *waiter, struct kiln_error *error);

#endif
