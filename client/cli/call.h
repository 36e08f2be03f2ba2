// Calls and waits that end cleanly at a deadline, or on SIGINT, SIGTERM or SIGHUP.
#ifndef KILN_CLIENT_CLI_CALL_H
#define KILN_CLIENT_CLI_CALL_H

#include "client/lib/kiln.h"

struct call {
    // It may run again after failing with KILN_UNAVAILABLE.
    bool (*perform)(kiln_client *client, void *user, struct kiln_error *error);
    void *user;
    uint64_t deadline; // by clock_milliseconds, or 0 for none
};

// From now on those signals cancel the work, and call_reraise_signal ends the program after it.
void call_catch_signals(void);

// Gives them their default action again, for work that nothing cancels.
void call_release_signals(void);

// Dies of a signal that was caught, so that a shell or make sees it and stops too.
void call_reraise_signal(void);

// A `perform` that only sees the daemon answer.
bool call_probe(kiln_client *client, void *user, struct kiln_error *error);

// A `perform` that stops the daemon.
bool call_stop(kiln_client *client, void *user, struct kiln_error *error);

bool call_at(const char *address, const struct call *call, struct kiln_error *error);

// Sleeps for a moment, or until `descriptor` (-1 for none) is readable. Fails if the call must end.
bool call_pause(const struct call *call, int descriptor, struct kiln_error *error);

#endif
