// Tells systemd, or whatever else has set NOTIFY_SOCKET, how the daemon stands.
#ifndef KILN_RPC_SUPERVISOR_H
#define KILN_RPC_SUPERVISOR_H

// `state` is one of sd_notify(3)'s, such as "READY=1".
void supervisor_notify(const char *state);

#endif
