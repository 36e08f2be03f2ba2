// What the commands that print a report share.
#ifndef KILN_CLIENT_CLI_REPORTING_H
#define KILN_CLIENT_CLI_REPORTING_H

#include "client/cli/command.h"
#include "client/report/kiln_report.h"

extern const struct flag output_flags[]; // --format, --table and --output

// Checks --format against `formats`, as in "table|csv", before any work is done.
bool check_format(const struct arguments *arguments, const char *formats, struct kiln_error *error);

// Asks the daemon for the analyses that --analysis names, or else `fallback`, and for `needed`.
// Both are lists, and may be empty. The caller frees the report.
kiln_report *fetch_report(const struct arguments *arguments, kiln_request *request,
                          const char *fallback, const char *needed, struct kiln_error *error);

// To --output, or else to standard output.
bool print_report(const struct arguments *arguments, const kiln_report *report,
                  struct kiln_error *error);

#endif
