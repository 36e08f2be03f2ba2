// Arranges, among any number of racing clients, that the right private daemon is running.
//
// Everything happens in a folder within the cache that only its owner can enter:
//
//     IDENTITY.sock  where the daemon listens; a client of another identity replaces the daemon
//     kilnd.log      the daemon's output; its flock lasts exactly as long as that process
//     turn           flocked by the client that may stop and start daemons
//
// A client keeps the turn until the daemon that it started has answered it, so that clients of two
// identities can't go on stopping each other's daemons with nothing done.
#include "client/cli/private_daemon.h"

#include "client/base/clock.h"
#include "client/base/error.h"
#include "client/base/path.h"
#include "client/cli/console.h"
#include "client/cli/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// A daemon can leave at any moment, so a call is tried again. One that fails twice on a daemon of
// its own starting is probably what kills it.
enum { MAX_ATTEMPTS = 32, MAX_STARTS = 2 };

enum { SILENT_WAIT_MILLISECONDS = 30000 };

static const char log_name[] = "kilnd.log";

struct rendezvous {
    const struct call *call;
    struct launch launch;
    char folder_path[PATH_MAX];
    int folder, turn; // -1 until opened
    int starts;
    uint64_t explain_at; // when to say why we are waiting, or 0 before the first wait
};

static bool secure_folder(const struct rendezvous *rendezvous, struct kiln_error *error) {
    struct stat status;
    if (fstat(rendezvous->folder, &status) != 0 || status.st_uid != geteuid())
        return fail(error, KILN_FAILED,
                    "'%s' belongs to another user\n  set KILN_CACHE_DIR to a folder of your own",
                    rendezvous->folder_path);
    // A cache that comes back from an archive may have lost its modes.
    return !(status.st_mode & 077) || fchmod(rendezvous->folder, 0700) == 0 ||
           fail_errno(error, KILN_FAILED, "protect", rendezvous->folder_path);
}

static bool locate_folder(struct rendezvous *rendezvous, struct kiln_error *error) {
    return (rendezvous->launch.is_temporary || launch_find_cache(&rendezvous->launch, error)) &&
           path_format(rendezvous->folder_path, error, "%s/private-%u", rendezvous->launch.cache,
                       (unsigned)geteuid());
}

static bool make_folder(const struct rendezvous *rendezvous, struct kiln_error *error) {
    const char *path = rendezvous->folder_path;
    return path_make_parents(path, 0700, error) &&
           (mkdir(path, 0700) == 0 || errno == EEXIST ||
            fail_errno(error, KILN_FAILED, "create the folder", path));
}

static bool open_folder(struct rendezvous *rendezvous, struct kiln_error *error) {
    const char *path = rendezvous->folder_path;
    rendezvous->folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return rendezvous->folder >= 0 ? secure_folder(rendezvous, error)
                                   : fail_errno(error, KILN_FAILED, "open", path);
}

static int open_in_folder(const struct rendezvous *rendezvous, const char *name,
                          struct kiln_error *error) {
    int file = openat(rendezvous->folder, name, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        error_set_errno(error, KILN_FAILED, "create a file in", rendezvous->folder_path);
    return file;
}

static bool try_lock(const struct rendezvous *rendezvous, int file, bool *locked,
                     struct kiln_error *error) {
    *locked = flock(file, LOCK_EX | LOCK_NB) == 0;
    return *locked || errno == EWOULDBLOCK ||
           fail_errno(error, KILN_FAILED, "lock a file in", rendezvous->folder_path);
}

static bool call_socket(const struct rendezvous *rendezvous, const char *name,
                        const struct call *call, struct kiln_error *error) {
    char address[PATH_MAX];
    return path_format(address, error, "unix:%s/%s", rendezvous->folder_path, name) &&
           call_at(address, call, error);
}

static bool is_socket_name(const char *name) {
    const char *extension = strrchr(name, '.');
    return extension && strcmp(extension, ".sock") == 0;
}

// A socket that nobody answers on is that of a daemon that has died or is leaving already.
static bool stop_daemons(const struct rendezvous *rendezvous, const char *spared,
                         struct kiln_error *error) {
    DIR *listing = opendir(rendezvous->folder_path);
    if (!listing)
        return fail_errno(error, KILN_FAILED, "list", rendezvous->folder_path);
    struct call stop = {.perform = call_stop, .deadline = rendezvous->call->deadline};
    bool stopped = true;
    for (const struct dirent *entry; stopped && (entry = readdir(listing));)
        if (is_socket_name(entry->d_name) && strcmp(entry->d_name, spared) != 0)
            stopped = call_socket(rendezvous, entry->d_name, &stop, error) ||
                      error->status == KILN_UNAVAILABLE;
    closedir(listing);
    return stopped;
}

// Only with the log's lock, which shows that no daemon is running.
static void remove_stale_sockets(const struct rendezvous *rendezvous) {
    DIR *listing = opendir(rendezvous->folder_path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_socket_name(entry->d_name))
            unlinkat(rendezvous->folder, entry->d_name, 0);
    closedir(listing);
}

static bool probe(const struct rendezvous *rendezvous, bool *running, struct kiln_error *error) {
    struct call stats = {.perform = call_probe, .deadline = rendezvous->call->deadline};
    *running = call_socket(rendezvous, rendezvous->launch.socket, &stats, error);
    return *running || error->status == KILN_UNAVAILABLE;
}

static bool pause_for_daemon(struct rendezvous *rendezvous, struct kiln_error *error) {
    uint64_t now = clock_milliseconds();
    if (rendezvous->explain_at == 0)
        rendezvous->explain_at = now + SILENT_WAIT_MILLISECONDS;
    if (now >= rendezvous->explain_at) {
        char text[2 * PATH_MAX];
        snprintf(text, sizeof text, "waiting for an earlier private daemon to end; see %s/%s",
                 rendezvous->folder_path, log_name);
        console_print_diagnostic(KILN_SEVERITY_WARNING, text);
        rendezvous->explain_at = UINT64_MAX;
    }
    return call_pause(rendezvous->call, -1, error);
}

// Does as much as can be done now towards starting our daemon. Needs the turn.
static bool clear_and_start(struct rendezvous *rendezvous, bool *started,
                            struct kiln_error *error) {
    int log = open_in_folder(rendezvous, log_name, error);
    if (log < 0)
        return false;
    bool done = try_lock(rendezvous, log, started, error);
    if (done && *started) {
        rendezvous->starts++;
        remove_stale_sockets(rendezvous);
        done = launch_daemon(&rendezvous->launch, rendezvous->folder, log, rendezvous->call, error);
    } else if (done) {
        done = stop_daemons(rendezvous, rendezvous->launch.socket, error);
    }
    close(log);
    return done;
}

static bool await_daemon(struct rendezvous *rendezvous, struct kiln_error *error) {
    if (rendezvous->turn < 0 && (rendezvous->turn = open_in_folder(rendezvous, "turn", error)) < 0)
        return false;
    for (;;) {
        bool our_turn, started = false, running;
        if (!try_lock(rendezvous, rendezvous->turn, &our_turn, error) ||
            (our_turn && !clear_and_start(rendezvous, &started, error)))
            return false;
        if (started)
            return true;
        if (!pause_for_daemon(rendezvous, error) || !probe(rendezvous, &running, error))
            return false;
        if (running) {
            flock(rendezvous->turn, LOCK_UN);
            return true;
        }
    }
}

static bool call_with_retries(struct rendezvous *rendezvous, struct kiln_error *error) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        bool ready = attempt == 0 || await_daemon(rendezvous, error);
        if (ready && call_socket(rendezvous, rendezvous->launch.socket, rendezvous->call, error))
            return true;
        if (error->status != KILN_UNAVAILABLE)
            return false;
        if (rendezvous->starts == MAX_STARTS)
            break;
    }
    error_append(error, "\n  the private daemon's log is %s/%s", rendezvous->folder_path, log_name);
    return false;
}

static void leave(const struct rendezvous *rendezvous) {
    if (rendezvous->turn >= 0)
        close(rendezvous->turn);
    if (rendezvous->folder >= 0)
        close(rendezvous->folder);
}

static bool meet(struct rendezvous *rendezvous, struct kiln_error *error) {
    bool done = locate_folder(rendezvous, error) && make_folder(rendezvous, error) &&
                open_folder(rendezvous, error) && launch_identify(&rendezvous->launch, error) &&
                call_with_retries(rendezvous, error);
    leave(rendezvous);
    return done;
}

bool private_daemon_call(const struct call *call, struct kiln_error *error) {
    return meet(&(struct rendezvous){.call = call, .folder = -1, .turn = -1}, error);
}

bool private_daemon_call_once(const struct call *call, struct kiln_error *error) {
    struct rendezvous rendezvous = {.call = call, .folder = -1, .turn = -1};
    if (!launch_make_temporary(&rendezvous.launch, error))
        return false;
    bool done = meet(&rendezvous, error);
    launch_remove(&rendezvous.launch);
    return done;
}

bool private_daemon_start(const struct call *call, struct kiln_error *error) {
    struct rendezvous rendezvous = {.call = call, .folder = -1, .turn = -1};
    if (!meet(&rendezvous, error))
        return false;
    printf("unix:%s/%s/%s\n", rendezvous.launch.cache, path_name(rendezvous.folder_path),
           rendezvous.launch.socket);
    return true;
}

static bool stop_until_gone(struct rendezvous *rendezvous, struct kiln_error *error) {
    int log = open_in_folder(rendezvous, log_name, error);
    if (log < 0)
        return false;
    bool gone = false;
    while (stop_daemons(rendezvous, "", error) && try_lock(rendezvous, log, &gone, error) &&
           !gone && pause_for_daemon(rendezvous, error))
        continue;
    if (gone)
        remove_stale_sockets(rendezvous);
    close(log);
    return gone;
}

bool private_daemon_stop(const struct call *call, struct kiln_error *error) {
    struct rendezvous rendezvous = {.call = call, .folder = -1, .turn = -1};
    if (!locate_folder(&rendezvous, error))
        return false;
    if (access(rendezvous.folder_path, F_OK) != 0 && errno == ENOENT)
        return true;
    bool done = open_folder(&rendezvous, error) && stop_until_gone(&rendezvous, error);
    leave(&rendezvous);
    return done;
}
