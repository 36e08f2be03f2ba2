// Chooses the daemon that a command talks to: the one named, or else the private one.
#ifndef KILN_CLIENT_CLI_DAEMON_H
#define KILN_CLIENT_CLI_DAEMON_H

#include "client/cli/call.h"
#include "client/cli/command.h"

extern const struct flag daemon_flags[];
extern const struct flag local_flags[]; // for a submission that heeds them

// Sets the call's deadline from the flags, and performs it.
bool daemon_call(const struct arguments *arguments, struct call call, struct kiln_error *error);

// A call about a model, whose progress and diagnostics go to the console.
struct submission {
    kiln_request *request;
    // It may run again, as a call's may.
    bool (*perform)(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error);
    void *user;
    bool quiet;
    bool heeds_local_flags; // which may send it to a local daemon instead or afterwards
};

bool daemon_submit(const struct arguments *arguments, struct submission submission,
                   struct kiln_error *error);

bool daemon_start(const struct arguments *arguments, struct kiln_error *error);
bool daemon_stop(const struct arguments *arguments, struct kiln_error *error);

#endif
