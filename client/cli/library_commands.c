// kiln link, kiln resolve and kiln convert.
#include "client/base/error.h"
#include "client/cli/daemon.h"
#include "client/cli/lists.h"
#include "client/cli/model_options.h"

#include <string.h>

struct fetch {
    kiln_document *(*call)(kiln_client *, const kiln_request *, struct kiln_error *);
    kiln_request *request;
    kiln_document *document;
};

static bool perform(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error) {
    struct fetch *fetch = user;
    fetch->document = fetch->call(client, request, error);
    return fetch->document != NULL;
}

// Saves the document as the output if there is one, and otherwise prints it as a table.
static bool deliver(const struct arguments *arguments, struct fetch *fetch,
                    struct kiln_error *error) {
    const char *output = arguments_value(arguments, "output");
    struct submission submission = {.request = fetch->request, .perform = perform, .user = fetch};
    bool done = daemon_submit(arguments, submission, error);
    if (done && output)
        done = kiln_document_save(fetch->document, output, error);
    else if (done)
        print_tab_separated(kiln_document_bytes(fetch->document));
    kiln_document_free(fetch->document);
    return done;
}

static bool add_link_options(kiln_request *request, const struct arguments *arguments,
                             struct kiln_error *error) {
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const char *value = arguments->flags[i].value;
        if (strcmp(arguments->flags[i].flag->name, "exclude") != 0)
            continue;
        if (!strstr(value, "::") || !strstr(value, "::")[2])
            return fail(error, KILN_MISUSED,
                        "--exclude needs DOMAIN::NAME, such as acme::Blur, not '%s'", value);
        if (!kiln_request_add_option(request, "exclude", value, error))
            return false;
    }
    return !arguments_value(arguments, "standard") ||
           kiln_request_add_option(request, "standard", "1", error);
}

static bool run_on_model(const struct arguments *arguments, struct fetch fetch,
                         struct kiln_error *error) {
    fetch.request = model_request(arguments, error);
    bool done = fetch.request && add_link_options(fetch.request, arguments, error) &&
                deliver(arguments, &fetch, error);
    kiln_request_free(fetch.request);
    return done;
}

static bool run_link(const struct arguments *arguments, struct kiln_error *error) {
    return run_on_model(arguments, (struct fetch){.call = kiln_link}, error);
}

static bool run_resolve(const struct arguments *arguments, struct kiln_error *error) {
    return run_on_model(arguments, (struct fetch){.call = kiln_resolve}, error);
}

static bool run_convert(const struct arguments *arguments, struct kiln_error *error) {
    const char *form = arguments_value(arguments, "form");
    const char *suffix = strrchr(arguments_value(arguments, "output"), '.');
    if (form && strcmp(form, "text") != 0 && strcmp(form, "binary") != 0)
        return fail(error, KILN_MISUSED, "--form needs text or binary, not '%s'", form);
    if (!form)
        form = suffix && strcmp(suffix, ".onnx") == 0 ? "binary" : "text";
    struct fetch fetch = {.call = kiln_convert, .request = kiln_request_new(error)};
    bool done = fetch.request &&
                kiln_request_add_library_file(fetch.request, arguments->operands[0], error) &&
                kiln_request_add_option(fetch.request, "form", form, error) &&
                check_output(arguments, fetch.request, error) && deliver(arguments, &fetch, error);
    kiln_request_free(fetch.request);
    return done;
}

static const struct flag document_flags[] = {
    {.name = "output",
     .letter = 'o',
     .value = "OUT",
     .required = true,
     .help = "the file to write"},
    {0},
};

static const struct flag link_flags[] = {
    {.name = "exclude",
     .value = "DOMAIN::NAME",
     .help = "leave this operator as a bare call; repeats"},
    {.name = "standard", .help = "also include definitions of standard operators, such as Relu"},
    {0},
};

static const struct flag convert_flags[] = {
    {.name = "form",
     .value = "text|binary",
     .help = "the form to write; default binary if OUT ends in .onnx"},
    {0},
};

const struct command link_command = {
    .name = "link",
    .summary = "write a model with the functions that it needs",
    .usage = "MODEL --lib FILE... -o OUT.onnx [FLAGS]",
    .description =
        "Writes a standard ONNX model whose functions are just those that it calls, taken from\n"
        "the model and the libraries. A tensor expression stays a call, with a warning.",
    .examples = "  kiln link net.onnx --lib ops.kiln -o linked.onnx\n"
                "  kiln link net.onnx --lib ops.kiln --exclude acme::Blur -o linked.onnx",
    .flags = {document_flags, library_flags, link_flags, daemon_flags},
    .first_operand = "MODEL",
    .run = run_link,
};

const struct command resolve_command = {
    .name = "resolve",
    .summary = "show which definition each operator gets",
    .usage = "MODEL [--lib FILE]... [FLAGS]",
    .description =
        "Lists each operator that the model or its functions call, where its definition comes\n"
        "from, and which others that hides. The model's own functions come first, then each\n"
        "library in order, and then the built-ins.",
    .examples = "  kiln resolve net.onnx --lib mine.kiln --lib base.onnx",
    .flags = {library_flags, link_flags, daemon_flags},
    .first_operand = "MODEL",
    .run = run_resolve,
};

const struct command convert_command = {
    .name = "convert",
    .summary = "write a library as text or as binary",
    .usage = "LIBRARY -o OUT [FLAGS]",
    .description =
        "Writes a library's definitions in either form. The binary form is an ONNX model that\n"
        "has only functions. Any ONNX model may be the input, and gives its functions.",
    .examples = "  kiln convert ops.kiln -o ops.onnx\n"
                "  kiln convert exported.onnx -o ops.kiln",
    .flags = {document_flags, convert_flags, daemon_flags},
    .first_operand = "LIBRARY",
    .run = run_convert,
};
