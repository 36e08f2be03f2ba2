// Keeps a connection from call to call, and tries a call again while the daemon is busy.
#include "client/lib/client.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/lib/connection.h"
#include "client/lib/credentials.h"
#include "client/lib/dial.h"
#include "proto/quantity.h"

#include <stdlib.h>

enum {
    DEFAULT_PATIENCE_MILLISECONDS = 60000,
    FIRST_PAUSE_MILLISECONDS = 100,
    LONGEST_PAUSE_MILLISECONDS = 10000,
};

struct kiln_client {
    char *name;
    struct address address;
    struct waiter waiter;
    struct credentials credentials;
    uint64_t patience;             // in milliseconds
    struct connection *connection; // or null
};

const char *kiln_version(void) {
    return KILN_VERSION;
}

static void disconnect(kiln_client *client) {
    connection_close(client->connection);
    client->connection = NULL;
}

static bool read_environment(kiln_client *client, struct kiln_error *error) {
    const char *patience = getenv("KILN_RETRY_SECONDS");
    uint64_t seconds = DEFAULT_PATIENCE_MILLISECONDS / 1000;
    if (patience && *patience && (!quantity_parse_time(patience, &seconds) || seconds > INT32_MAX))
        return fail(error, KILN_MISUSED, "KILN_RETRY_SECONDS must be a whole number of seconds");
    client->patience = 1000 * seconds;
    return kiln_client_set_token(client, getenv("KILN_TOKEN"), error) &&
           kiln_client_set_tls(client, getenv("KILN_TLS_CA"), getenv("KILN_TLS_CERT"),
                               getenv("KILN_TLS_KEY"), error);
}

kiln_client *kiln_client_open(const char *address, struct kiln_error *error) {
    struct address parsed;
    const char *fault = address ? address_parse(address, &parsed) : "it is null";
    if (fault) {
        error_set(error, KILN_MISUSED, "bad address '%s': %s", address ? address : "", fault);
        return NULL;
    }
    kiln_client *client = calloc(1, sizeof *client);
    if (!(client || fail_memory(error)) || !waiter_open(&client->waiter, error)) {
        free(client);
        return NULL;
    }
    client->address = parsed;
    client->name = strdup(address);
    if ((client->name || fail_memory(error)) && read_environment(client, error))
        return client;
    kiln_client_close(client);
    return NULL;
}

void kiln_client_close(kiln_client *client) {
    if (!client)
        return;
    disconnect(client);
    waiter_close(&client->waiter);
    credentials_release(&client->credentials);
    free(client->name);
    free(client);
}

bool kiln_client_set_token(kiln_client *client, const char *token, struct kiln_error *error) {
    return credentials_set_token(&client->credentials, token, error);
}

bool kiln_client_set_tls(kiln_client *client, const char *authorities, const char *certificate,
                         const char *key, struct kiln_error *error) {
    disconnect(client);
    return credentials_set_tls(&client->credentials, authorities, certificate, key, error);
}

void kiln_client_set_patience(kiln_client *client, uint64_t milliseconds) {
    client->patience = milliseconds;
}

void kiln_client_set_timeout(kiln_client *client, uint64_t milliseconds) {
    client->waiter.timeout = milliseconds;
}

void kiln_client_cancel(kiln_client *client) {
    waiter_cancel(&client->waiter);
}

const struct waiter *client_waiter(const kiln_client *client) {
    return &client->waiter;
}

static bool connect_if_needed(kiln_client *client, struct kiln_error *error) {
    if (client->connection && connection_is_usable(client->connection))
        return true;
    disconnect(client);
    SSL *tls = NULL;
    if (client->address.is_secure &&
        !(tls = credentials_start_tls(&client->credentials, client->address.host, error)))
        return false;
    int peer = dial(&client->address, client->name, &client->waiter, error);
    if (peer < 0) {
        SSL_free(tls);
        return false;
    }
    client->connection = connection_open(peer, tls, client->name);
    return client->connection || fail_memory(error);
}

bool client_begin(kiln_client *client, struct kiln_error *error) {
    waiter_begin_call(&client->waiter);
    return waiter_check(&client->waiter, error) && connect_if_needed(client, error);
}

static struct stream_headers describe_call(const kiln_client *client) {
    uint64_t now = clock_milliseconds(), deadline = client->waiter.deadline;
    const char *scheme_end = strstr(client->name, "//");
    return (struct stream_headers){
        .scheme = client->address.is_secure ? "https" : "http",
        .authority = client->address.is_unix ? "localhost"
                     : scheme_end            ? scheme_end + 2
                                             : client->name,
        .authorization = client->credentials.authorization,
        .timeout = deadline == NEVER ? 0
                   : deadline > now  ? deadline - now
                                     : 1,
    };
}

static bool try_call(kiln_client *client, struct stream *stream) {
    if (!connect_if_needed(client, stream->error))
        return false;
    struct stream_headers headers = describe_call(client);
    bool driven = connection_drive(client->connection, stream, &headers, &client->waiter);
    // Hanging up is also what tells the daemon to drop a cancelled call's work.
    if (!driven || !stream->has_status)
        disconnect(client);
    return driven && stream_check_outcome(stream, client->name);
}

// The longer of the daemon's hint and the backoff, and up to half as much again, so that clients
// that were refused together don't come back together.
static uint64_t choose_pause(uint64_t hint, uint64_t backoff) {
    uint64_t pause = hint > backoff ? hint : backoff;
    pause = pause < LONGEST_PAUSE_MILLISECONDS ? pause : LONGEST_PAUSE_MILLISECONDS;
    return pause + (clock_nanoseconds() * UINT64_C(0x9e3779b97f4a7c15) >> 32) % (pause / 2);
}

bool client_call(kiln_client *client, struct stream *stream) {
    uint64_t waited = 0;
    for (uint64_t backoff = FIRST_PAUSE_MILLISECONDS; !try_call(client, stream);) {
        uint64_t pause = choose_pause(stream->retry_milliseconds, backoff);
        uint64_t until = clock_milliseconds() + pause;
        waited += pause;
        if (!stream->retry_milliseconds || stream->error->status != KILN_UNAVAILABLE ||
            waited > client->patience || until >= client->waiter.deadline)
            return false;
        disconnect(client);
        if (!waiter_wait(&client->waiter, -1, 0, until, &(short){0}, stream->error))
            return false;
        backoff *= backoff < LONGEST_PAUSE_MILLISECONDS ? 2 : 1;
        *stream = (struct stream){.handler = stream->handler, .error = stream->error};
        if (stream->handler.rewind)
            stream->handler.rewind(stream->handler.user);
    }
    return true;
}

bool client_await_hangup(kiln_client *client, struct kiln_error *error) {
    bool waited = connection_await_hangup(client->connection, &client->waiter, error);
    disconnect(client);
    return waited;
}
