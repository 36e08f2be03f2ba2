// The calls about the daemon itself: Stats, Targets and Stop.
#include "client/lib/query.h"
#include "proto/kiln.pb.h"

static bool read_job(kiln_list *list, struct wire_bytes bytes) {
    kiln_v1_StatsResponse_Job job;
    if (!wire_decode(bytes, kiln_v1_StatsResponse_Job_fields, &job))
        return false;
    kiln_list *row = list_add_row(list, "jobs");
    list_add_text(row, "request", job.request);
    list_add_text(row, "namespace", job.namespace);
    list_add_text(row, "client", job.client);
    list_add_text(row, "stage", job.stage);
    list_add_number(row, "seconds", job.seconds);
    list_add_number(row, "waiters", job.waiters);
    return true;
}

static bool read_failure(kiln_list *list, struct wire_bytes bytes) {
    kiln_v1_StatsResponse_Failure failure;
    if (!wire_decode(bytes, kiln_v1_StatsResponse_Failure_fields, &failure))
        return false;
    kiln_list *row = list_add_row(list, "recent_failures");
    list_add_text(row, "request", failure.request);
    list_add_number(row, "seconds_ago", failure.seconds_ago);
    list_add_text(row, "client", failure.client);
    list_add_text(row, "method", failure.method);
    list_add_text(row, "status", failure.status);
    list_add_text(row, "message", failure.message);
    return true;
}

static bool read_counter(kiln_list *list, struct wire_bytes bytes) {
    kiln_v1_StatsResponse_Counter counter;
    if (!wire_decode(bytes, kiln_v1_StatsResponse_Counter_fields, &counter))
        return false;
    list_add(list, counter.name, NULL, counter.value);
    return true;
}

static bool read_target(kiln_list *list, struct wire_bytes bytes) {
    kiln_v1_TargetsResponse_Target target;
    if (!wire_decode(bytes, kiln_v1_TargetsResponse_Target_fields, &target))
        return false;
    list_add(list, target.name, &target.description, 0);
    return true;
}

static bool read_stats(struct query *query, struct wire_bytes bytes) {
    kiln_v1_StatsResponse response;
    if (!wire_decode(bytes, kiln_v1_StatsResponse_fields, &response))
        return query_reject_malformed(query);
    list_add_text(query->list, "version", response.version);
    return query_read_each(query, response.counters, read_counter) &&
           query_read_each(query, response.jobs, read_job) &&
           query_read_each(query, response.recent_failures, read_failure);
}

static bool read_targets(struct query *query, struct wire_bytes bytes) {
    kiln_v1_TargetsResponse response;
    return wire_decode(bytes, kiln_v1_TargetsResponse_fields, &response)
               ? query_read_each(query, response.targets, read_target)
               : query_reject_malformed(query);
}

kiln_list *kiln_stats(kiln_client *client, struct kiln_error *error) {
    struct query query = {.request_fields = kiln_v1_StatsRequest_fields,
                          .read = read_stats,
                          .suits_any_daemon = true};
    return query_run(&query, client, "/kiln.v1.Compiler/Stats", error);
}

kiln_list *kiln_targets(kiln_client *client, struct kiln_error *error) {
    struct query query = {.request_fields = kiln_v1_TargetsRequest_fields,
                          .read = read_targets,
                          .suits_any_daemon = true};
    return query_run(&query, client, "/kiln.v1.Compiler/Targets", error);
}

bool kiln_stop(kiln_client *client, struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    struct query query = {.request_fields = kiln_v1_StopRequest_fields};
    return query_ask(&query, client, "/kiln.v1.Compiler/Stop", error) &&
           client_await_hangup(client, error);
}
