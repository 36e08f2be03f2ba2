// Writes the daemon's log.
#include "server/base/log.h"

#include "server/base/failure.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

// A pipe that has any room takes PIPE_BUF bytes whole. Texts stop short of that, so that the names
// and numbers after them still fit.
enum { LINE_SIZE = PIPE_BUF, TEXT_END = LINE_SIZE - 1024 };

struct line {
    char bytes[LINE_SIZE];
    size_t size;
};

static enum log_format chosen_format;
static enum log_level chosen_threshold = LEVEL_INFO;
static _Thread_local const char *current_request;
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint_least64_t dropped_lines;

void log_configure(enum log_format format, enum log_level threshold) {
    chosen_format = format;
    chosen_threshold = threshold;
}

void log_set_request(const char *id) {
    current_request = id;
}

uint64_t log_dropped_lines(void) {
    return dropped_lines;
}

__attribute__((format(printf, 2, 3))) static void add(struct line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t room = LINE_SIZE - line->size;
    size_t size = (size_t)vsnprintf(line->bytes + line->size, room, format, arguments);
    va_end(arguments);
    line->size += size < room ? size : room - 1;
}

// Within quotes, with JSON's escapes in both formats. Outside them, control characters are spaces.
static void add_text(struct line *line, const char *text, bool quoted) {
    const char *end = text + strlen(text), *valid_end = text;
    add(line, "%s", quoted ? "\"" : "");
    for (; text < end && (line->size < TEXT_END || (text < valid_end && (*text & 0xc0) == 0x80));
         text++) {
        if (text >= valid_end)
            valid_end = text + valid_text_length(text, (size_t)(end - text));
        unsigned char byte = text < valid_end ? (unsigned char)*text : '?';
        bool is_control = byte < ' ' || byte == 0x7f;
        if (quoted && (byte == '"' || byte == '\\' || byte == '\n'))
            add(line, "\\%c", byte == '\n' ? 'n' : byte);
        else if (quoted && is_control)
            add(line, "\\u%04x", byte);
        else
            line->bytes[line->size++] = (char)(is_control ? ' ' : byte);
    }
    add(line, "%s", quoted ? "\"" : "");
}

static bool is_plain_word(const char *text) {
    while (*text > ' ' && *text < 0x7f && !strchr("\"\\=", *text))
        text++;
    return !*text;
}

static void add_field(struct line *line, const struct log_field *field) {
    bool is_json = chosen_format == LOG_AS_JSON;
    if (field->text && !field->text[0])
        return;
    add(line, is_json ? ",\"%s\":" : " %s=", field->name);
    if (field->text)
        add_text(line, field->text, is_json || !is_plain_word(field->text));
    else
        add(line, "%" PRIu64, field->number);
}

static void add_opening(struct line *line, enum log_level level) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    struct timespec now;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &(struct tm){0}));
    add(line,
        chosen_format == LOG_AS_JSON ? "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":"
                                     : "%s.%03ldZ %s: ",
        date, now.tv_nsec / 1000000, names[level]);
}

static void emit(const struct line *line) {
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    pthread_mutex_lock(&output_lock);
    bool written = poll(&output, 1, 0) == 1 && write(output.fd, line->bytes, line->size) > 0;
    pthread_mutex_unlock(&output_lock);
    dropped_lines += !written;
}

void log_event(enum log_level level, const char *message, const struct log_field *fields) {
    if (level < chosen_threshold)
        return;
    struct line line;
    line.size = 0;
    add_opening(&line, level);
    add_text(&line, message, chosen_format == LOG_AS_JSON);
    if (current_request)
        add_field(&line, &(struct log_field)LOG_TEXT("request", current_request));
    for (; fields && fields->name; fields++)
        add_field(&line, fields);
    add(&line, "%s\n", chosen_format == LOG_AS_JSON ? "}" : "");
    emit(&line);
}

void log_line(enum log_level level, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_event(level, message, NULL);
}
