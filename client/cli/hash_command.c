// kiln hash: prints a model's graph hash.
#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"

struct hash {
    kiln_request *request;
    struct console console;
    char hex[KILN_HASH_SIZE];
};

static bool perform(kiln_client *client, void *user, struct kiln_error *error) {
    struct hash *hash = user;
    console_forget_errors(&hash->console);
    return kiln_hash(client, hash->request, hash->hex, error);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    struct hash hash = {.request = model_request(arguments, error)};
    if (!hash.request)
        return false;
    console_attach(&hash.console, hash.request, false);
    bool done = daemon_call(arguments, (struct call){.perform = perform, .user = &hash}, error);
    console_finish(&hash.console, done ? NULL : error);
    if (done)
        puts(hash.hex);
    kiln_request_free(hash.request);
    return done;
}

const struct command hash_command = {
    .name = "hash",
    .summary = "print a model's graph hash",
    .usage = "MODEL [FLAGS]",
    .description =
        "Prints a hash of what the model computes. Node order, internal names, metadata and the\n"
        "encoding of tensors don't change it; a weight, an attribute or an input's name does.",
    .examples = "  kiln hash resnet.onnx\n"
                "  [ \"$(kiln hash old.onnx)\" = \"$(kiln hash new.onnx)\" ] && echo same model",
    .flags = {library_flags, daemon_flags},
    .first_operand = "MODEL",
    .run = run,
};
