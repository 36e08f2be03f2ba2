// A call that carries no model: one request, and responses that are read into a list.
#ifndef KILN_CLIENT_LIB_QUERY_H
#define KILN_CLIENT_LIB_QUERY_H

#include "client/lib/client.h"
#include "client/lib/list.h"

struct query {
    const pb_msgdesc_t *request_fields;
    const void *request; // null for an empty one
    bool (*read)(struct query *query, struct wire_bytes response);
    void *user;
    bool is_streamed;      // there may be any number of responses
    bool suits_any_daemon; // it changes nothing, so another may answer if this one goes away

    struct stream stream;
    kiln_list *list;
    bool answered;
};

// For a query without `read`, and so without a list.
bool query_ask(struct query *query, kiln_client *client, const char *path,
               struct kiln_error *error);

// Returns the list, or NULL. `error` may be null.
kiln_list *query_run(struct query *query, kiln_client *client, const char *path,
                     struct kiln_error *error);

// These are for `read`. A reader of one message returns false if that is malformed.
bool query_reject_malformed(struct query *query);
bool query_read_each(struct query *query, struct wire_list messages,
                     bool (*read)(kiln_list *list, struct wire_bytes message));

#endif
