// Decides whether a call is tried again, and after how long. It does no I/O.
#ifndef KILN_CLIENT_LIB_RETRY_H
#define KILN_CLIENT_LIB_RETRY_H

#include <stdint.h>

// Why a try failed.
enum setback {
    SETBACK_FINAL,       // it would fail again
    SETBACK_BUSY,        // the daemon asked for a pause
    SETBACK_TURNED_AWAY, // the call ended before a daemon had said anything
    SETBACK_BROKEN,      // the daemon went away in the middle
    SETBACK_UNREACHABLE, // nothing at the address speaks HTTP/2
    SETBACK_COUNT,
};

// One call's record. Set `patience`, and zero the rest. Times are in milliseconds.
struct retry {
    uint64_t patience, waited, backoff;
    unsigned counts[SETBACK_COUNT];
};

// Returns the pause before the next try, or 0 if there is to be none. `hint` is the daemon's, or 0.
uint64_t retry_choose_pause(struct retry *retry, enum setback setback, uint64_t hint);

#endif
