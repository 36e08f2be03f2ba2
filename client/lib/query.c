// The calls that carry no model: Stats, Targets and Stop.
#include "client/base/error.h"
#include "client/lib/client.h"
#include "proto/kiln.pb.h"

#include <stdlib.h>

struct list_entry {
    char *name, *text;
    uint64_t number;
};

struct kiln_list {
    struct list_entry *entries;
    size_t count;
};

// A call with an empty request and one response.
struct query {
    struct stream stream;
    const pb_msgdesc_t *request_fields;
    bool (*read)(struct query *query, struct wire_bytes response);
    kiln_list *list;
    bool answered;
};

static char *copy_text(struct wire_bytes bytes) {
    return strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);
}

static bool add_entry(struct query *query, struct wire_bytes name, const struct wire_bytes *text,
                      uint64_t number) {
    kiln_list *list = query->list;
    struct list_entry *entries = reallocarray(list->entries, list->count + 1, sizeof *entries);
    if (!entries)
        return fail_memory(query->stream.error);
    list->entries = entries;
    struct list_entry *entry = &entries[list->count++];
    *entry = (struct list_entry){copy_text(name), text ? copy_text(*text) : NULL, number};
    return (entry->name && (entry->text || !text)) || fail_memory(query->stream.error);
}

static bool reject_malformed(struct query *query) {
    return stream_reject(&query->stream, "a malformed message");
}

static bool read_stats(struct query *query, struct wire_bytes bytes) {
    kiln_v1_StatsResponse response;
    kiln_v1_StatsResponse_Counter counter;
    if (!wire_decode(bytes, kiln_v1_StatsResponse_fields, &response))
        return reject_malformed(query);
    bool added = add_entry(query, wire_string("version"), &response.version, 0);
    while (added && wire_next(&response.counters, &bytes))
        added = wire_decode(bytes, kiln_v1_StatsResponse_Counter_fields, &counter)
                    ? add_entry(query, counter.name, NULL, counter.value)
                    : reject_malformed(query);
    return added;
}

static bool read_targets(struct query *query, struct wire_bytes bytes) {
    kiln_v1_TargetsResponse response;
    kiln_v1_TargetsResponse_Target target;
    if (!wire_decode(bytes, kiln_v1_TargetsResponse_fields, &response))
        return reject_malformed(query);
    bool added = true;
    while (added && wire_next(&response.targets, &bytes))
        added = wire_decode(bytes, kiln_v1_TargetsResponse_Target_fields, &target)
                    ? add_entry(query, target.name, &target.description, 0)
                    : reject_malformed(query);
    return added;
}

static bool produce(void *user) {
    struct query *query = user;
    const char no_fields = 0;
    stream_finish(&query->stream);
    return stream_send(&query->stream, query->request_fields, &no_fields);
}

static bool consume(void *user, struct wire_bytes response) {
    struct query *query = user;
    if (query->answered)
        return stream_reject(&query->stream, "two answers to one question");
    query->answered = true;
    return !query->read || query->read(query, response);
}

static bool ask(struct query *query, kiln_client *client, const char *path,
                struct kiln_error *error) {
    query->stream = (struct stream){.handler = {path, query, produce, consume}, .error = error};
    return client_begin(client, error) && client_call(client, &query->stream) &&
           (query->answered || stream_reject(&query->stream, "no answer"));
}

static kiln_list *ask_for_list(struct query *query, kiln_client *client, const char *path,
                               struct kiln_error *error) {
    struct kiln_error ignored;
    query->list = calloc(1, sizeof *query->list);
    if ((query->list || fail_memory(error)) && ask(query, client, path, error ? error : &ignored))
        return query->list;
    kiln_list_free(query->list);
    return NULL;
}

kiln_list *kiln_stats(kiln_client *client, struct kiln_error *error) {
    struct query query = {.request_fields = kiln_v1_StatsRequest_fields, .read = read_stats};
    return ask_for_list(&query, client, "/kiln.v1.Compiler/Stats", error);
}

kiln_list *kiln_targets(kiln_client *client, struct kiln_error *error) {
    struct query query = {.request_fields = kiln_v1_TargetsRequest_fields, .read = read_targets};
    return ask_for_list(&query, client, "/kiln.v1.Compiler/Targets", error);
}

bool kiln_stop(kiln_client *client, struct kiln_error *error) {
    struct kiln_error ignored;
    error = error ? error : &ignored;
    struct query query = {.request_fields = kiln_v1_StopRequest_fields};
    return ask(&query, client, "/kiln.v1.Compiler/Stop", error) &&
           client_await_hangup(client, error);
}

size_t kiln_list_count(const kiln_list *list) {
    return list->count;
}

const char *kiln_list_name(const kiln_list *list, size_t index) {
    return index < list->count ? list->entries[index].name : NULL;
}

const char *kiln_list_text(const kiln_list *list, size_t index) {
    return index < list->count ? list->entries[index].text : NULL;
}

uint64_t kiln_list_number(const kiln_list *list, size_t index) {
    return index < list->count ? list->entries[index].number : 0;
}

void kiln_list_free(kiln_list *list) {
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++) {
        free(list->entries[i].name);
        free(list->entries[i].text);
    }
    free(list->entries);
    free(list);
}
