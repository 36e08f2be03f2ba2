// Fetches reports, and prints them.
#include "client/cli/reporting.h"

#include "client/base/error.h"
#include "client/base/staged_file.h"
#include "client/cli/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

// What the page draws.
static const char page_analyses[] = "cost,shapes,fusion,memory,liveness,steps";

const struct flag output_flags[] = {
    {.name = "format",
     .value = "FORMAT",
     .help = "one of those above; default the suffix of FILE, or table"},
    {.name = "table",
     .value = "NAME",
     .help = "print another table: nodes, values, steps, summary, ..."},
    {.name = "output",
     .letter = 'o',
     .value = "FILE",
     .help = "write there, not to standard output"},
    {0},
};

static const char *format_of(const struct arguments *arguments) {
    static const char *const suffixes[][2] = {{".csv", "csv"},
                                              {".jsonl", "jsonl"},
                                              {".dot", "dot"},
                                              {".html", "html"},
                                              {".json", "trace"}};
    const char *format = arguments_value(arguments, "format");
    const char *output = arguments_value(arguments, "output");
    const char *suffix = output ? strrchr(output, '.') : NULL;
    for (size_t i = 0; !format && suffix && i < sizeof suffixes / sizeof *suffixes; i++)
        if (strcasecmp(suffix, suffixes[i][0]) == 0)
            format = suffixes[i][1];
    return format ? format : "table";
}

bool check_format(const struct arguments *arguments, const char *formats,
                  struct kiln_error *error) {
    const char *format = format_of(arguments);
    for (const char *at = formats; *at; at += *at == '|') {
        size_t length = strcspn(at, "|");
        if (strlen(format) == length && strncmp(at, format, length) == 0)
            return true;
        at += length;
    }
    if (!arguments_value(arguments, "format"))
        return fail(error, KILN_MISUSED,
                    "the suffix of '%s' stands for the format %s, which this command lacks\n"
                    "  add --format %s",
                    arguments_value(arguments, "output"), format, formats);
    return fail(error, KILN_MISUSED, "--format needs %s, not '%s'", formats, format);
}

static void add_names(FILE *list, const char *names) {
    fprintf(list, "%s%s", *names && ftell(list) > 0 ? "," : "", names);
}

static char *list_analyses(const struct arguments *arguments, const char *fallback,
                           const char *needed) {
    char *names = NULL;
    size_t size;
    FILE *list = open_memstream(&names, &size);
    if (!list)
        return NULL;
    add_names(list, needed); // first, since its columns say what each row is
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (strcmp(arguments->flags[i].flag->name, "analysis") == 0)
            add_names(list, arguments->flags[i].value);
    if (strcmp(format_of(arguments), "html") == 0)
        add_names(list, page_analyses);
    else if (!arguments_value(arguments, "analysis"))
        add_names(list, fallback);
    fclose(list);
    return names;
}

struct fetch {
    char *analyses;
    kiln_report *report;
};

static bool perform(kiln_client *client, const kiln_request *request, void *user,
                    struct kiln_error *error) {
    struct fetch *fetch = user;
    fetch->report = kiln_analyze(client, request, fetch->analyses, error);
    return fetch->report != NULL;
}

kiln_report *fetch_report(const struct arguments *arguments, kiln_request *request,
                          const char *fallback, const char *needed, struct kiln_error *error) {
    struct fetch fetch = {.analyses = list_analyses(arguments, fallback, needed)};
    struct submission submission = {.request = request, .perform = perform, .user = &fetch};
    if (fetch.analyses || fail_memory(error))
        daemon_submit(arguments, submission, error);
    free(fetch.analyses);
    return fetch.report;
}

bool print_report(const struct arguments *arguments, const kiln_report *report,
                  struct kiln_error *error) {
    char *text = kiln_report_format(report, format_of(arguments),
                                    arguments_value(arguments, "table"), error);
    const char *path = arguments_value(arguments, "output");
    if (text && !path)
        fputs(text, stdout);
    bool done = text && (!path || staged_file_save(path, text, strlen(text), error));
    kiln_text_free(text);
    return done;
}
