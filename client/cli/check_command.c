// kiln check: lists what keeps a model from compiling.
#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"

struct check {
    kiln_request *request;
    struct console console;
};

static bool perform(kiln_client *client, void *user, struct kiln_error *error) {
    struct check *check = user;
    console_forget_errors(&check->console);
    return kiln_check(client, check->request, error);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    struct check check = {.request = model_request(arguments, error)};
    if (!check.request)
        return false;
    console_attach(&check.console, check.request, false);
    bool done = daemon_call(arguments, (struct call){.perform = perform, .user = &check}, error);
    console_finish(&check.console, done ? NULL : error);
    if (done)
        puts("no obstacles");
    kiln_request_free(check.request);
    return done;
}

const struct command check_command = {
    .name = "check",
    .summary = "list every obstacle to compiling a model",
    .usage = "MODEL [FLAGS]",
    .description =
        "Lists all that keeps the model from compiling with these flags, each with its nodes and\n"
        "the way out. It compiles nothing. The status is 0 if there is no obstacle, and 1 if any.",
    .examples = "  kiln check detector.onnx\n"
                "  kiln check bert.onnx --dim batch=1 --dim seq=1..512",
    .flags = {model_flags, daemon_flags},
    .first_operand = "MODEL",
    .run = run,
};
