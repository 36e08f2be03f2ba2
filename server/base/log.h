// The daemon's log, on standard error: a line for each event, as text or as JSON.
//
// Any thread may call. Nothing waits for a slow reader: a line that can't be written at once is
// dropped and counted. A client's text can't forge a line or a field.
#ifndef KILN_SERVER_BASE_LOG_H
#define KILN_SERVER_BASE_LOG_H

#include <stdint.h>

enum log_level { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR };
enum log_format { LOG_AS_TEXT, LOG_AS_JSON };

// A field whose text is empty is left out.
struct log_field {
    const char *name;
    const char *text; // or null for a number
    uint64_t number;
};

#define LOG_TEXT(name, text) \
    { name, text, 0 }
#define LOG_NUMBER(name, number) \
    { name, NULL, number }
#define LOG_FIELDS(...) ((const struct log_field[]){__VA_ARGS__, {0}})

// Before there is a second thread.
void log_configure(enum log_format format, enum log_level threshold);

// Names the request that this thread's lines are about, or none. The id is borrowed.
void log_set_request(const char *id);

// `fields` may be null.
void log_event(enum log_level level, const char *message, const struct log_field *fields);
__attribute__((format(printf, 2, 3))) void log_line(enum log_level level, const char *format, ...);

uint64_t log_dropped_lines(void);

#endif
