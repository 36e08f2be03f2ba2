// The table of settings, their defaults, and the configuration file.
#include "server/settings.h"

#include "proto/environment.h"
#include "proto/quantity.h"
#include "server/base/log.h"
#include "storage/lines.h"

#include <inttypes.h>
#include <strings.h>

enum { MAX_WORKERS = 1024, HELP_COLUMN = 30 };

enum kind { ADDRESS, URL, PATH, PROGRAM, COUNT, SIZE, TIME, CHOICE, SWITCH };

struct setting {
    const char *name;
    enum kind kind;
    size_t offset;
    const char *help;
    uint64_t min, max;   // of a number; a `max` of 0 is the kind's own
    const char *choices; // in the order of their enum
    const char *heading; // in the help, over this one and those after it
};

#define SETTING(flag, type, member, text) \
    .name = (flag), .kind = (type), .offset = offsetof(struct settings, member), .help = (text)

static const struct setting table[] = {
    {SETTING("listen", ADDRESS, addresses, "HOST:PORT, [IPV6]:PORT or unix:PATH; may be repeated"),
     .heading = "Serving"},
    {SETTING("cache-dir", PATH, cache_folder, "holds cache.db and temporary files")},
    {SETTING("cache-size", SIZE, cache_size, "the cache's cap (10G)")},
    {SETTING("workers", COUNT, workers, "cores for compiling (all)"), 1, MAX_WORKERS},
    {SETTING("cc", PROGRAM, compiler, "the C compiler, gcc or clang ($KILN_CC, or cc)")},
    {SETTING("sandbox", CHOICE, sandbox, "whether to confine the C compiler (auto)"),
     .choices = "auto|on|off"},
    {SETTING("idle-exit", TIME, server.idle_exit, "stop after this long without a call (never)"),
     1},
    {SETTING("drain-delay", TIME, server.drain_delay,
             "after SIGTERM, serve this long while reporting NOT_SERVING (0)")},

    {SETTING("shared-cache", URL, shared_url, "s3://BUCKET/PREFIX, or an HTTP cache's URL"),
     .heading = "Sharing"},
    {SETTING("shared-cache-mode", CHOICE, shared_mode, "whether to add to it (read-write)"),
     .choices = "read-write|read-only"},
    {SETTING("shared-cache-timeout", TIME, shared_timeout,
             "how long it may keep a request waiting (5s)"),
     1},

    {SETTING("tokens", PATH, access.tokens, "the file of tokens, namespaces and rights"),
     .heading = "Access"},
    {SETTING("tls-cert", PATH, access.certificate, "serve TLS with this PEM certificate chain")},
    {SETTING("tls-key", PATH, access.key, "its PEM private key")},
    {SETTING("tls-client-ca", PATH, access.client_authorities,
             "require client certificates from these authorities")},
    {SETTING("allow-unauthenticated", SWITCH, allow_unauthenticated,
             "listen beyond loopback without tokens or client certificates"),
     .choices = "false|true"},

    {SETTING("metrics-listen", ADDRESS, metrics_addresses, "serve Prometheus metrics at /metrics"),
     .heading = "Watching"},
    {SETTING("log-format", CHOICE, log_format, "of standard error (text)"), .choices = "text|json"},
    {SETTING("log-level", CHOICE, log_level, "the least that is logged (info)"),
     .choices = "debug|info|warning|error"},

    {SETTING("max-queue", COUNT, limits.queue, "compiles waiting for a worker (1024)"),
     .heading = "Limits"},
    {SETTING("max-model-size", SIZE, limits.model_size, "one request's files (3/4 of memory)"), 1},
    {SETTING("max-upload-memory", SIZE, limits.upload_memory,
             "all requests' files and waiting graphs (1/2 of memory)"),
     1},
    {SETTING("max-nodes", COUNT, limits.compiler.nodes, "nodes as a model is written (2000000)"),
     1},
    {SETTING("max-inlined-nodes", COUNT, limits.compiler.inlined_nodes,
             "nodes with functions inlined (2000000)"),
     1},
    {SETTING("max-nesting", COUNT, limits.compiler.nesting, "subgraphs within each other (64)"), 1,
     COMPILER_MAX_NESTING},
    {SETTING("max-folded-size", SIZE, limits.compiler.folded_size,
             "a constant that the compiler computes (16G)"),
     1},
    {SETTING("max-compile-memory", SIZE, limits.compile_memory,
             "one compile's, and each C compiler's (3/4 of memory)"),
     1},
    {SETTING("max-compile-time", TIME, limits.compile_time, "one import or compile (30m)"), 1},
    {SETTING("max-connections", COUNT, server.max_connections, "open at once (10000)"), 1},
    {SETTING("max-streams", COUNT, server.max_streams, "calls at once on a connection (128)"), 1},
    {SETTING("idle-timeout", TIME, server.idle_timeout, "for a connection without calls (10m)"), 1},
    {SETTING("stall-timeout", TIME, server.stall_timeout,
             "for a peer that neither sends nor reads (2m)"),
     1},
};

enum { SETTING_COUNT = sizeof table / sizeof *table };
_Static_assert((int)SETTING_COUNT <= (int)MAX_SETTINGS, "each setting needs a mark");

// What the machine, or the daemon's control group, has.
static uint64_t measure_memory(void) {
    uint64_t memory = uv_get_total_memory(), constrained = uv_get_constrained_memory();
    if (constrained > 0 && constrained < memory)
        memory = constrained;
    return memory > 0 && memory < SIZE_MAX ? memory : SIZE_MAX / 2;
}

void settings_init(struct settings *settings) {
    uint64_t cores = uv_available_parallelism(), memory = measure_memory();
    *settings = (struct settings){
        .cache_size = UINT64_C(10) << 30,
        .workers = cores < MAX_WORKERS ? cores : MAX_WORKERS,
        .log_level = LEVEL_INFO,
        .shared_timeout = 5,
        .limits = {.queue = 1024,
                   .model_size = memory / 4 * 3,
                   .upload_memory = memory / 2,
                   .compile_memory = memory / 4 * 3,
                   .compile_time = 1800,
                   .compiler = COMPILER_DEFAULT_LIMITS},
        .server = {.max_connections = 10000,
                   .max_streams = 128,
                   .idle_timeout = 600,
                   .stall_timeout = 120},
    };
    snprintf(settings->compiler, PATH_MAX, "%s", environment_value("KILN_CC", "cc"));
}

const char *setting_name(size_t index, bool *is_switch) {
    *is_switch = index < SETTING_COUNT && table[index].kind == SWITCH;
    return index < SETTING_COUNT ? table[index].name : NULL;
}

// Values. Only one thread reads settings, so the phrases can share a buffer.

static char phrase[256];

static const char *set_address(struct address_list *list, bool is_first, const char *value) {
    list->count = is_first ? 0 : list->count;
    if (list->count == MAX_ADDRESSES)
        return "too many addresses";
    struct address *address = &list->at[list->count++];
    const char *fault = address_parse(value, address);
    bool is_too_long = !fault && address->is_unix && strlen(address->path) > MAX_SOCKET_PATH;
    return is_too_long ? "a socket's path can have at most 107 bytes" : fault;
}

static const char *set_url(char url[LOCATION_URL_SIZE], const char *value) {
    snprintf(url, LOCATION_URL_SIZE, "%s", value);
    return *value ? location_check(value) : NULL;
}

static const char *set_path(const struct setting *setting, char *path, const char *value,
                            const char *folder) {
    if (!*value)
        return setting->kind == PROGRAM ? "expected a program" : "expected a path";
    bool is_relative = value[0] != '/' && (setting->kind == PATH || strchr(value, '/'));
    int size = snprintf(path, PATH_MAX, "%s%s", is_relative ? folder : "", value);
    return size < PATH_MAX ? NULL : "the path is too long";
}

static const char *set_number(const struct setting *setting, uint64_t *number, const char *value) {
    uint64_t max = setting->max ? setting->max : setting->kind == SIZE ? INT64_MAX : INT32_MAX;
    bool parsed = setting->kind == SIZE   ? quantity_parse_size(value, number)
                  : setting->kind == TIME ? quantity_parse_time(value, number)
                                          : quantity_parse_count(value, number);
    if (parsed && *number >= setting->min && *number <= max)
        return NULL;
    if (setting->kind != COUNT)
        return setting->kind == SIZE ? "expected a size like 500M or 10G"
                                     : "expected a time like 30s, 10m or 2h";
    snprintf(phrase, sizeof phrase, "expected %" PRIu64 " to %" PRIu64, setting->min, max);
    return phrase;
}

static const char *set_choice(const struct setting *setting, uint64_t *index, const char *value) {
    *index = 0;
    for (const char *choice = setting->choices; *choice; ++*index) {
        size_t size = strcspn(choice, "|");
        if (size == strlen(value) && strncasecmp(choice, value, size) == 0)
            return NULL;
        choice += size + (choice[size] == '|');
    }
    snprintf(phrase, sizeof phrase, "expected %s", setting->choices);
    return phrase;
}

const char *settings_set(struct settings *settings, size_t index, const char *value,
                         const char *folder) {
    const struct setting *setting = &table[index];
    void *place = (char *)settings + setting->offset;
    bool is_first = !settings->is_given[index];
    settings->is_given[index] = true;
    switch (setting->kind) {
    case ADDRESS: return set_address(place, is_first, value);
    case URL: return set_url(place, value);
    case PATH:
    case PROGRAM: return set_path(setting, place, value, folder);
    case CHOICE:
    case SWITCH: return set_choice(setting, place, value);
    default: return set_number(setting, place, value);
    }
}

// The file.

struct reading {
    struct settings *settings;
    char folder[PATH_MAX], problem[512];
};

static char *unquote(char *value) {
    size_t size = strlen(value);
    if (size < 2 || !strchr("\"'", value[0]) || value[size - 1] != value[0])
        return value;
    value[size - 1] = '\0';
    return value + 1;
}

static const char *read_line(void *user, char *line) {
    struct reading *reading = user;
    const char *name = trim(strsep(&line, "="));
    if (!line || !is_plain_name(name))
        return "expected NAME = VALUE";
    size_t index = 0;
    while (index < SETTING_COUNT && strcmp(table[index].name, name) != 0)
        index++;
    const char *problem =
        index == SETTING_COUNT ? "there is no such setting; kilnd --help lists them"
        : reading->settings->is_given[index] && table[index].kind != ADDRESS
            ? "an earlier line has set this"
            : settings_set(reading->settings, index, unquote(trim(line)), reading->folder);
    if (!problem)
        return NULL;
    snprintf(reading->problem, sizeof reading->problem, "%s: %s", name, problem);
    return reading->problem;
}

bool settings_read(struct settings *settings, const char *path, struct failure *failure) {
    struct reading reading = {.settings = settings};
    const char *slash = strrchr(path, '/');
    snprintf(reading.folder, PATH_MAX, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
    struct storage_error error;
    bool done = read_lines(path, read_line, &reading, &error);
    memset(settings->is_given, 0, sizeof settings->is_given);
    return done || fail(failure, GRPC_INVALID_ARGUMENT, "%s", error.text);
}

const char *settings_check(const struct settings *settings) {
    const struct access_settings *access = &settings->access;
    if (settings->addresses.count == 0 || !settings->cache_folder[0])
        return "--listen and --cache-dir are both needed";
    for (size_t i = 0; i < settings->addresses.count; i++)
        if (settings->addresses.at[i].is_secure && !access->certificate[0])
            return "a grpcs:// address needs --tls-cert and --tls-key";
    if (!access->certificate[0] != !access->key[0])
        return "--tls-cert and --tls-key go together";
    if (access->client_authorities[0] && !access->certificate[0])
        return "--tls-client-ca needs --tls-cert and --tls-key";
    return NULL;
}

void settings_print_help(FILE *stream) {
    static const char *const values[] = {"ADDRESS", "URL",  "PATH", "PROGRAM", "N",
                                         "SIZE",    "TIME", "",     ""};
    for (const struct setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        if (setting->heading)
            fprintf(stream, "\n%s:\n", setting->heading);
        int width = fprintf(stream, "  --%s %s", setting->name,
                            setting->kind == CHOICE ? setting->choices : values[setting->kind]);
        fprintf(stream, "%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "",
                setting->help);
    }
}
