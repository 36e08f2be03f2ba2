// Polls a descriptor together with the cancellation event.
#include "client/lib/waiter.h"

#include "client/base/clock.h"
#include "client/base/error.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool waiter_open(struct waiter *waiter, struct kiln_error *error) {
    *waiter = (struct waiter){.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .deadline = NEVER};
    return waiter->wake >= 0 || fail_errno(error, KILN_FAILED, "create", "eventfd");
}

void waiter_close(struct waiter *waiter) {
    close(waiter->wake);
}

void waiter_cancel(const struct waiter *waiter) {
    int interrupted_errno = errno;
    eventfd_write(waiter->wake, 1);
    errno = interrupted_errno;
}

void waiter_begin_call(struct waiter *waiter) {
    if (!waiter->timeout ||
        __builtin_add_overflow(clock_milliseconds(), waiter->timeout, &waiter->deadline))
        waiter->deadline = NEVER;
}

static int milliseconds_until(uint64_t time) {
    uint64_t now = clock_milliseconds();
    return time <= now ? 0 : time - now > INT_MAX ? INT_MAX : (int)(time - now);
}

bool waiter_wait(const struct waiter *waiter, int descriptor, short events, uint64_t until,
                 short *ready, struct kiln_error *error) {
    struct pollfd polled[] = {{.fd = waiter->wake, .events = POLLIN},
                              {.fd = descriptor, .events = events}};
    eventfd_t cancellations;
    do {
        int sleep = milliseconds_until(until < waiter->deadline ? until : waiter->deadline);
        if (poll(polled, 2, sleep) < 0 && errno != EINTR)
            return fail_errno(error, KILN_FAILED, "wait in", "poll");
        if (polled[0].revents && eventfd_read(waiter->wake, &cancellations) == 0)
            return fail(error, KILN_CANCELLED, "cancelled");
        if (clock_milliseconds() >= waiter->deadline)
            return fail(error, KILN_TIMED_OUT, "timed out");
    } while (!polled[1].revents && clock_milliseconds() < until);
    *ready = polled[1].revents;
    return true;
}

bool waiter_check(const struct waiter *waiter, struct kiln_error *error) {
    short ready;
    return waiter_wait(waiter, -1, 0, 0, &ready, error);
}
