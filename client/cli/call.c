// Connects signals and the deadline to libkiln's cancellation and timeout.
#include "client/cli/call.h"

#include "client/base/clock.h"
#include "client/base/error.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

enum { PAUSE_MILLISECONDS = 10 };

static volatile sig_atomic_t caught_signal;
static _Atomic(kiln_client *) active_client;

static void on_signal(int number) {
    kiln_client *client = active_client;
    caught_signal = number;
    if (client)
        kiln_client_cancel(client);
}

static void handle_signals(void (*handler)(int)) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    // A second signal kills at once, for the few waits that can't be cancelled, such as DNS.
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND}, inherited;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void call_catch_signals(void) {
    handle_signals(on_signal);
}

void call_release_signals(void) {
    handle_signals(SIG_DFL);
    call_reraise_signal();
}

void call_reraise_signal(void) {
    if (caught_signal)
        raise(caught_signal);
}

// Gives the milliseconds that remain, or 0 for a call without a deadline.
static bool check_time_left(const struct call *call, uint64_t *left, struct kiln_error *error) {
    uint64_t now = clock_milliseconds();
    if (caught_signal)
        return fail(error, KILN_CANCELLED, "cancelled");
    if (call->deadline && now >= call->deadline)
        return fail(error, KILN_TIMED_OUT, "timed out");
    *left = call->deadline ? call->deadline - now : 0;
    return true;
}

bool call_probe(kiln_client *client, void *user, struct kiln_error *error) {
    (void)user;
    kiln_list *stats = kiln_stats(client, error);
    kiln_list_free(stats);
    return stats != NULL;
}

bool call_stop(kiln_client *client, void *user, struct kiln_error *error) {
    (void)user;
    return kiln_stop(client, error);
}

bool call_at(const char *address, const struct call *call, struct kiln_error *error) {
    kiln_client *client = kiln_client_open(address, error);
    if (!client)
        return false;
    active_client = client;
    uint64_t left;
    bool done = check_time_left(call, &left, error);
    if (done) {
        kiln_client_set_timeout(client, left);
        done = call->perform(client, call->user, error);
    }
    active_client = NULL;
    kiln_client_close(client);
    return done;
}

bool call_pause(const struct call *call, int descriptor, struct kiln_error *error) {
    uint64_t left;
    poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, PAUSE_MILLISECONDS);
    return check_time_left(call, &left, error);
}
