// kilnd: takes the cache, serves until told to stop, and lets go of everything in reverse.
#include "server/arguments.h"
#include "server/jobs/log.h"
#include "server/rpc/listener.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum exit_status { EXIT_DONE = 0, EXIT_USAGE = 2, EXIT_BUSY = 3, EXIT_BROKEN = 4 };

struct daemon {
    struct arguments arguments;
    char compiler[2 * PATH_MAX];
    struct folder folder;
    struct cache *cache;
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
    const char *compiler = daemon->arguments.compiler;
    char folder[PATH_MAX];
    if (compiler[0] == '/' || !strchr(compiler, '/') || !getcwd(folder, sizeof folder))
        return compiler;
    snprintf(daemon->compiler, sizeof daemon->compiler, "%s/%s", folder, compiler);
    return daemon->compiler;
}

// Three quarters of what the machine, or the daemon's control group, has.
static size_t memory_limit(void) {
    uint64_t memory = uv_get_total_memory(), constrained = uv_get_constrained_memory();
    if (constrained > 0 && constrained < memory)
        memory = constrained;
    return memory > 0 && memory < SIZE_MAX ? (size_t)(memory / 4 * 3) : SIZE_MAX / 2;
}

static bool open_service(struct daemon *daemon) {
    const char *search_path = getenv("PATH");
    struct service_settings settings = {
        .folder = &daemon->folder,
        .cache = daemon->cache,
        .workers = (size_t)daemon->arguments.workers,
        .compiler = absolute_compiler(daemon),
        .search_path = search_path ? search_path : "/usr/local/bin:/usr/bin:/bin",
        .memory_limit = memory_limit(),
    };
    return service_open(&daemon->service, &daemon->loop, &settings);
}

static enum exit_status start_listening(struct daemon *daemon) {
    const struct arguments *arguments = &daemon->arguments;
    char names[MAX_LISTEN_ADDRESSES][LISTENER_NAME_SIZE];
    for (size_t i = 0; i < arguments->address_count; i++) {
        int error = listeners_open(&daemon->server, &arguments->addresses[i], names[i]);
        if (error) {
            log_line("can't listen on %s: %s", names[i], uv_strerror(error));
            return error == UV_EADDRINUSE ? EXIT_BUSY : EXIT_BROKEN;
        }
        folder_note_address(&daemon->folder, names[i]);
    }
    for (size_t i = 0; i < arguments->address_count; i++)
        log_line("listening on %s", names[i]);
    return EXIT_DONE;
}

static void signal_readiness(int descriptor) {
    if (descriptor < 0)
        return;
    if (write(descriptor, "\n", 1) != 1)
        log_line("can't write to --ready-fd: %m");
    close(descriptor);
    normalize_process(); // it may have been a standard descriptor
}

static enum exit_status fail_to_start(void) {
    log_line("can't start: out of memory, threads or descriptors");
    return EXIT_BROKEN;
}

static enum exit_status serve(struct daemon *daemon) {
    if (uv_loop_init(&daemon->loop) != 0)
        return fail_to_start();
    bool opened =
        server_open(&daemon->server, &daemon->loop, &daemon->service, daemon->arguments.idle_exit);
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

static enum exit_status run(struct daemon *daemon) {
    struct storage_error error;
    enum folder_result result =
        folder_open(&daemon->folder, daemon->arguments.cache_folder, &error);
    if (result == FOLDER_OPENED)
        daemon->cache = cache_open(&daemon->folder, daemon->arguments.cache_size, &error);
    if (!daemon->cache) {
        fprintf(stderr, "kilnd: %s\n", error.text);
        folder_close(&daemon->folder);
        return result == FOLDER_BUSY ? EXIT_BUSY : EXIT_BROKEN;
    }
    enum exit_status status = serve(daemon);
    cache_close(daemon->cache);
    folder_close(&daemon->folder);
    if (status == EXIT_DONE)
        log_line("stopped");
    server_dismiss_witnesses(&daemon->server);
    return status;
}

int main(int count, char **words) {
    static struct daemon daemon;
    normalize_process();
    enum arguments_result result = arguments_parse(&daemon.arguments, count, words);
    if (result != ARGUMENTS_SERVE)
        return result == ARGUMENTS_ANSWERED ? EXIT_DONE : EXIT_USAGE;
    return (int)run(&daemon);
}
