// Reads the files that an operator writes for the daemon, a line at a time. Any thread may call.
#ifndef KILN_STORAGE_LINES_H
#define KILN_STORAGE_LINES_H

#include "storage/error.h"

// Gets a line that isn't empty, without its comment and the spaces around it, and may change it.
// Returns NULL, or what is wrong.
typedef const char *line_reader(void *user, char *line);

// An error says PATH:LINE: and then what is wrong. It never quotes the line, which may be secret.
bool read_lines(const char *path, line_reader *reader, void *user, struct storage_error *error);

// Cuts the first word from `*rest`, which moves on to the next. Past the last, words are empty.
char *take_word(char **rest);
// Returns `text` without the spaces around it.
char *trim(char *text);

#endif
