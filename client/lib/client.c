// Keeps a connection from call to call, and tries a call again if its daemon is busy or has gone.
#include "client/lib/client.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/lib/connection.h"
#include "client/lib/credentials.h"
#include "client/lib/dial.h"
#include "proto/environment.h"
#include "proto/quantity.h"

#include <stdlib.h>

enum { DEFAULT_PATIENCE_MILLISECONDS = 60000, SILENCE_MILLISECONDS = 60000 };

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
    const char *patience = environment_value("KILN_RETRY_SECONDS", NULL);
    uint64_t seconds = DEFAULT_PATIENCE_MILLISECONDS / 1000;
    if (patience && (!quantity_parse_time(patience, &seconds) || seconds > INT32_MAX))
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
    client->connection = connection_open(peer, tls, client->name, SILENCE_MILLISECONDS);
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

static bool try_call(kiln_client *client, struct stream *stream, enum setback *setback) {
    bool is_established = false, done = false;
    if (connect_if_needed(client, stream->error)) {
        struct stream_headers headers = describe_call(client);
        bool driven = connection_drive(client->connection, stream, &headers, &client->waiter);
        is_established = stream->ended || connection_is_established(client->connection);
        // Hanging up is also what tells the daemon to drop a cancelled call's work.
        if (!driven || !stream->has_status)
            disconnect(client);
        done = driven && stream_check_outcome(stream, client->name);
    }
    if (!done)
        *setback = is_established                              ? stream_setback(stream)
                   : stream->error->status == KILN_UNAVAILABLE ? SETBACK_UNREACHABLE
                                                               : SETBACK_FINAL;
    return done;
}

// A Unix socket has one daemon behind it, and often a caller that is waiting to start the next.
static bool may_fail_over(const kiln_client *client, const struct stream *stream) {
    return !client->address.is_unix && !stream->handler.is_for_one_daemon;
}

bool client_call(kiln_client *client, struct stream *stream) {
    struct retry retry = {.patience = client->patience};
    for (enum setback setback; !try_call(client, stream, &setback);) {
        if (setback != SETBACK_BUSY && !may_fail_over(client, stream))
            return false;
        uint64_t pause = retry_choose_pause(&retry, setback, stream->retry_milliseconds);
        uint64_t until = clock_milliseconds() + pause;
        if (!pause || until >= client->waiter.deadline ||
            !stream->handler.rewind(stream->handler.user))
            return false;
        disconnect(client);
        *stream = (struct stream){.handler = stream->handler, .error = stream->error};
        if (!waiter_wait(&client->waiter, -1, 0, until, &(short){0}, stream->error))
            return false;
    }
    return true;
}

bool client_await_hangup(kiln_client *client, struct kiln_error *error) {
    bool waited = connection_await_hangup(client->connection, &client->waiter, error);
    disconnect(client);
    return waited;
}
