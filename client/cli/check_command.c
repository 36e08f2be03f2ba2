// kiln check: lists what keeps a model from compiling.
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"

static bool perform(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error) {
    (void)user;
    return kiln_check(client, request, error);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    kiln_request *request = model_request(arguments, error);
    bool done = request &&
                daemon_submit(arguments,
                              (struct submission){.request = request, .perform = perform}, error);
    if (done)
        puts("no obstacles");
    kiln_request_free(request);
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
