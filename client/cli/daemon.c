// Reads the flags and the variable that say which daemon to use, and for how long to wait.
#include "client/cli/daemon.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/cli/private_daemon.h"

#include <stdlib.h>

const struct flag daemon_flags[] = {
    {.name = "server",
     .value = "ADDRESS",
     .help = "HOST:PORT or unix:PATH; default $KILN_SERVER, else a private daemon"},
    {.name = "timeout", .value = "SECONDS", .help = "give up after this long, with status 3"},
    {0},
};

static const char *named_address(const struct arguments *arguments) {
    const char *address = arguments_value(arguments, "server");
    address = address ? address : getenv("KILN_SERVER");
    return address && address[0] ? address : NULL;
}

static bool perform(const struct arguments *arguments, struct call call,
                    bool (*privately)(const struct call *call, struct kiln_error *error),
                    struct kiln_error *error) {
    uint64_t timeout = 0;
    if (!arguments_duration(arguments, "timeout", &timeout, error))
        return false;
    call.deadline = timeout ? clock_milliseconds() + timeout : 0;
    call_catch_signals();
    const char *address = named_address(arguments);
    if (address ? call_at(address, &call, error) : privately(&call, error))
        return true;
    if (error->status == KILN_TIMED_OUT && timeout)
        error_set(error, KILN_TIMED_OUT, "timed out after %s seconds\n  allow more with --timeout",
                  arguments_value(arguments, "timeout"));
    return false;
}

bool daemon_call(const struct arguments *arguments, struct call call, struct kiln_error *error) {
    return perform(arguments, call, private_daemon_call, error);
}

bool daemon_start(const struct arguments *arguments, struct kiln_error *error) {
    bool done =
        perform(arguments, (struct call){.perform = call_probe}, private_daemon_start, error);
    if (done && named_address(arguments))
        puts(named_address(arguments));
    return done;
}

bool daemon_stop(const struct arguments *arguments, struct kiln_error *error) {
    return perform(arguments, (struct call){.perform = call_stop}, private_daemon_stop, error);
}
