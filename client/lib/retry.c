// Bounds a call's tries, and spaces them out.
#include "client/lib/retry.h"

#include "client/base/clock.h"

#include <stdbool.h>

enum { FIRST_PAUSE_MILLISECONDS = 100, LONGEST_PAUSE_MILLISECONDS = 10000 };

// The request may be what kills its daemons, and mustn't go on through a whole fleet.
enum { MAX_BREAKS = 2 };

// Their pauses outlast the restart of a balancer, and don't keep a caller long from its fallback.
enum { MAX_REDIALS = 4 };

// An address that is dead from the start is more often wrong than restarting.
static bool is_worth_a_try(const struct retry *retry, enum setback setback) {
    switch (setback) {
    case SETBACK_BUSY:
    case SETBACK_TURNED_AWAY: return true;
    case SETBACK_BROKEN: return retry->counts[setback] < MAX_BREAKS;
    case SETBACK_UNREACHABLE: return retry->waited > 0 && retry->counts[setback] < MAX_REDIALS;
    default: return false;
    }
}

// The longer of the hint and the backoff, and up to half as much again, so that clients that were
// refused together don't come back together.
uint64_t retry_choose_pause(struct retry *retry, enum setback setback, uint64_t hint) {
    if (!is_worth_a_try(retry, setback))
        return 0;
    retry->counts[setback]++;
    if (retry->backoff < LONGEST_PAUSE_MILLISECONDS)
        retry->backoff = retry->backoff ? 2 * retry->backoff : FIRST_PAUSE_MILLISECONDS;
    uint64_t pause = hint > retry->backoff ? hint : retry->backoff;
    pause = pause < LONGEST_PAUSE_MILLISECONDS ? pause : LONGEST_PAUSE_MILLISECONDS;
    pause += (clock_nanoseconds() * UINT64_C(0x9e3779b97f4a7c15) >> 32) % (pause / 2);
    retry->waited += pause;
    return retry->waited <= retry->patience ? pause : 0;
}
