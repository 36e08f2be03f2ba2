// Reads kilnd's command line.
#include "server/arguments.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

enum { MAX_WORKERS = 1024 };

static const char help[] =
    "Usage: kilnd --listen ADDRESS --cache-dir DIR [OPTIONS]\n"
    "\n"
    "Compiles ONNX models to native code for gRPC clients, and caches the results.\n"
    "\n"
    "  --listen ADDRESS     HOST:PORT, [IPV6]:PORT or unix:PATH; may be repeated.\n"
    "                       Port 0 picks a free port, which the log names.\n"
    "  --cache-dir DIR      holds cache.db and temporary files, for one daemon at a time\n"
    "  --cache-size SIZE    the cache's cap in bytes, or with K, M, G or T (default 10G)\n"
    "  --workers N          cores for compiling (default: all)\n"
    "  --cc PROGRAM         the C compiler, gcc or clang (default: $KILN_CC, or cc)\n"
    "  --idle-exit SECONDS  stop after this long without a call\n"
    "  --ready-fd N         once listening, write a byte to descriptor N and close it\n"
    "  --help, --version\n"
    "\n"
    "Examples:\n"
    "  kilnd --listen 127.0.0.1:7433 --cache-dir ~/.cache/kilnd\n"
    "  kilnd --listen unix:/run/kiln/kilnd.sock --cache-dir /var/cache/kiln --cache-size 50G\n";

static const struct option options[] = {
    {"listen", required_argument, NULL, 'l'},     {"cache-dir", required_argument, NULL, 'd'},
    {"cache-size", required_argument, NULL, 's'}, {"workers", required_argument, NULL, 'w'},
    {"cc", required_argument, NULL, 'c'},         {"idle-exit", required_argument, NULL, 'i'},
    {"ready-fd", required_argument, NULL, 'r'},   {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},          {0},
};

// Returns what follows the digits, or NULL if there are none or too many.
static const char *parse_digits(const char *text, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && errno == 0 ? end : NULL;
}

static bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number) {
    const char *rest = parse_digits(text, number);
    return rest && !*rest && *number >= min && *number <= max;
}

static bool parse_size(const char *text, uint64_t *size) {
    static const char units[] = "KMGTkmgt";
    const char *rest = parse_digits(text, size);
    if (!rest || !*rest)
        return rest && *size <= INT64_MAX;
    const char *unit = strchr(units, *rest);
    if (!unit || rest[1])
        return false;
    int shift = 10 * (int)((unit - units) % 4 + 1);
    bool fits = *size <= (uint64_t)INT64_MAX >> shift;
    *size <<= shift;
    return fits;
}

static const char *set_ready_descriptor(struct arguments *arguments, const char *value) {
    uint64_t number;
    if (!parse_number(value, 0, INT_MAX, &number) || fcntl((int)number, F_GETFD) < 0)
        return "expected an open descriptor";
    arguments->ready_descriptor = (int)number;
    return NULL;
}

// Returns NULL, or what is wrong with the value.
static const char *set_option(struct arguments *arguments, int option, const char *value) {
    switch (option) {
    case 'l':
        if (arguments->address_count == MAX_LISTEN_ADDRESSES)
            return "too many addresses";
        return address_parse(value, &arguments->addresses[arguments->address_count++]);
    case 'd': arguments->cache_folder = value; return *value ? NULL : "expected a folder";
    case 's':
        return parse_size(value, &arguments->cache_size) ? NULL
                                                         : "expected a size like 500M or 10G";
    case 'w':
        return parse_number(value, 1, MAX_WORKERS, &arguments->workers) ? NULL
                                                                        : "expected 1 to 1024";
    case 'c': arguments->compiler = value; return *value ? NULL : "expected a program";
    case 'i':
        return parse_number(value, 1, UINT32_MAX, &arguments->idle_exit)
                   ? NULL
                   : "expected a whole number of seconds, at least 1";
    default: return set_ready_descriptor(arguments, value);
    }
}

static void set_defaults(struct arguments *arguments) {
    const char *compiler = getenv("KILN_CC");
    unsigned cores = uv_available_parallelism();
    *arguments = (struct arguments){
        .compiler = compiler && *compiler ? compiler : "cc",
        .cache_size = UINT64_C(10) << 30,
        .workers = cores < MAX_WORKERS ? cores : MAX_WORKERS,
        .ready_descriptor = -1,
    };
}

static enum arguments_result point_to_help(void) {
    fputs("  see kilnd --help\n", stderr);
    return ARGUMENTS_WRONG;
}

enum arguments_result arguments_parse(struct arguments *arguments, int count, char **words) {
    set_defaults(arguments);
    for (int option, index; (option = getopt_long(count, words, "h", options, &index)) != -1;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? help : "kilnd " KILN_VERSION "\n", stdout);
            return ARGUMENTS_ANSWERED;
        }
        if (option == '?')
            return point_to_help();
        const char *problem = set_option(arguments, option, optarg);
        if (problem) {
            fprintf(stderr, "kilnd: --%s '%s': %s\n", options[index].name, optarg, problem);
            return point_to_help();
        }
    }
    if (optind < count)
        fprintf(stderr, "kilnd: unexpected argument '%s'\n", words[optind]);
    else if (arguments->address_count == 0 || !arguments->cache_folder)
        fputs("kilnd: --listen and --cache-dir are both needed\n", stderr);
    else
        return ARGUMENTS_SERVE;
    return point_to_help();
}
