// kiln diff: says why two models have different graph hashes.
#include "client/base/error.h"
#include "client/base/terminal_text.h"
#include "client/cli/daemon.h"
#include "client/cli/model_options.h"
#include "client/cli/reporting.h"
#include "client/report/cells.h"

enum { MAX_SHOWN = 10 };

static kiln_report *describe_model(const struct arguments *arguments, size_t operand,
                                   struct kiln_error *error) {
    struct arguments own = *arguments;
    own.operands += operand;
    kiln_request *request = model_request(&own, error);
    kiln_report *report = request ? fetch_report(&own, request, "", "attributes", error) : NULL;
    kiln_request_free(request);
    if (!report && error->status == KILN_REFUSED && !error->message[0])
        error_set(error, KILN_REFUSED, "cannot compare '%s'", own.operands[0]);
    return report;
}

static void print_cell(const char *before, const kiln_report *report, const char *column,
                       size_t row) {
    fputs(before, stdout);
    write_terminal_text(stdout, text_at(kiln_report_find(report, "differences", column), row));
}

// As in "node 3 'fc' (Gemm): attribute 'alpha' differs", and a line for each model.
static void print_difference(const kiln_report *report, size_t row) {
    const char *first = text_at(kiln_report_find(report, "differences", "first_node"), row),
               *second = text_at(kiln_report_find(report, "differences", "second_node"), row);
    write_terminal_text(stdout, *first ? first : second);
    if (same_text(text_at(kiln_report_find(report, "differences", "kind"), row), "node")) {
        printf(": only the %s model has it\n", *first ? "first" : "second");
        return;
    }
    print_cell(*first || *second ? ": " : "", report, "subject", row);
    print_cell(" differs\n  - ", report, "first", row);
    print_cell("\n  + ", report, "second", row);
    if (*first && *second && !same_text(first, second))
        print_cell(", in ", report, "second_node", row);
    putchar('\n');
}

static void print_differences(const struct arguments *arguments, kiln_report *const models[2],
                              const kiln_report *report) {
    size_t count = row_count(report, "differences");
    for (size_t i = 0; i < 2; i++) {
        printf("%s %s  ",
               count == 0 ? "="
               : i == 0   ? "-"
                          : "+",
               text_at(kiln_report_find(models[i], "summary", "graph_hash"), 0));
        write_terminal_text(stdout, arguments->operands[i]);
        putchar('\n');
    }
    puts(count == 0 ? "the models have the same graph hash" : "");
    for (size_t row = 0; row < count && row < MAX_SHOWN; row++)
        print_difference(report, row);
    if (count > MAX_SHOWN)
        printf("and %zu more, which --format csv lists\n", count - MAX_SHOWN);
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    if (arguments->operand_count != 2)
        return fail(error, KILN_MISUSED, "kiln diff needs two models\n  usage: kiln diff %s",
                    diff_command.usage);
    if (!check_format(arguments, "table|csv|jsonl", error))
        return false;
    kiln_report *models[2] = {describe_model(arguments, 0, error)};
    models[1] = models[0] ? describe_model(arguments, 1, error) : NULL;
    kiln_report *report = models[1] ? kiln_diff(models[0], models[1], error) : NULL;
    bool done = report != NULL;
    if (done && arguments_value(arguments, "format"))
        done = print_report(arguments, report, error);
    else if (done)
        print_differences(arguments, models, report);
    kiln_report_free(report);
    kiln_report_free(models[0]);
    kiln_report_free(models[1]);
    return done;
}

static const struct flag flags[] = {
    {.name = "format", .value = "table|csv|jsonl", .help = "list every difference, one to a row"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "say why two models have different graph hashes",
    .usage = "MODEL MODEL [FLAGS]",
    .description =
        "Shows the first nodes, attributes, weights, inputs and outputs that differ, in the order "
        "in\nwhich the first model runs. What the graph hash ignores, such as names and the order "
        "of\nnodes, is no difference. The status is 0 whether or not there is any.",
    .examples = "  kiln diff yesterday.onnx today.onnx\n"
                "  kiln diff base.onnx tuned.onnx --format csv",
    .flags = {flags, library_flags, daemon_flags},
    .first_operand = "MODEL",
    .more_operands = true,
    .run = run,
};
