// What all requests share: the cache, the threads, the toolchain and the counters.
//
// Only the loop's thread may call, and touch the fields, except where noted.
#ifndef KILN_JOBS_SERVICE_H
#define KILN_JOBS_SERVICE_H

#include "server/base/histogram.h"
#include "server/base/lanes.h"
#include "server/base/pool.h"
#include "server/jobs/budget.h"
#include "server/jobs/limits.h"
#include "server/jobs/tenant.h"
#include "server/toolchain/toolchains.h"
#include "storage/shared/shared.h"

// The strings and pointers are borrowed until service_close.
struct service_settings {
    const struct folder *folder;
    struct cache *cache;
    struct shared_cache *shared; // or null
    size_t workers;
    struct toolchain_settings toolchain;
    struct job_limits limits;
};

struct service {
    struct service_settings settings; // constant, so any thread may read them
    struct mailbox mailbox;
    // Separate threads for each, so that a hit waits for no import, and neither for a compile, an
    // analysis, the shared cache or the care of the daemon's own.
    struct pool *readers, *importers, *inspectors, *workers, *fetchers, *keepers, *janitor;
    struct budget budget;

    LIST_HEAD(, fetch) fetches;
    TAILQ_HEAD(, job) jobs;
    struct lane queue;
    size_t dispatched;            // the jobs that have left the queue for the workers
    uint64_t recent_compile_time; // a moving average, in nanoseconds
    uint64_t upload_memory;       // what all orders hold

    SLIST_HEAD(, tenant) tenants;
    struct history history; // of them all
    struct histogram hit_times, queue_times, compile_times;
    atomic_uint_least64_t failed_stores;

    struct toolchains toolchains; // for the pools' threads

    uv_timer_t maintenance_timer;
    struct task maintenance;
    bool is_maintaining, maintenance_failed;
};

// Whatever the result, service_close follows.
bool service_open(struct service *service, uv_loop_t *loop,
                  const struct service_settings *settings);
// The loop must have run dry, and must run once more before the memory goes.
void service_close(struct service *service);

// Finds or adds a namespace. Returns NULL when memory has run out.
struct tenant *service_tenant(struct service *service, const char *name);
// Those of one tenant, or with null the sums over all.
void service_sum_counters(const struct service *service, const struct tenant *tenant,
                          uint64_t sums[COUNTER_COUNT]);

// Whether a thread is at work, or work is waiting for one.
bool service_is_busy(const struct service *service);

// For the pools' threads. Trouble with the cache is logged and costs a compile, never a request.
struct cache_entry *service_find(struct service *service, const struct cache_address *address);
void service_store(struct service *service, const struct cache_address *address,
                   const struct cache_source *source);
// As shared_publish, if there is a shared cache.
void service_share(struct service *service, const struct cache_address *address,
                   const struct cache_source *source, void (*release)(const void *user));

#endif
