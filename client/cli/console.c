// Prints diagnostics, and keeps one line of progress below them.
#include "client/cli/console.h"

#include "client/base/clock.h"
#include "client/base/terminal_text.h"
#include "proto/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REDRAW_MILLISECONDS = 100 };

static const char erase_line[] = "\r\033[K";

static void write_lines(FILE *stream, const char *text) {
    while (*text) {
        size_t size = strcspn(text, "\n\t");
        write_terminal_span(stream, text, size);
        text += size;
        if (*text)
            putc(*text++, stream);
    }
}

void console_print_diagnostic(enum kiln_severity severity, const char *text) {
    char *shown = NULL;
    size_t size;
    FILE *lines = open_memstream(&shown, &size);
    if (lines) {
        write_lines(lines, text);
        fclose(lines);
    }
    // One call, so that the lines of parallel jobs don't mix.
    fprintf(stderr, "%s: %s\n", severity == KILN_SEVERITY_ERROR ? "error" : "warning",
            shown ? shown : "out of memory");
    free(shown);
}

static void erase_progress(struct console *console) {
    if (console->line_drawn)
        fputs(erase_line, stderr);
    console->line_drawn = false;
}

static bool hold_error(struct console *console, const char *text) {
    char **errors = reallocarray(console->errors, console->error_count + 1, sizeof *errors);
    if (!errors)
        return false;
    console->errors = errors;
    errors[console->error_count] = strdup(text);
    if (!errors[console->error_count])
        return false;
    console->error_count++;
    return true;
}

static void on_diagnostic(void *user, enum kiln_severity severity, const char *text) {
    struct console *console = user;
    if (severity == KILN_SEVERITY_ERROR ? hold_error(console, text) : console->quiet)
        return;
    erase_progress(console);
    console_print_diagnostic(severity, text);
}

static void on_progress(void *user, const char *stage, uint64_t done, uint64_t total) {
    struct console *console = user;
    uint64_t now = clock_milliseconds();
    if (console->line_drawn && strcmp(stage, console->stage) == 0 &&
        now - console->drawn_at < REDRAW_MILLISECONDS)
        return;
    snprintf(console->stage, sizeof console->stage, "%s", stage);
    fputs(erase_line, stderr);
    write_terminal_text(stderr, console->stage);
    if (total > 1)
        fprintf(stderr, " %.0f%%", 100.0 * (double)done / (double)total);
    console->line_drawn = true;
    console->drawn_at = now;
}

bool console_is_interactive(void) {
    return isatty(STDERR_FILENO) && strcmp(environment_value("TERM", ""), "dumb") != 0;
}

void console_attach(struct console *console, kiln_request *request, bool quiet) {
    *console = (struct console){.quiet = quiet};
    kiln_request_on_diagnostic(request, on_diagnostic, console);
    if (!quiet && console_is_interactive())
        kiln_request_on_progress(request, on_progress, console);
}

void console_forget_errors(struct console *console) {
    while (console->error_count > 0)
        free(console->errors[--console->error_count]);
    free(console->errors);
    console->errors = NULL;
}

void console_detach(struct console *console, kiln_request *request, struct kiln_error *error) {
    kiln_request_on_diagnostic(request, NULL, NULL);
    kiln_request_on_progress(request, NULL, NULL);
    erase_progress(console);
    for (size_t i = 0; error && i < console->error_count; i++) {
        console_print_diagnostic(KILN_SEVERITY_ERROR, console->errors[i]);
        if (strncmp(error->message, console->errors[i], sizeof error->message - 1) == 0)
            error->message[0] = '\0';
    }
    console_forget_errors(console);
}
