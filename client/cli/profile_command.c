// kiln profile: runs two instrumented builds of a model, one for its times and one for its values.
#include "client/base/error.h"
#include "client/base/path.h"
#include "client/base/terminal_text.h"
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"
#include "client/cli/reporting.h"
#include "client/cli/seeded_inputs.h"
#include "client/cli/timing.h"
#include "client/report/cells.h"

#include <unistd.h>

struct build {
    char path[PATH_MAX];
    kiln_result *result;
};

static bool perform(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error) {
    struct build *build = user;
    build->result = kiln_compile(client, request, build->path, error);
    return build->result != NULL;
}

// The analysis has shown the warnings already. The files go as soon as the artifact is open.
static bool open_build(const struct arguments *arguments, kiln_request *request, const char *probe,
                       struct runner *runner, struct kiln_error *error) {
    char folder[PATH_MAX];
    if (!kiln_request_add_option(request, "probe", probe, error) ||
        !path_make_temporary_folder(folder, error))
        return false;
    struct build build = {0};
    struct submission submission = {
        .request = request, .perform = perform, .user = &build, .quiet = true};
    bool done = path_format(build.path, error, "%s/%s.so", folder, probe) &&
                daemon_submit(arguments, submission, error);
    struct arguments own = *arguments;
    own.operands = (const char *[]){build.path};
    done = done && runner_open(runner, &own, error);
    for (size_t i = 0; build.result && kiln_result_file(build.result, i); i++)
        unlink(kiln_result_file(build.result, i));
    rmdir(folder);
    kiln_result_free(build.result);
    return done;
}

// --dim went to the compiler, so made-up inputs are as large as they can be.
static bool set_inputs(const struct arguments *arguments, struct runner *runner,
                       struct kiln_error *error) {
    return arguments->operand_count > 1 ? runner_read_inputs(runner, arguments, error)
                                        : seed_inputs(runner, &(struct arguments){0}, error);
}

static void warn_of_nan(const kiln_report *report) {
    const char *place = text_at(kiln_report_find(report, "summary", "first_nan"), 0);
    if (!*place)
        return;
    fputs("warning: the first NaN is in ", stderr);
    write_terminal_text(stderr, place);
    putc('\n', stderr);
}

// The steps and the trace have nothing on values.
static bool wants_values(const struct arguments *arguments) {
    const char *table = arguments_value(arguments, "table"),
               *format = arguments_value(arguments, "format");
    return !arguments_value(arguments, "no-values") && !(table && same_text(table, "steps")) &&
           !(format && same_text(format, "trace"));
}

static bool take_profile(const struct arguments *arguments, kiln_request *request,
                         struct timing timing, kiln_report *report, struct kiln_error *error) {
    struct runner timed = {0}, observed = {0};
    bool observes = wants_values(arguments);
    bool done = open_build(arguments, request, "steps", &timed, error) &&
                set_inputs(arguments, &timed, error) &&
                (!observes || open_build(arguments, request, "values", &observed, error));
    call_release_signals();
    bool is_ready = done;
    size_t count = is_ready ? timed.descriptor->input_count : 0;
    done = is_ready &&
           kiln_profile_steps(report, timed.session, timed.views, count, timing.min_runs,
                              timing.max_runs > timing.min_runs ? timing.milliseconds : 0, error) &&
           (!observes || kiln_profile_values(report, observed.session, timed.views, count, error));
    if (is_ready && !done && error->status == KILN_REFUSED && arguments->operand_count == 1)
        error_append(error, "\n  its inputs were made up; give it files of real ones");
    runner_close(&timed);
    runner_close(&observed);
    warn_of_nan(report);
    return done;
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    struct timing timing;
    if (!check_format(arguments, "table|csv|jsonl|dot|html|trace", error) ||
        !timing_read(&timing, arguments, error))
        return false;
    kiln_request *request = model_request(arguments, error);
    kiln_report *report = NULL;
    if (request && kiln_request_add_option(request, "emit", "so", error))
        report = fetch_report(arguments, request, "fusion", "steps", error);
    bool done = report && take_profile(arguments, request, timing, report, error) &&
                print_report(arguments, report, error);
    kiln_report_free(report);
    kiln_request_free(request);
    return done;
}

static const struct flag flags[] = {
    {.name = "analysis",
     .value = "NAME[,NAME...]",
     .help = "add these, as 'kiln analyze' does; default fusion"},
    {.name = "no-values", .help = "take only the times, which saves a compile"},
    {0},
};

const struct command profile_command = {
    .name = "profile",
    .summary = "time each kernel of a model, and observe its values",
    .usage = "MODEL [INPUT...] [FLAGS]",
    .description =
        "Compiles the model with probes, and runs it here. It gives each kernel's time, GFLOP/s "
        "and\nbandwidth, each value's least and greatest element, the first NaN, and how often "
        "each branch\nand loop ran. Inputs are as for 'kiln run'; with none, it makes them up as "
        "'kiln bench' does.\n\n"
        "A kernel's time stands beside the node that does most of its work; --table steps has a "
        "row\nfor each kernel. The formats are table, csv, jsonl, dot, html, and trace for "
        "Chrome or Perfetto.",
    .examples = "  kiln profile resnet.onnx --table steps\n"
                "  kiln profile resnet.onnx image.npy --analysis cost,ranges --format csv\n"
                "  kiln profile bert.onnx --dim seq=128 --format html -o bert.html",
    .flags = {flags, timing_flags, output_flags, model_flags, runner_flags, daemon_flags},
    .first_operand = "MODEL",
    .more_operands = true,
    .run = run,
};
