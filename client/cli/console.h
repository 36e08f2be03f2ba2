// What a user sees on standard error: diagnostics always, and progress on a terminal.
#ifndef KILN_CLIENT_CLI_CONSOLE_H
#define KILN_CLIENT_CLI_CONSOLE_H

#include "client/lib/kiln.h"

struct console {
    bool quiet;       // no warnings
    bool interactive; // a person is watching, and wants progress
    bool line_drawn;
    uint64_t drawn_at;
    char stage[32];
    char first_error[KILN_MESSAGE_SIZE];
};

// Shows the request's progress and diagnostics. The console must outlive the request's calls.
void console_attach(struct console *console, kiln_request *request, bool quiet);

// Erases the progress line. If `error` is not null and only repeats a diagnostic, empties it.
void console_finish(struct console *console, struct kiln_error *error);

void console_print_diagnostic(enum kiln_severity severity, const char *text);

#endif
