// Writes the daemon's log.
#include "server/jobs/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_line(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *next = line; *next; next++)
        if ((unsigned char)*next < ' ' || *next == '\x7f')
            *next = ' ';
    fprintf(stderr, "kilnd: %s\n", line);
}
