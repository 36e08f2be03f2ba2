// Chooses the daemon that a command talks to: the one named, or else the private one.
#ifndef KILN_CLIENT_CLI_DAEMON_H
#define KILN_CLIENT_CLI_DAEMON_H

#include "client/cli/call.h"
#include "client/cli/command.h"

extern const struct flag daemon_flags[];
extern const struct flag local_flags[]; // for daemon_compile

// Sets the call's deadline from the flags, and performs it.
bool daemon_call(const struct arguments *arguments, struct call call, struct kiln_error *error);

// The same for a compile, which the flags may send to a local daemon instead or afterwards.
bool daemon_compile(const struct arguments *arguments, struct call call, struct kiln_error *error);

bool daemon_start(const struct arguments *arguments, struct kiln_error *error);
bool daemon_stop(const struct arguments *arguments, struct kiln_error *error);

#endif
