// Sends a query's one request, and hands each response to its reader.
#include "client/lib/query.h"

#include "client/base/error.h"

#include <stdlib.h>

bool query_reject_malformed(struct query *query) {
    return stream_reject(&query->stream, "a malformed message");
}

static bool produce(void *user) {
    struct query *query = user;
    stream_finish(&query->stream);
    return stream_send(&query->stream, query->request_fields, query->request ? query->request : "");
}

static bool consume(void *user, struct wire_bytes response) {
    struct query *query = user;
    if (query->answered && !query->is_streamed)
        return stream_reject(&query->stream, "two answers to one question");
    query->answered = true;
    return !query->read || (query->read(query, response) &&
                            (!query->list->is_incomplete || fail_memory(query->stream.error)));
}

// Another daemon's answer wouldn't continue this one's.
static bool start_over(void *user) {
    const struct query *query = user;
    return !query->answered;
}

bool query_ask(struct query *query, kiln_client *client, const char *path,
               struct kiln_error *error) {
    query->stream = (struct stream){.handler = {path, query, produce, consume, start_over,
                                                .is_for_one_daemon = !query->suits_any_daemon},
                                    .error = error};
    return client_begin(client, error) && client_call(client, &query->stream) &&
           (query->answered || query->is_streamed || stream_reject(&query->stream, "no answer"));
}

kiln_list *query_run(struct query *query, kiln_client *client, const char *path,
                     struct kiln_error *error) {
    struct kiln_error ignored;
    query->list = calloc(1, sizeof *query->list);
    if ((query->list || fail_memory(error)) &&
        query_ask(query, client, path, error ? error : &ignored))
        return query->list;
    kiln_list_free(query->list);
    return NULL;
}

bool query_read_each(struct query *query, struct wire_list messages,
                     bool (*read)(kiln_list *list, struct wire_bytes message)) {
    for (struct wire_bytes message; wire_next(&messages, &message);)
        if (!read(query->list, message))
            return query_reject_malformed(query);
    return true;
}
