// The methods of each service. A table ends with a null path.
#ifndef KILN_RPC_METHODS_H
#define KILN_RPC_METHODS_H

#include "server/rpc/call.h"

#define STOPPING_MESSAGE "the daemon is stopping"

extern const struct method compiler_methods[], cache_methods[], health_methods[],
    reflection_methods[];

#endif
