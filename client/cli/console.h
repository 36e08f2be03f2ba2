// What a user sees on standard error: diagnostics always, and progress on a terminal.
#ifndef KILN_CLIENT_CLI_CONSOLE_H
#define KILN_CLIENT_CLI_CONSOLE_H

#include "client/lib/kiln.h"

struct console {
    bool quiet; // no warnings and no progress
    bool line_drawn;
    uint64_t drawn_at;
    char stage[32];
    char **errors; // held back, because a call that fails may be tried again
    size_t error_count;
};

// Whether a person is watching.
bool console_is_interactive(void);

// Shows the request's progress and diagnostics, until console_detach.
void console_attach(struct console *console, kiln_request *request, bool quiet);

// For the start of each try.
void console_forget_errors(struct console *console);

// Erases the progress line. After a failure, given as `error`, prints the daemon's errors, and
// empties a message that only repeats one.
void console_detach(struct console *console, kiln_request *request, struct kiln_error *error);

// A model's names reach the terminal in messages, so all but line ends and tabs is escaped.
void console_print_diagnostic(enum kiln_severity severity, const char *text);

#endif
