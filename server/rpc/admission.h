// The one way to a method. Every call is identified here, given its namespace and checked against
// its method's right, and every call's end is recorded here.
#ifndef KILN_RPC_ADMISSION_H
#define KILN_RPC_ADMISSION_H

#include "server/rpc/call.h"

void admission_add_header(struct call *call, struct wire_bytes name, struct wire_bytes value);
// Once the headers are complete: opens the method, or else finishes the call.
void admission_decide(struct call *call);

// Once for each call, when its status is set: logs and counts it.
void admission_conclude(struct call *call, const char *message);

#endif
