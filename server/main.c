// kilnd: takes the cache, serves until told to stop, and lets go of everything in reverse.
#include "proto/environment.h"
#include "server/arguments.h"
#include "server/base/log.h"
#include "server/rpc/connection.h"
#include "server/rpc/listener.h"
#include "server/rpc/metrics.h"
#include "server/rpc/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum exit_status { EXIT_DONE = 0, EXIT_USAGE = 2, EXIT_BUSY = 3, EXIT_BROKEN = 4 };

enum { MAX_SURPLUS_CONNECTIONS = 256 };

struct daemon {
    struct arguments arguments;
    char compiler[2 * PATH_MAX];
    struct access access;
    struct folder folder;
    struct cache *cache;
    struct location shared_location;
    struct shared_cache *shared;
    uv_loop_t loop;
    struct service service;
    struct server server;
};

// Whoever started the daemon may have left it anything: closed standard descriptors, which the
// database must not land on, or an ignored SIGCHLD, which would hide the children's statuses.
static void normalize_process(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    server_block_signals();
}

// Children run in other folders. Links stay unresolved, so that retargeting one is noticed.
static const char *absolute_compiler(struct daemon *daemon) {
    const char *compiler = daemon->arguments.settings.compiler;
    char folder[PATH_MAX];
    if (compiler[0] == '/' || !strchr(compiler, '/') || !getcwd(folder, sizeof folder))
        return compiler;
    snprintf(daemon->compiler, sizeof daemon->compiler, "%s/%s", folder, compiler);
    return daemon->compiler;
}

// Returns how many connections there are descriptors for, with as many again for the work.
static uint64_t take_descriptors(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    return limit.rlim_cur / 2;
}

static bool open_server(struct daemon *daemon) {
    struct server_settings settings = daemon->arguments.settings.server;
    uint64_t room = take_descriptors();
    settings.max_connections = room < settings.max_connections ? room : settings.max_connections;
    settings.max_surplus = room / 4 < MAX_SURPLUS_CONNECTIONS ? room / 4 : MAX_SURPLUS_CONNECTIONS;
    return server_open(&daemon->server, &daemon->loop, &daemon->service, &daemon->access,
                       &settings);
}

static bool open_service(struct daemon *daemon) {
    const struct settings *given = &daemon->arguments.settings;
    struct service_settings settings = {
        .folder = &daemon->folder,
        .cache = daemon->cache,
        .shared = daemon->shared,
        .workers = (size_t)given->workers,
        .toolchain.compiler = absolute_compiler(daemon),
        .toolchain.search_path = environment_value("PATH", "/usr/local/bin:/usr/bin:/bin"),
        .toolchain.sandbox = (enum sandbox_mode)given->sandbox,
        .limits = given->limits,
    };
    return service_open(&daemon->service, &daemon->loop, &settings);
}

static enum exit_status listen_on(struct daemon *daemon, const struct address_list *addresses,
                                  listener_callback *accept, char names[][LISTENER_NAME_SIZE]) {
    for (size_t i = 0; i < addresses->count; i++) {
        int error = listeners_open(&daemon->server, &addresses->at[i], accept, names[i]);
        if (error) {
            fprintf(stderr, "kilnd: can't listen on %s: %s\n", names[i], uv_strerror(error));
            return error == UV_EADDRINUSE ? EXIT_BUSY : EXIT_BROKEN;
        }
    }
    return EXIT_DONE;
}

static enum exit_status start_listening(struct daemon *daemon) {
    const struct settings *settings = &daemon->arguments.settings;
    char names[MAX_ADDRESSES][LISTENER_NAME_SIZE], metrics[MAX_ADDRESSES][LISTENER_NAME_SIZE];
    enum exit_status status = listen_on(daemon, &settings->addresses, connection_accept, names);
    if (status == EXIT_DONE)
        status = listen_on(daemon, &settings->metrics_addresses, scrape_accept, metrics);
    if (status != EXIT_DONE)
        return status;
    for (size_t i = 0; i < settings->metrics_addresses.count; i++)
        log_line(LEVEL_INFO, "serving metrics on %s", metrics[i]);
    for (size_t i = 0; i < settings->addresses.count; i++)
        folder_note_address(&daemon->folder, names[i]);
    for (size_t i = 0; i < settings->addresses.count; i++)
        log_line(LEVEL_INFO, "listening on %s", names[i]);
    return EXIT_DONE;
}

static void signal_readiness(int descriptor) {
    supervisor_notify("READY=1");
    if (descriptor < 0)
        return;
    if (write(descriptor, "\n", 1) != 1)
        log_line(LEVEL_WARNING, "can't write to --ready-fd: %m");
    close(descriptor);
    normalize_process(); // it may have been a standard descriptor
}

static enum exit_status fail_to_start(void) {
    fputs("kilnd: can't start: out of memory, threads or descriptors\n", stderr);
    return EXIT_BROKEN;
}

static enum exit_status serve(struct daemon *daemon) {
    if (uv_loop_init(&daemon->loop) != 0)
        return fail_to_start();
    bool opened = open_server(daemon);
    opened = open_service(daemon) && opened;
    enum exit_status status = opened ? start_listening(daemon) : fail_to_start();
    if (status == EXIT_DONE) {
        signal_readiness(daemon->arguments.ready_descriptor);
        uv_run(&daemon->loop, UV_RUN_DEFAULT);
    }
    service_close(&daemon->service);
    server_close(&daemon->server);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
    return status;
}

static void report_cache_trouble(const char *text) {
    log_event(LEVEL_ERROR, text, NULL);
}

static void report_shared_trouble(const char *text) {
    log_event(LEVEL_WARNING, text, NULL);
}

static bool open_shared_cache(struct daemon *daemon) {
    const struct settings *given = &daemon->arguments.settings;
    if (!given->shared_url[0])
        return true;
    log_line(LEVEL_INFO, "the shared cache is at %s", daemon->shared_location.url);
    daemon->shared = shared_open(&(struct shared_settings){
        .location = &daemon->shared_location,
        .folder = &daemon->folder,
        .mode = (enum shared_mode)given->shared_mode,
        .timeout = given->shared_timeout,
        .report = report_shared_trouble,
    });
    return daemon->shared != NULL;
}

static enum exit_status run(struct daemon *daemon) {
    const struct settings *settings = &daemon->arguments.settings;
    struct storage_error error;
    enum folder_result result = folder_open(&daemon->folder, settings->cache_folder, &error);
    if (result == FOLDER_OPENED)
        daemon->cache =
            cache_open(&daemon->folder, settings->cache_size, report_cache_trouble, &error);
    if (!daemon->cache) {
        fprintf(stderr, "kilnd: %s\n", error.text);
        folder_close(&daemon->folder);
        return result == FOLDER_BUSY ? EXIT_BUSY : EXIT_BROKEN;
    }
    enum exit_status status = open_shared_cache(daemon) ? serve(daemon) : fail_to_start();
    shared_close(daemon->shared);
    cache_close(daemon->cache);
    folder_close(&daemon->folder);
    if (status == EXIT_DONE)
        log_line(LEVEL_INFO, "stopped");
    server_dismiss_witnesses(&daemon->server);
    return status;
}

static bool check_exposure(const struct settings *settings, struct failure *failure) {
    const struct address *address = settings->addresses.at,
                         *end = address + settings->addresses.count;
    while (address < end && !is_beyond_loopback(address))
        address++;
    if (address < end && !access_is_guarded(&settings->access) && !settings->allow_unauthenticated)
        return fail(
            failure, GRPC_INVALID_ARGUMENT,
            "'%s' is not a loopback address, and anyone who reached it could use the daemon\n"
            "  give --tokens or --tls-client-ca, or else --allow-unauthenticated",
            address->host);
    if (address < end && settings->access.tokens[0] && !settings->access.certificate[0])
        log_line(LEVEL_WARNING, "without --tls-cert, tokens and models cross the network in clear");
    return true;
}

static bool locate_shared_cache(struct daemon *daemon, struct failure *failure) {
    const char *url = daemon->arguments.settings.shared_url;
    struct storage_error error;
    return !url[0] || location_resolve(&daemon->shared_location, url, &error) ||
           fail(failure, GRPC_INVALID_ARGUMENT, "--shared-cache: %s", error.text);
}

static bool prepare(struct daemon *daemon) {
    const struct settings *settings = &daemon->arguments.settings;
    struct failure failure = {0};
    log_configure((enum log_format)settings->log_format, (enum log_level)settings->log_level);
    daemon->access.settings = &settings->access;
    if (check_exposure(settings, &failure) && locate_shared_cache(daemon, &failure) &&
        access_load(&daemon->access, &failure))
        return true;
    fprintf(stderr, "kilnd: %s\n", failure.text);
    return false;
}

int main(int count, char **words) {
    static struct daemon daemon;
    normalize_process();
    enum arguments_result result = arguments_parse(&daemon.arguments, count, words);
    if (result != ARGUMENTS_SERVE)
        return result == ARGUMENTS_ANSWERED ? EXIT_DONE : EXIT_USAGE;
    if (!prepare(&daemon))
        return EXIT_USAGE;
    enum exit_status status = daemon.arguments.only_checks ? EXIT_DONE : run(&daemon);
    access_close(&daemon.access);
    return (int)status;
}
