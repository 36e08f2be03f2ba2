// The daemon that `kiln` starts for itself when no server is named.
#ifndef KILN_CLIENT_CLI_PRIVATE_DAEMON_H
#define KILN_CLIENT_CLI_PRIVATE_DAEMON_H

#include "client/cli/call.h"

// Performs the call, starting or replacing the daemon if need be.
bool private_daemon_call(const struct call *call, struct kiln_error *error);

// Performs it on a daemon of its own, of which no process and no file is left afterwards.
bool private_daemon_call_once(const struct call *call, struct kiln_error *error);

// Performs it as private_daemon_call does, and then prints the daemon's address.
bool private_daemon_start(const struct call *call, struct kiln_error *error);

// Ends whichever private daemon has the cache folder, and waits for its process. Starts none.
bool private_daemon_stop(const struct call *call, struct kiln_error *error);

#endif
