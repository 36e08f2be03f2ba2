// Gathers counters, jobs and recent failures, for one namespace or for all.
#include "server/rpc/stats.h"

#include "server/base/log.h"
#include "server/jobs/job.h"

enum { MAX_LISTED_JOBS = 100 };

static size_t measure_daemon(const struct server *server, struct measure *measures) {
    struct cache_condition cache = cache_examine(server->service->settings.cache);
    struct shared_condition shared = shared_examine(server->service->settings.shared);
    const struct measure list[] = {
        {"connections", GAUGE, server->connection_count, "Open connections."},
        {"upload_memory_bytes", GAUGE, server->service->upload_memory,
         "Uploads, and graphs made of them that wait."},
        {"damaged_entries", COUNTER, cache.damaged_entries, "Entries that failed their checksums."},
        {"damaged_databases", COUNTER, cache.damaged_files, "Databases that were set aside."},
        {"failed_stores", COUNTER, server->service->failed_stores, "Entries that weren't stored."},
        {"cache_offline", GAUGE, cache.is_offline, "1 while the database can't be opened."},
        {"shared_errors", COUNTER, shared.errors, "Transfers that the shared cache failed."},
        {"shared_writes", COUNTER, shared.writes, "Entries written to the shared cache."},
        {"shared_writes_pending", GAUGE, shared.pending_writes,
         "Writes waiting for the shared cache."},
        {"shared_writes_dropped", COUNTER, shared.dropped_writes,
         "Writes to the shared cache that were given up."},
        {"shared_offline", GAUGE, shared.is_offline,
         "1 if the shared cache didn't answer the latest read."},
        {"failed_reloads", COUNTER, server->failed_reloads, "Reloads that met a faulty file."},
        {"dropped_log_lines", COUNTER, log_dropped_lines(), "Lines that the log had no room for."},
    };
    memcpy(measures, list, sizeof list);
    return sizeof list / sizeof *list;
}

size_t take_measures(const struct server *server, const struct tenant *tenant,
                     struct measure measures[MAX_MEASURES]) {
    const struct service_settings *settings = &server->service->settings;
    uint64_t counts[COUNTER_COUNT];
    service_sum_counters(server->service, tenant, counts);
    struct cache_totals cache = cache_measure(settings->cache, tenant ? tenant->name : NULL);
    const struct measure list[] = {
        {"requests", COUNTER, counts[COUNT_REQUESTS], "Compile calls."},
        {"hits", COUNTER, counts[COUNT_HITS], "Calls answered from the cache."},
        {"misses", COUNTER, counts[COUNT_MISSES], "Calls that started a compile."},
        {"joined", COUNTER, counts[COUNT_JOINED], "Calls that shared a compile."},
        {"shared_hits", COUNTER, counts[COUNT_SHARED_HITS],
         "Calls that the shared cache answered."},
        {"shared_misses", COUNTER, counts[COUNT_SHARED_MISSES],
         "Calls that the shared cache could not answer."},
        {"failures", COUNTER, counts[COUNT_FAILURES], "Calls that ended in an error."},
        {"cancellations", COUNTER, counts[COUNT_CANCELLATIONS], "Calls given up or timed out."},
        {"rejections", COUNTER, counts[COUNT_REJECTIONS], "Calls told to try again later."},
        {"uploaded_bytes", COUNTER, counts[COUNT_UPLOADED_BYTES], "File contents received."},
        {"workers", GAUGE, settings->workers, "Cores that compiles may use."},
        {"compiles", COUNTER, counts[COUNT_COMPILES], "Compiles begun."},
        {"compiles_running", GAUGE, counts[COUNT_COMPILES_RUNNING], "Compiles that have a worker."},
        {"compiles_queued", GAUGE, counts[COUNT_COMPILES_QUEUED], "Compiles waiting for a worker."},
        {"queue_limit", GAUGE, settings->limits.queue, "Compiles that may wait."},
        {"kernels_compiled", COUNTER, counts[COUNT_KERNELS_COMPILED], "Kernels that went to cc."},
        {"kernels_reused", COUNTER, counts[COUNT_KERNELS_REUSED], "Kernels taken from the cache."},
        {"cache_artifacts", GAUGE, cache.entries[CACHE_ARTIFACT], "Artifacts stored."},
        {"cache_kernels", GAUGE, cache.entries[CACHE_KERNEL], "Kernels stored."},
        {"cache_graph_hashes", GAUGE, cache.entries[CACHE_GRAPH_HASH], "Graph hashes stored."},
        {"cache_bytes", GAUGE, cache.bytes, "The size of what is stored."},
        {"cache_limit_bytes", GAUGE, cache_examine(settings->cache).limit, "The cache's cap."},
        {"evictions", COUNTER, cache.evictions, "Entries evicted to make room."},
        {"uptime_seconds", GAUGE, (uv_now(server->loop) - server->start_time) / 1000,
         "Time since the daemon started."},
    };
    size_t count = sizeof list / sizeof *list;
    memcpy(measures, list, sizeof list);
    return tenant ? count : count + measure_daemon(server, measures + count);
}

// The newest comes first.
static size_t describe_failures(const struct history *history, uint64_t now,
                                kiln_v1_StatsResponse_Failure failures[HISTORY_SIZE]) {
    size_t count = 0;
    for (; count < HISTORY_SIZE && count < history->count; count++) {
        const struct incident *incident =
            &history->incidents[(history->count - 1 - count) % HISTORY_SIZE];
        failures[count] = (kiln_v1_StatsResponse_Failure){
            .request = wire_string(incident->request),
            .client = wire_string(incident->client),
            .method = wire_string(incident->method),
            .status = wire_string(grpc_status_name(incident->status)),
            .message = wire_string(incident->message),
            .seconds_ago = (now - incident->time) / 1000,
        };
    }
    return count;
}

void answer_stats(struct call *call, struct wire_bytes message) {
    (void)message;
    const struct server *server = call->connection->server;
    const struct tenant *tenant = call_view(call);
    struct measure measures[MAX_MEASURES];
    kiln_v1_StatsResponse_Counter counters[MAX_MEASURES];
    size_t count = take_measures(server, tenant, measures);
    for (size_t i = 0; i < count; i++)
        counters[i] =
            (kiln_v1_StatsResponse_Counter){wire_string(measures[i].name), measures[i].value};
    kiln_v1_StatsResponse_Job jobs[MAX_LISTED_JOBS];
    kiln_v1_StatsResponse_Failure failures[HISTORY_SIZE];
    const struct history *history = tenant ? &tenant->history : &server->service->history;
    kiln_v1_StatsResponse response = {
        .version = wire_string(KILN_VERSION),
        .counters = WIRE_LIST(counters, count),
        .jobs = WIRE_LIST(jobs, jobs_describe(server->service, tenant, jobs, MAX_LISTED_JOBS)),
        .recent_failures =
            WIRE_LIST(failures, describe_failures(history, uv_now(server->loop), failures)),
    };
    call_reply(call, kiln_v1_StatsResponse_fields, &response);
}
