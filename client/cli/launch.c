// Starts a kilnd that outlives this client and holds on to nothing of the build that ran it.
#include "client/cli/launch.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "proto/digest.h"
#include "proto/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READY_DESCRIPTOR = 3, MAX_KEPT_LOG_SIZE = 1 << 20, MAX_OPEN_FOLDERS = 8 };

// Nothing will ask a temporary daemon twice, so its cache is too small to be worth writing to. Its
// idle time matters only if the client is killed.
static const char temporary_cache_size[] = "1M", temporary_idle_seconds[] = "60";

bool launch_find_cache(struct launch *launch, struct kiln_error *error) {
    const char *named = environment_value("KILN_CACHE_DIR", NULL),
               *caches = environment_value("XDG_CACHE_HOME", ""),
               *home = environment_value("HOME", NULL);
    if (named)
        return path_format(launch->cache, error, "%s", named);
    if (caches[0] == '/') // the XDG specification has a relative one ignored
        return path_format(launch->cache, error, "%s/kiln", caches);
    if (home)
        return path_format(launch->cache, error, "%s/.cache/kiln", home);
    return fail(error, KILN_MISUSED,
                "there is no folder for the cache, as HOME is not set\n"
                "  set KILN_CACHE_DIR, or name a daemon with --server");
}

bool launch_make_temporary(struct launch *launch, struct kiln_error *error) {
    launch->is_temporary = true;
    return path_make_temporary_folder(launch->cache, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void launch_remove(const struct launch *launch) {
    if (launch->child > 0 && kill(launch->child, SIGTERM) == 0)
        TEMP_FAILURE_RETRY(waitpid(launch->child, NULL, 0));
    nftw(launch->cache, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static bool find_program(struct launch *launch, struct stat *status, struct kiln_error *error) {
    char self[PATH_MAX];
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how getauxval returns a string
    const char *as_run = (const char *)getauxval(AT_EXECFN);
    if (!realpath("/proc/self/exe", self) && !(as_run && realpath(as_run, self)))
        return fail_errno(error, KILN_FAILED, "find the folder of", "kiln");
    if (!path_format(launch->program, error, "%.*skilnd", path_folder_length(self), self))
        return false;
    if (stat(launch->program, status) == 0)
        return true;
    error_set_errno(error, KILN_UNAVAILABLE, "start the private daemon", launch->program);
    error_append(error, "\n  install kilnd beside kiln, or name a daemon with --server");
    return false;
}

// Resolves the folder but not the name, by which a wrapper such as ccache knows what to do.
static bool try_compiler(const char *candidate, char compiler[PATH_MAX]) {
    char folder[PATH_MAX], real_folder[PATH_MAX];
    struct stat status;
    return stat(candidate, &status) == 0 && S_ISREG(status.st_mode) &&
           access(candidate, X_OK) == 0 &&
           path_format(folder, NULL, "%.*s.", path_folder_length(candidate), candidate) &&
           realpath(folder, real_folder) &&
           path_format(compiler, NULL, "%s/%s", real_folder, path_name(candidate));
}

static bool find_compiler(const char *name, char compiler[PATH_MAX]) {
    if (strchr(name, '/'))
        return try_compiler(name, compiler);
    for (const char *folder = environment_value("PATH", "/bin:/usr/bin");; folder++) {
        int length = (int)strcspn(folder, ":");
        char candidate[PATH_MAX];
        if (path_format(candidate, NULL, "%.*s%s%s", length, folder, length ? "/" : "", name) &&
            try_compiler(candidate, compiler))
            return true;
        folder += length;
        if (*folder == '\0')
            return false;
    }
}

// The daemon has another working folder.
static bool make_store_paths_absolute(struct kiln_error *error) {
    static const char *const names[] = {"AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE",
                                        "SSL_CERT_FILE"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *given = environment_value(names[i], "/");
        char folder[PATH_MAX], path[PATH_MAX];
        if (given[0] == '/' || !getcwd(folder, sizeof folder))
            continue;
        if (!path_format(path, error, "%s/%s", folder, given))
            return false;
        if (setenv(names[i], path, true) != 0)
            return fail_memory(error);
    }
    return true;
}

// libcurl reads the proxies' names in either case.
static bool is_about_store(const char *entry) {
    static const char *const prefixes[] = {
        "KILN_SHARED_CACHE", "AWS_",       "SSL_CERT_FILE=", "http_proxy=",
        "https_proxy=",      "all_proxy=", "no_proxy="};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncasecmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

// A daemon keeps the environment that it started with, so renewed credentials need a new one. The
// variables may come in any order.
static struct digest digest_sharing(void) {
    struct digest sum = {0};
    for (char **entry = environ; environment_value("KILN_SHARED_CACHE", NULL) && *entry; entry++) {
        if (!is_about_store(*entry))
            continue;
        struct digest own = digest_of(*entry, strlen(*entry));
        for (size_t i = 0; i < DIGEST_SIZE; i++)
            sum.bytes[i] ^= own.bytes[i];
    }
    return sum;
}

static void name_socket(struct launch *launch, const struct stat *program,
                        const char *compiler_name) {
    char real_compiler[PATH_MAX], hex[DIGEST_HEX_SIZE];
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, program->st_ino);
    digester_add_number(&digester, (uint64_t)program->st_size);
    digester_add_number(&digester, (uint64_t)program->st_mtim.tv_sec);
    digester_add_number(&digester, (uint64_t)program->st_mtim.tv_nsec);
    digester_add_string(&digester, launch->cache);
    digester_add_string(&digester, launch->cache_size ? launch->cache_size : "");
    digester_add_string(&digester, launch->compiler);
    digester_add_string(&digester,
                        realpath(launch->compiler, real_compiler) ? real_compiler : compiler_name);
    struct digest sharing = digest_sharing();
    digester_add(&digester, &sharing, sizeof sharing);
    struct digest identity = digester_finish(&digester);
    snprintf(launch->socket, sizeof launch->socket, "%.16s.sock", digest_to_hex(&identity, hex));
}

bool launch_identify(struct launch *launch, struct kiln_error *error) {
    char cache[PATH_MAX];
    struct stat program;
    if (!realpath(launch->cache, cache))
        return fail_errno(error, KILN_FAILED, "open", launch->cache);
    if (!path_format(launch->cache, error, "%s", cache) || !find_program(launch, &program, error) ||
        !make_store_paths_absolute(error))
        return false;
    const char *compiler_name = environment_value("KILN_CC", "cc");
    if (!find_compiler(compiler_name, launch->compiler))
        launch->compiler[0] = '\0';
    launch->cache_size =
        launch->is_temporary ? temporary_cache_size : environment_value("KILN_CACHE_SIZE", NULL);
    name_socket(launch, &program, compiler_name);
    return true;
}

static bool detach_files(posix_spawn_file_actions_t *actions, int folder, int log, int ready) {
    return posix_spawn_file_actions_addfchdir_np(actions, folder) == 0 &&
           posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
           posix_spawn_file_actions_adddup2(actions, log, STDOUT_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(actions, log, STDERR_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(actions, ready, READY_DESCRIPTOR) == 0 &&
           posix_spawn_file_actions_addclosefrom_np(actions, READY_DESCRIPTOR + 1) == 0;
}

// A temporary daemon stays in our process group, so that a build which kills that ends it too.
static void detach_session(const struct launch *launch, posix_spawnattr_t *attributes) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, (launch->is_temporary ? 0 : POSIX_SPAWN_SETSID) |
                                             POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
}

// The socket's path is relative, so it fits an address however deep the folder is.
static int spawn_with(const struct launch *launch, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, pid_t *child) {
    char listen[sizeof "unix:" + sizeof launch->socket], ready[16];
    snprintf(listen, sizeof listen, "unix:%s", launch->socket);
    snprintf(ready, sizeof ready, "%d", READY_DESCRIPTOR);
    const char *flags[][2] = {
        {"--listen", listen},
        {"--cache-dir", launch->cache},
        {"--cache-size", launch->cache_size},
        {"--cc", launch->compiler[0] ? launch->compiler : NULL},
        {"--shared-cache", environment_value("KILN_SHARED_CACHE", NULL)},
        {"--shared-cache-mode", environment_value("KILN_SHARED_CACHE_MODE", NULL)},
        {"--shared-cache-timeout", environment_value("KILN_SHARED_CACHE_TIMEOUT", NULL)},
        {"--idle-exit", launch->is_temporary ? temporary_idle_seconds
                                             : environment_value("KILN_IDLE_SECONDS", "600")},
        {"--ready-fd", ready},
    };
    enum { FLAG_COUNT = sizeof flags / sizeof *flags };
    const char *words[2 * FLAG_COUNT + 2] = {launch->program}, **word = words + 1;
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (flags[i][1]) {
            *word++ = flags[i][0];
            *word++ = flags[i][1];
        }
    }
    return posix_spawn(child, launch->program, actions, attributes, (char **)words, environ);
}

// Returns 0 or an error number. glibc's two init functions only clear memory.
static int spawn(const struct launch *launch, int folder, int log, int ready, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    detach_session(launch, &attributes);
    int result = detach_files(&actions, folder, log, ready)
                     ? spawn_with(launch, &actions, &attributes, child)
                     : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

// kilnd's exit statuses mean what ours do.
static bool explain_exit(pid_t child, int log, off_t log_start, struct kiln_error *error) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : KILN_FAILED;
    error_set(error, code == KILN_MISUSED || code == KILN_UNAVAILABLE ? code : KILN_FAILED,
              "the private daemon didn't start");
    char text[1024] = "", *rest = NULL;
    if (pread(log, text, sizeof text - 1, log_start) > 0)
        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            error_append(error, "\n  %s", line);
    if (code == KILN_MISUSED)
        error_append(error, "\n  its flags come from variables such as KILN_CACHE_SIZE");
    return false;
}

// Returns where the next daemon's lines will start.
static off_t trim_log(int log) {
    off_t size = lseek(log, 0, SEEK_END);
    return size > MAX_KEPT_LOG_SIZE && ftruncate(log, 0) == 0 ? 0 : size;
}

bool launch_daemon(struct launch *launch, int folder, int log, const struct call *call,
                   struct kiln_error *error) {
    int ready[2];
    if (pipe2(ready, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno(error, KILN_FAILED, "start", launch->program);
    off_t log_start = trim_log(log);
    pid_t child = 0;
    int result = spawn(launch, folder, log, ready[1], &child);
    close(ready[1]);
    errno = result;
    bool waiting = result == 0 || fail_errno(error, KILN_FAILED, "start", launch->program);
    char byte;
    ssize_t count = -1;
    while (waiting && (count = read(ready[0], &byte, 1)) < 0)
        waiting = call_pause(call, ready[0], error);
    close(ready[0]);
    launch->child = result == 0 && count != 0 ? child : 0;
    return count == 0 ? explain_exit(child, log, log_start, error) : count > 0;
}
