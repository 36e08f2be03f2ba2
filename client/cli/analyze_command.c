// kiln analyze: prints what the compiler knows about a model.
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"
#include "client/cli/reporting.h"

#include <string.h>

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    if (!check_format(arguments, "table|csv|jsonl|dot|html", error))
        return false;
    const char *table = arguments_value(arguments, "table");
    kiln_request *request = model_request(arguments, error);
    kiln_report *report = NULL;
    if (request)
        report = fetch_report(arguments, request, "cost",
                              table && strcmp(table, "steps") == 0 ? "steps" : "", error);
    bool done = report && print_report(arguments, report, error);
    kiln_report_free(report);
    kiln_request_free(request);
    return done;
}

static const struct flag flags[] = {
    {.name = "analysis", .value = "NAME[,NAME...]", .help = "see above; default cost; repeats"},
    {.name = "emit", .value = "so|a|c", .help = "the artifact to describe; default so"},
    {0},
};

const struct command analyze_command = {
    .name = "analyze",
    .summary = "show a model's shapes, cost, memory, ranges, fusion and more",
    .usage = "MODEL [FLAGS]",
    .description =
        "Prints the analyses as one table, with a row for each node or value. It compiles "
        "nothing.\n\n"
        "  shapes      each value's type and sizes\n"
        "  cost        multiply-adds, parameters and bytes\n"
        "  liveness    the steps during which each buffer is in use\n"
        "  memory      offsets in the workspace, and what is live at its peak\n"
        "  ranges      bounds on each value's elements, and on integer accumulators\n"
        "  fusion      the kernel that each node ends in, and why a kernel stops\n"
        "  control     branches, loops, their bounds, and what decides them\n"
        "  steps       the schedule: a row for each kernel\n"
        "  partition   what a back end takes, and why it leaves the rest\n"
        "  cuts        where the model can be split in two\n"
        "  dominators  the nodes that all data passes before and after each one\n"
        "  attributes  attributes with their defaults, and digests of the weights\n"
        "  calls       which function calls which\n\n"
        "The formats are table, csv, jsonl, dot for Graphviz, and html for a page that stands "
        "alone.",
    .examples = "  kiln analyze resnet.onnx --analysis cost,fusion\n"
                "  kiln analyze bert.onnx --dim seq=1..512 --analysis memory --format csv\n"
                "  kiln analyze kws.onnx --target cortex-m4 --format html -o kws.html",
    .flags = {flags, output_flags, model_flags, daemon_flags},
    .first_operand = "MODEL",
    .run = run,
};
