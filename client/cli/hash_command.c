// kiln hash: prints a model's graph hash.
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"

static bool perform(kiln_client *client, const kiln_request *request, void *hex,
                    struct kiln_error *error) {
    return kiln_hash(client, request, hex, error);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    char hex[KILN_HASH_SIZE];
    struct submission hash = {
        .request = model_request(arguments, error), .perform = perform, .user = hex};
    bool done = hash.request && daemon_submit(arguments, hash, error);
    if (done)
        puts(hex);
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
