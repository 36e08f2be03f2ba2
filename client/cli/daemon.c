// Reads the flags and the variable that say which daemon to use, and for how long to wait.
#include "client/cli/daemon.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/cli/console.h"
#include "client/cli/private_daemon.h"
#include "proto/environment.h"

#include <string.h>

typedef bool local_call(const struct call *call, struct kiln_error *error);

const struct flag daemon_flags[] = {
    {.name = "server",
     .value = "ADDRESS",
     .help = "HOST:PORT or unix:PATH; default $KILN_SERVER, else a private daemon"},
    {.name = "timeout", .value = "SECONDS", .help = "give up after this long, with status 3"},
    {0},
};

const struct flag local_flags[] = {
    {.name = "no-daemon", .help = "use no server and no cache folder, and leave only the outputs"},
    {.name = "fallback",
     .value = "local|none",
     .help = "what to do if the server gives no artifact; default $KILN_FALLBACK"},
    {0},
};

static const char *setting(const struct arguments *arguments, const char *flag,
                           const char *variable) {
    const char *value = arguments_value(arguments, flag);
    return value ? value : environment_value(variable, NULL);
}

static const char *named_address(const struct arguments *arguments) {
    return arguments_value(arguments, "no-daemon") ? NULL
                                                   : setting(arguments, "server", "KILN_SERVER");
}

// Even a refusal may be the server's alone: it may let us only read, or have another compiler.
static bool fall_back(const struct kiln_error *error) {
    if (error->status != KILN_REFUSED && error->status != KILN_UNAVAILABLE &&
        error->status != KILN_FAILED)
        return false;
    char text[KILN_MESSAGE_SIZE + 64];
    snprintf(text, sizeof text, "compiling locally, as the server gave no artifact: %.*s",
             (int)strcspn(error->message, "\n"), error->message);
    console_print_diagnostic(KILN_SEVERITY_WARNING, text);
    return true;
}

static bool perform(const struct arguments *arguments, struct call call, local_call *privately,
                    bool may_fall_back, struct kiln_error *error) {
    uint64_t timeout = 0;
    if (!arguments_duration(arguments, "timeout", &timeout, error))
        return false;
    call.deadline = timeout ? clock_milliseconds() + timeout : 0;
    call_catch_signals();
    const char *address = named_address(arguments);
    if (address && call_at(address, &call, error))
        return true;
    if ((!address || (may_fall_back && fall_back(error))) && privately(&call, error))
        return true;
    if (error->status == KILN_TIMED_OUT && timeout)
        error_set(error, KILN_TIMED_OUT, "timed out after %s seconds\n  allow more with --timeout",
                  arguments_value(arguments, "timeout"));
    return false;
}

bool daemon_call(const struct arguments *arguments, struct call call, struct kiln_error *error) {
    return perform(arguments, call, private_daemon_call, false, error);
}

static bool call_anywhere(const struct arguments *arguments, struct call call,
                          struct kiln_error *error) {
    bool is_hermetic = arguments_value(arguments, "no-daemon");
    if (is_hermetic && arguments_value(arguments, "server"))
        return fail(error, KILN_MISUSED, "--no-daemon and --server exclude each other");
    if (is_hermetic)
        return perform(arguments, call, private_daemon_call_once, false, error);
    const char *fallback = setting(arguments, "fallback", "KILN_FALLBACK");
    bool may_fall_back = fallback && strcmp(fallback, "local") == 0;
    if (fallback && !may_fall_back && strcmp(fallback, "none") != 0)
        return fail(error, KILN_MISUSED,
                    "--fallback or KILN_FALLBACK needs local or none, not '%s'", fallback);
    return perform(arguments, call, private_daemon_call, may_fall_back, error);
}

struct shown_submission {
    struct submission submission;
    struct console console;
};

static bool try_submission(kiln_client *client, void *user, struct kiln_error *error) {
    struct shown_submission *shown = user;
    const struct submission *submission = &shown->submission;
    console_forget_errors(&shown->console);
    return submission->perform(client, submission->request, submission->user, error);
}

bool daemon_submit(const struct arguments *arguments, struct submission submission,
                   struct kiln_error *error) {
    struct shown_submission shown = {.submission = submission};
    struct call call = {.perform = try_submission, .user = &shown};
    console_attach(&shown.console, submission.request, submission.quiet);
    bool done = submission.heeds_local_flags ? call_anywhere(arguments, call, error)
                                             : daemon_call(arguments, call, error);
    console_detach(&shown.console, submission.request, done ? NULL : error);
    return done;
}

bool daemon_start(const struct arguments *arguments, struct kiln_error *error) {
    bool done = perform(arguments, (struct call){.perform = call_probe}, private_daemon_start,
                        false, error);
    if (done && named_address(arguments))
        puts(named_address(arguments));
    return done;
}

bool daemon_stop(const struct arguments *arguments, struct kiln_error *error) {
    return perform(arguments, (struct call){.perform = call_stop}, private_daemon_stop, false,
                   error);
}
