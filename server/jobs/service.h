// What all requests share: the cache, the threads, the toolchain and the counters.
//
// Only the loop's thread may call, and touch the fields, except where noted.
#ifndef KILN_JOBS_SERVICE_H
#define KILN_JOBS_SERVICE_H

#include "server/jobs/budget.h"
#include "server/jobs/pool.h"
#include "server/jobs/toolchain.h"
#include "storage/cache.h"

// The strings and pointers are borrowed until service_close.
struct service_settings {
    const struct folder *folder;
    struct cache *cache;
    size_t workers;
    const char *compiler;    // an absolute path, or a name on the search path
    const char *search_path; // as in PATH
    size_t memory_limit;     // for one compile, and separately for its uploads
};

struct service_counters {
    uint64_t requests, hits, misses, joined, failures, cancellations, uploaded_bytes;
    atomic_uint_least64_t compiles, compiles_running, compiles_queued; // workers change these
    atomic_uint_least64_t kernels_compiled, kernels_reused;
};

struct service {
    struct service_settings settings; // constant, so any thread may read them
    struct service_counters counters;
    struct mailbox mailbox;
    // Separate threads for each, so that a hit waits for no import, and neither for a compile.
    struct pool *readers, *importers, *workers;
    struct budget budget;
    LIST_HEAD(, job) jobs; // those that can be joined

    pthread_mutex_t toolchain_lock, probe_lock;
    struct toolchain *toolchains[COMPILER_ARCHITECTURE_COUNT]; // the daemon's own, then cross ones

    uv_timer_t maintenance_timer;
    struct task maintenance;
    bool is_maintaining, maintenance_failed;
};

// Whatever the result, service_close follows.
bool service_open(struct service *service, uv_loop_t *loop,
                  const struct service_settings *settings);
// The loop must have run dry, and must run once more before the memory goes.
void service_close(struct service *service);

// Whether a thread is at work, or work is waiting for one.
bool service_is_busy(const struct service *service);

// These are for the pools' threads, and return a reference to today's toolchain. The first is
// quick, and returns NULL if the toolchain is unknown or has changed. The second then probes it.
struct toolchain *service_known_toolchain(struct service *service,
                                          enum compiler_architecture architecture);
struct toolchain *service_probe_toolchain(struct service *service,
                                          enum compiler_architecture architecture,
                                          struct failure *failure);

// Also for those threads. Trouble with the cache is logged and costs a compile, never a request.
struct cache_entry *service_find(struct service *service, const struct cache_address *address);
void service_store(struct service *service, const struct cache_address *address,
                   const struct cache_source *source);

#endif
