// Splits a file into lines without comments, and says on which line a fault is.
#include "storage/lines.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LINE_SIZE = 8192 };

static const char spaces[] = " \t\r\n", byte_order_mark[] = "\xef\xbb\xbf";

char *trim(char *text) {
    size_t size = strlen(text);
    while (size > 0 && strchr(spaces, text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, spaces);
}

char *take_word(char **rest) {
    char *word = *rest, *end = word + strcspn(word, spaces);
    *rest = end + strspn(end, spaces);
    *end = '\0';
    return word;
}

// A # within a word is part of it.
static void cut_comment(char *line) {
    for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
        if (mark == line || strchr(spaces, mark[-1])) {
            *mark = '\0';
            return;
        }
    }
}

// Returns NULL, or what is wrong.
static const char *fetch_line(FILE *file, char line[MAX_LINE_SIZE]) {
    size_t size = 0;
    for (int byte; (byte = getc(file)) != EOF && byte != '\n'; line[size++] = (char)byte) {
        if (byte == '\0')
            return "this is not UTF-8 text";
        if (size == MAX_LINE_SIZE - 1)
            return "the line is too long";
    }
    line[size] = '\0';
    const char *carriage_return = strchr(trim(line), '\r');
    return carriage_return ? "lines must end with a line feed" : NULL;
}

static bool fail_to_read(const char *path, struct storage_error *error) {
    return storage_fail(error, "can't read '%s': %m", path);
}

static bool read_file(FILE *file, const char *path, line_reader *reader, void *user,
                      struct storage_error *error) {
    char buffer[MAX_LINE_SIZE];
    for (size_t number = 1; !feof(file) && !ferror(file); number++) {
        const char *problem = fetch_line(file, buffer);
        if (!problem) {
            char *line = buffer + (strncmp(buffer, byte_order_mark, 3) == 0 ? 3 : 0);
            cut_comment(line);
            line = trim(line);
            problem = *line ? reader(user, line) : NULL;
        }
        if (problem)
            return storage_fail(error, "%s:%zu: %s", path, number, problem);
    }
    return !ferror(file) || fail_to_read(path, error);
}

bool read_lines(const char *path, line_reader *reader, void *user, struct storage_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_to_read(path, error);
    bool done = read_file(file, path, reader, user, error);
    fclose(file);
    return done;
}
