// A command of the `kiln` program, and its parsed command line. Everything runs on one thread.
#ifndef KILN_CLIENT_CLI_COMMAND_H
#define KILN_CLIENT_CLI_COMMAND_H

#include "client/lib/kiln.h"

#include <stdio.h>

// Lists of flags end with an entry of zeros.
struct flag {
    const char *name;  // without the dashes
    const char *value; // what the help calls its value, or null if it takes none
    const char *help;
    char letter; // the short form, if it has one
    bool required;
    bool is_list; // further values may follow, where they can't be operands
};

struct given_flag {
    const struct flag *flag;
    const char *value;
};

// Its strings are those of argv.
struct arguments {
    struct given_flag *flags; // in the order given
    size_t flag_count;
    const char **operands;
    size_t operand_count;
    bool wants_help;
};

enum { MAX_FLAG_LISTS = 6 };

struct command {
    const char *name, *summary;
    const char *usage; // what follows the name
    const char *description, *examples;
    const struct flag *flags[MAX_FLAG_LISTS];
    const char *first_operand; // its name if there must be one, and otherwise none is allowed
    bool more_operands;
    // The caller prints the error. An empty message means that the cause has been printed already.
    bool (*run)(const struct arguments *arguments, struct kiln_error *error);
};

extern const struct command compile_command, run_command, bench_command, check_command,
    analyze_command, profile_command, diff_command, hash_command, link_command, resolve_command,
    convert_command, stats_command, cache_command, targets_command, start_command, stop_command;

// The caller releases `arguments`, also after a failure.
bool arguments_parse(const struct command *command, char **words, size_t count,
                     struct arguments *arguments, struct kiln_error *error);
void arguments_release(struct arguments *arguments);

// The last value of a flag, "" for one that takes none, or null if it wasn't given.
const char *arguments_value(const struct arguments *arguments, const char *name);

// These two leave the result as it is if the flag wasn't given.
bool arguments_count(const struct arguments *arguments, const char *name, size_t min, size_t max,
                     size_t *count, struct kiln_error *error);
bool arguments_duration(const struct arguments *arguments, const char *name, uint64_t *milliseconds,
                        struct kiln_error *error);

// Reads decimal digits, and returns what follows them, or null if there are none or too many.
const char *parse_count(const char *text, size_t *count);

void command_print_help(const struct command *command, FILE *stream);

#endif
