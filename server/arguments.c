// Reads kilnd's command line.
#include "server/arguments.h"

#include "proto/quantity.h"

#include <fcntl.h>
#include <getopt.h>

enum { FIRST_SETTING = 256 }; // as getopt numbers them

static const struct option own_options[] = {
    {"config", required_argument, NULL, 'f'},   {"check", no_argument, NULL, 'c'},
    {"ready-fd", required_argument, NULL, 'r'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
};

enum { OWN_COUNT = sizeof own_options / sizeof *own_options };

static void print_help(void) {
    puts("Usage: kilnd --listen ADDRESS --cache-dir DIR [SETTINGS]\n"
         "       kilnd --config FILE [SETTINGS]\n"
         "\n"
         "Compiles models to native code for gRPC clients, and caches the results.\n"
         "\n"
         "  --config FILE               read settings from lines of NAME = VALUE; flags win\n"
         "  --check                     check the settings, tokens and certificates, and exit\n"
         "  --ready-fd N                once listening, write a byte to descriptor N and close it\n"
         "  --help                      print this\n"
         "  --version                   print the version");
    settings_print_help(stdout);
    puts("\n"
         "A SIZE is in bytes, or has K, M, G or T. A TIME is in seconds, or has s, m, h or d.\n"
         "Port 0 picks a free port, which the log names. SIGHUP reloads tokens and certificates.\n"
         "\n"
         "Examples:\n"
         "  kilnd --listen 127.0.0.1:7433 --cache-dir ~/.cache/kilnd\n"
         "  kilnd --config /etc/kiln/kilnd.conf --log-format json");
}

static void list_options(struct option options[OWN_COUNT + MAX_SETTINGS + 1]) {
    memcpy(options, own_options, sizeof own_options);
    const char *name;
    bool is_switch;
    for (size_t i = 0; (name = setting_name(i, &is_switch)); i++)
        options[OWN_COUNT + i] = (struct option){name, is_switch ? no_argument : required_argument,
                                                 NULL, FIRST_SETTING + (int)i};
}

static const char *set_ready_descriptor(struct arguments *arguments, const char *value) {
    uint64_t number;
    if (!quantity_parse_count(value, &number) || number > INT_MAX ||
        fcntl((int)number, F_GETFD) < 0)
        return "expected an open descriptor";
    arguments->ready_descriptor = (int)number;
    return NULL;
}

static enum arguments_result point_to_help(void) {
    fputs("  see kilnd --help\n", stderr);
    return ARGUMENTS_WRONG;
}

// Whether getopt_long has just taken a flag by the start of its name, which a new flag could share.
static bool took_abbreviation(const struct option *flag, char **words) {
    const char *word = words[optind - (optarg == words[optind - 1] ? 2 : 1)];
    int length = (int)strcspn(word, "=");
    bool is_short = (size_t)length < strlen("--") + strlen(flag->name);
    if (is_short)
        fprintf(stderr, "kilnd: write '%.*s' in full, as --%s\n", length, word, flag->name);
    return is_short;
}

// The first pass over the command line, for what must come before the other flags.
static enum arguments_result read_file(struct settings *settings, const struct option *options,
                                       int count, char **words) {
    const char *path = NULL;
    for (int option, index = -1; (option = getopt_long(count, words, "h", options, &index)) != -1;
         index = -1) {
        if (option == '?' || (index >= 0 && took_abbreviation(&options[index], words)))
            return point_to_help();
        if (option == 'h')
            print_help();
        if (option == 'V')
            puts("kilnd " KILN_VERSION);
        if (option == 'h' || option == 'V')
            return ARGUMENTS_ANSWERED;
        path = option == 'f' ? optarg : path;
    }
    struct failure failure = {0};
    if (!path || settings_read(settings, path, &failure))
        return ARGUMENTS_SERVE;
    fprintf(stderr, "kilnd: %s\n", failure.text);
    return ARGUMENTS_WRONG;
}

static bool read_flags(struct arguments *arguments, const struct option *options, int count,
                       char **words) {
    optind = 0;
    for (int option, index; (option = getopt_long(count, words, "", options, &index)) != -1;) {
        const char *value = optarg ? optarg : "true", *problem = NULL;
        arguments->only_checks |= option == 'c';
        if (option == 'r')
            problem = set_ready_descriptor(arguments, value);
        else if (option >= FIRST_SETTING)
            problem = settings_set(&arguments->settings, (size_t)option - FIRST_SETTING, value, "");
        if (problem) {
            bool may_be_secret = strstr(value, "://") && strpbrk(value, "@?");
            fprintf(stderr, "kilnd: --%s '%s': %s\n", options[index].name,
                    may_be_secret ? "..." : value, problem);
            return false;
        }
    }
    if (optind < count)
        fprintf(stderr, "kilnd: unexpected argument '%s'\n", words[optind]);
    return optind == count;
}

enum arguments_result arguments_parse(struct arguments *arguments, int count, char **words) {
    struct option options[OWN_COUNT + MAX_SETTINGS + 1] = {0};
    list_options(options);
    settings_init(&arguments->settings);
    arguments->ready_descriptor = -1;
    enum arguments_result result = read_file(&arguments->settings, options, count, words);
    if (result != ARGUMENTS_SERVE)
        return result;
    if (!read_flags(arguments, options, count, words))
        return point_to_help();
    const char *problem = settings_check(&arguments->settings);
    if (problem)
        fprintf(stderr, "kilnd: %s\n", problem);
    return problem ? point_to_help() : ARGUMENTS_SERVE;
}
