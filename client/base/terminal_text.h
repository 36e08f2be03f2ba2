// Writes a user's text so that it stays on its line, and can't command a terminal.
#ifndef KILN_CLIENT_BASE_TERMINAL_TEXT_H
#define KILN_CLIENT_BASE_TERMINAL_TEXT_H

#include <stdio.h>

// Escapes control characters and malformed UTF-8. Returns the columns that the text takes, as far
// as the thread's locale knows. With a null stream it only measures.
size_t write_terminal_text(FILE *stream, const char *text);
// The same for the start of a text, up to a boundary between characters.
size_t write_terminal_span(FILE *stream, const char *text, size_t size);

#endif
