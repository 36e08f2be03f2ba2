// The conversation that the calls with a model share: digests first, files on request, and reports
// along the way. What differs between methods is left to `on_answer`.
#ifndef KILN_CLIENT_LIB_EXCHANGE_H
#define KILN_CLIENT_LIB_EXCHANGE_H

#include "client/lib/client.h"
#include "client/lib/request.h"

struct exchange {
    const char *path; // of the method
    const kiln_request *request;
    const char *default_target; // for a request that names none, or null
    struct wire_list held_digests;
    struct wire_bytes analyses;
    // Gets each response that is not an upload, progress, a diagnostic or a dump. May be null.
    bool (*on_answer)(void *user, const kiln_v1_CompileResponse *response,
                      struct kiln_error *error);
    // Undoes `on_answer`, before the call starts over. May be null.
    void (*forget_answers)(void *user);
    void *user;
    uint64_t uploaded_bytes; // set by the run
    bool met_damage;         // likewise: the daemon found its copy damaged, and will build another
};

// The caller has begun the client's call.
bool exchange_run(struct exchange *exchange, kiln_client *client, struct kiln_error *error);

// Passes progress to the request's callback, if it has one.
void exchange_report_progress(const kiln_request *request, const char *stage, uint64_t done,
                              uint64_t total);

#endif
