// kiln compile: a model in, an artifact out.
#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/depfile.h"
#include "client/cli/dump.h"
#include "client/cli/journal.h"
#include "client/cli/model_options.h"
#include "proto/cpu_features.h"

#include <inttypes.h>
#include <string.h>

struct compile {
    kiln_request *request;
    const char *output, *depfile, *depfile_target;
    struct dump dump;
    kiln_result *result;
};

static bool perform(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error) {
    struct compile *compile = user;
    compile->result = kiln_compile(client, request, compile->output, error);
    return dump_finish(&compile->dump, compile->result ? error : NULL) && compile->result;
}

static void print_summary(const struct compile *compile, uint64_t milliseconds) {
    const kiln_result *result = compile->result;
    fprintf(stderr,
            "%s: cache %s in %.2f s; %" PRIu64 " bytes of weights, %" PRIu64 " of workspace\n",
            compile->output, kiln_result_cache(result), (double)milliseconds / 1000,
            kiln_result_weight_bytes(result), kiln_result_workspace_bytes(result));
}

static void print_footprint(const struct compile *compile) {
    printf("flash: %" PRIu64 " bytes of weights, and the code\n"
           "RAM: %" PRIu64 " bytes of workspace, and the inputs, outputs and stack\n",
           kiln_result_weight_bytes(compile->result), kiln_result_workspace_bytes(compile->result));
}

// The output's name never chooses its form.
static void warn_of_misleading_name(const struct compile *compile) {
    const char *suffix = strrchr(compile->output, '.');
    if (!suffix || (strcmp(suffix, ".a") != 0 && strcmp(suffix, ".c") != 0) ||
        strcmp(kiln_result_file(compile->result, 0), compile->output) != 0)
        return;
    char text[KILN_MESSAGE_SIZE];
    snprintf(text, sizeof text, "'%s' is a shared object, whatever its name\n  add --emit %s",
             compile->output, suffix + 1);
    console_print_diagnostic(KILN_SEVERITY_WARNING, text);
}

static void report(const struct compile *compile, const struct arguments *arguments,
                   uint64_t milliseconds) {
    const char *target = arguments_value(arguments, "target");
    bool quiet = arguments_value(arguments, "quiet");
    if (!quiet && !arguments_value(arguments, "emit"))
        warn_of_misleading_name(compile);
    journal_append(compile->result, milliseconds);
    if (arguments_value(arguments, "json"))
        journal_print(compile->result, milliseconds, stdout);
    else if (!quiet && target && is_bare_metal_target(target))
        print_footprint(compile);
    else if (!quiet && console_is_interactive())
        print_summary(compile, milliseconds);
}

static bool compile_and_report(struct compile *compile, const struct arguments *arguments,
                               struct kiln_error *error) {
    uint64_t start = clock_milliseconds();
    struct submission submission = {.request = compile->request,
                                    .perform = perform,
                                    .user = compile,
                                    .quiet = arguments_value(arguments, "quiet"),
                                    .heeds_local_flags = true};
    if (compile->dump.folder)
        kiln_request_on_dump(compile->request, dump_write, &compile->dump);
    bool done = daemon_submit(arguments, submission, error) &&
                (!compile->depfile || depfile_write(compile->depfile, compile->depfile_target,
                                                    compile->request, compile->result, error));
    if (done)
        report(compile, arguments, clock_milliseconds() - start);
    return done;
}

static bool check_depfile(const struct compile *compile, struct kiln_error *error) {
    const char *target = compile->depfile_target;
    if (!compile->depfile)
        return !target || fail(error, KILN_MISUSED, "--depfile-target needs --depfile");
    return depfile_check(compile->depfile, target ? target : compile->output, compile->request,
                         error);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    const char *name = arguments_value(arguments, "name"), *pin = arguments_value(arguments, "pin");
    struct compile compile = {
        .request = model_request(arguments, error),
        .output = arguments_value(arguments, "output"),
        .depfile = arguments_value(arguments, "depfile"),
        .depfile_target = arguments_value(arguments, "depfile-target"),
        .dump.folder = arguments_value(arguments, "dump"),
    };
    bool done = compile.request &&
                (!name || kiln_request_add_option(compile.request, "name", name, error)) &&
                (!pin || kiln_request_pin_compiler(compile.request, pin, error)) &&
                check_depfile(&compile, error) && compile_and_report(&compile, arguments, error);
    kiln_result_free(compile.result);
    kiln_request_free(compile.request);
    return done;
}

static const struct flag artifact_flags[] = {
    {.name = "output",
     .letter = 'o',
     .value = "OUT",
     .required = true,
     .help = "the binary's path, or the folder for C source"},
    {.name = "emit",
     .value = "so|a|c",
     .help = "a shared object (the default), a static archive or C source"},
    {.name = "name",
     .value = "NAME",
     .help = "the prefix of the symbols, as in NAME_run; default model"},
    {.name = "pin", .value = "IDENTITY", .help = "accept only this compiler, as --json names it"},
    {.name = "depfile",
     .value = "FILE",
     .help = "list the files that were read, as a rule for Make or Ninja"},
    {.name = "depfile-target",
     .value = "NAME",
     .help = "that rule's target; default the first output"},
    {0},
};

static const struct flag report_flags[] = {
    {.name = "json", .help = "print the key, the cache's answer and sizes as one object"},
    {.name = "dump",
     .value = "DIR",
     .help = "write the program after each stage; compiles even if cached"},
    {.name = "quiet", .letter = 'q', .help = "print no progress and no warnings"},
    {0},
};

const struct command compile_command = {
    .name = "compile",
    .summary = "compile a model to a shared object, a static archive or C source",
    .usage = "MODEL -o OUT [FLAGS]",
    .description =
        "Compiles an ONNX or TFLite model, or fetches the result from the cache. A binary gets a\n"
        "header of the same stem beside it. C source is NAME.h, NAME.c and NAME_weights.c in OUT.\n"
        "A failure leaves old outputs as they were, and an unchanged one is not rewritten.",
    .examples =
        "  kiln compile resnet.onnx -o build/libresnet.so --name resnet\n"
        "  kiln compile resnet.onnx -o resnet.a --emit a --target x86-64-v3 --dim batch=1..8\n"
        "  kiln compile kws.tflite -o src/kws --name kws --target cortex-m4 --backend cmsis-nn\n"
        "  kiln compile vad.onnx -o vad.so --bind sr=16000 --server farm:7433 --json",
    .flags = {artifact_flags, model_flags, report_flags, daemon_flags, local_flags},
    .first_operand = "MODEL",
    .run = run,
};
