// Parses a command line against a command's flags, and prints its help from the same tables.
#include "client/cli/command.h"

#include "client/base/error.h"

#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 24 };

// The flags of all of a command's lists in a row, and null past the last.
static const struct flag *flag_at(const struct command *command, size_t index) {
    for (size_t list = 0; list < MAX_FLAG_LISTS; list++)
        for (const struct flag *flag = command->flags[list]; flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

// Matches --name, --name=VALUE, -l and -lVALUE. Abbreviations would break when a flag is added.
static bool matches(const struct flag *flag, const char *word, const char **attached) {
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 : NULL;
        return word[1] == flag->letter;
    }
    size_t length = strcspn(word + 2, "=");
    *attached = word[2 + length] ? word + 3 + length : NULL;
    return strlen(flag->name) == length && memcmp(flag->name, word + 2, length) == 0;
}

// `*next` is the position after `word`, and moves past a separate value. Another flag is no value:
// `-o $UNSET --json` must not write a file of that name.
static bool parse_flag(const struct command *command, char **words, size_t count, size_t *next,
                       struct given_flag *given, struct kiln_error *error) {
    const char *word = words[*next - 1], *value = NULL;
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)) && !matches(flag, word, &value);)
        i++;
    if (!flag)
        return fail(error, KILN_MISUSED, "unknown flag '%s'", word);
    if (!flag->value && value)
        return fail(error, KILN_MISUSED, "--%s takes no value", flag->name);
    if (flag->value && !value && *next < count && strncmp(words[*next], "--", 2) != 0)
        value = words[(*next)++];
    if (flag->value && (!value || value[0] == '\0'))
        return fail(error, KILN_MISUSED, "--%s needs a value: %s", flag->name, flag->value);
    if (value && strcmp(value, "-") == 0)
        return fail(error, KILN_MISUSED,
                    "--%s can't be a standard stream; write ./- for a file of that name",
                    flag->name);
    *given = (struct given_flag){flag, value ? value : ""};
    return true;
}

static bool check_complete(const struct command *command, const struct arguments *arguments,
                           struct kiln_error *error) {
    size_t needed = command->first_operand != NULL;
    if (arguments->operand_count < needed)
        return fail(error, KILN_MISUSED, "%s is missing", command->first_operand);
    if (arguments->operand_count > needed && !command->more_operands)
        return fail(error, KILN_MISUSED, "unexpected argument '%s'", arguments->operands[needed]);
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        if (flag->required && !arguments_value(arguments, flag->name))
            return fail(error, KILN_MISUSED, "-%c %s is missing", flag->letter, flag->value);
    return true;
}

bool arguments_parse(const struct command *command, char **words, size_t count,
                     struct arguments *arguments, struct kiln_error *error) {
    *arguments = (struct arguments){.flags = calloc(count + 1, sizeof(struct given_flag)),
                                    .operands = calloc(count + 1, sizeof(char *))};
    if (!arguments->flags || !arguments->operands)
        return fail_memory(error);
    bool flags_ended = false;
    const struct flag *list = NULL; // that the word before was a value of
    for (size_t next = 0; next < count && !arguments->wants_help;) {
        const char *word = words[next++];
        struct given_flag given = {0};
        bool is_plain = flags_ended || word[0] != '-' || word[1] == '\0';
        if (is_plain && list && arguments->operand_count > 0 && !command->more_operands)
            given = (struct given_flag){list, word};
        else if (is_plain)
            arguments->operands[arguments->operand_count++] = word;
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            arguments->wants_help = true;
        else if (!parse_flag(command, words, count, &next, &given, error))
            return false;
        if (given.flag)
            arguments->flags[arguments->flag_count++] = given;
        list = given.flag && given.flag->is_list ? given.flag : NULL;
    }
    return arguments->wants_help || check_complete(command, arguments, error);
}

void arguments_release(struct arguments *arguments) {
    free(arguments->flags);
    free(arguments->operands);
}

const char *arguments_value(const struct arguments *arguments, const char *name) {
    for (size_t i = arguments->flag_count; i-- > 0;)
        if (strcmp(arguments->flags[i].flag->name, name) == 0)
            return arguments->flags[i].value;
    return NULL;
}

const char *parse_count(const char *text, size_t *count) {
    const char *at = text;
    for (*count = 0; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *at - '0', count))
            return NULL;
    return at == text ? NULL : at;
}

bool arguments_count(const struct arguments *arguments, const char *name, size_t min, size_t max,
                     size_t *count, struct kiln_error *error) {
    const char *text = arguments_value(arguments, name);
    if (!text)
        return true;
    const char *end = parse_count(text, count);
    return (end && *end == '\0' && *count >= min && *count <= max) ||
           fail(error, KILN_MISUSED, "--%s needs a whole number from %zu to %zu, not '%s'", name,
                min, max, text);
}

bool arguments_duration(const struct arguments *arguments, const char *name, uint64_t *milliseconds,
                        struct kiln_error *error) {
    const char *text = arguments_value(arguments, name);
    if (!text)
        return true;
    char *end;
    double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds > 0 && seconds <= 1e9))
        return fail(error, KILN_MISUSED, "--%s needs a positive number of seconds, not '%s'", name,
                    text);
    *milliseconds = seconds < 0.001 ? 1 : (uint64_t)(seconds * 1000);
    return true;
}

static void print_flag(const struct flag *flag, FILE *stream) {
    int width = flag->letter ? fprintf(stream, "  -%c, ", flag->letter) : fprintf(stream, "  ");
    width += fprintf(stream, "--%s %s", flag->name, flag->value ? flag->value : "");
    fprintf(stream, "%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", flag->help);
}

void command_print_help(const struct command *command, FILE *stream) {
    fprintf(stream, "usage: kiln %s %s\n\n%s\n\nFlags:\n", command->name, command->usage,
            command->description);
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        print_flag(flag, stream);
    fprintf(stream, "\nExamples:\n%s\n", command->examples);
}
