// A namespace as the daemon knows it while it runs, and someone who asks for something within one.
#ifndef KILN_JOBS_TENANT_H
#define KILN_JOBS_TENANT_H

#include "proto/grpc.h"
#include "server/base/lanes.h"
#include "storage/cache.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

enum { REQUEST_ID_SIZE = 65, CLIENT_NAME_SIZE = 64, HISTORY_SIZE = 10 };

enum counter {
    COUNT_REQUESTS,
    COUNT_HITS,
    COUNT_MISSES,
    COUNT_JOINED,
    COUNT_SHARED_HITS,
    COUNT_SHARED_MISSES,
    COUNT_FAILURES,
    COUNT_CANCELLATIONS,
    COUNT_REJECTIONS,
    COUNT_UPLOADED_BYTES,
    COUNT_COMPILES,
    COUNT_COMPILES_RUNNING,
    COUNT_COMPILES_QUEUED,
    COUNT_KERNELS_COMPILED,
    COUNT_KERNELS_REUSED,
    COUNTER_COUNT,
};

struct incident {
    uint64_t time; // by the loop's clock
    enum grpc_status status;
    const char *method;
    char request[REQUEST_ID_SIZE], client[CLIENT_NAME_SIZE], message[256];
};

// The latest failures. Only the loop's thread may touch it.
struct history {
    struct incident incidents[HISTORY_SIZE];
    uint64_t count; // of all that there have been
};

static inline void history_add(struct history *history, const struct incident *incident) {
    history->incidents[history->count++ % HISTORY_SIZE] = *incident;
}

// It lasts as long as the service. Any thread may read the name, and count.
struct tenant {
    SLIST_ENTRY(tenant) link;
    char name[CACHE_NAMESPACE_SIZE];
    atomic_uint_least64_t counters[COUNTER_COUNT];
    struct history history;
};

struct requester {
    struct tenant *tenant;
    char id[REQUEST_ID_SIZE];
    char client[CLIENT_NAME_SIZE]; // the credential's name, or else the peer's address
    uint64_t connection;           // its serial number
    bool may_compile;              // if not, it gets only what is there or under way
};

static inline void requester_lanes(const struct requester *requester, uint64_t keys[LANE_LEVELS]) {
    struct digest client = digest_of(requester->client, strlen(requester->client));
    keys[0] = (uintptr_t)requester->tenant;
    memcpy(&keys[1], client.bytes, sizeof keys[1]);
    keys[2] = requester->connection;
}

#endif
