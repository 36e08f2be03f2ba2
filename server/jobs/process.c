// Starts, watches and kills child processes.
#include "server/jobs/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MILLISECONDS = 20 };

static bool describe_files(posix_spawn_file_actions_t *actions, const char *folder, int output) {
    return posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
           posix_spawn_file_actions_adddup2(actions, output, STDOUT_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(actions, output, STDERR_FILENO) == 0 &&
           posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1) == 0 &&
           posix_spawn_file_actions_addchdir_np(actions, folder) == 0;
}

// A signal that the daemon ignores, such as SIGPIPE, would stay ignored in the child.
static void describe_signals(posix_spawnattr_t *attributes) {
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                             POSIX_SPAWN_SETSIGDEF);
}

// Returns 0 or an error number. Unlike fork, posix_spawn doesn't slow down as the daemon grows.
static int spawn(pid_t *pid, const struct command *command, int output) {
    char temporary[PATH_MAX], *path;
    snprintf(temporary, sizeof temporary, "TMPDIR=%s", command->folder);
    if (asprintf(&path, "PATH=%s", command->search_path) < 0)
        return ENOMEM;
    const char *environment[] = {path, temporary, "LC_ALL=C", command->variable, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    describe_signals(&attributes);
    int error = describe_files(&actions, command->folder, output)
                    ? posix_spawn(pid, command->arguments[0], &actions, &attributes,
                                  (char *const *)command->arguments, (char *const *)environment)
                    : ENOMEM;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(path);
    return error;
}

bool process_start(struct process *process, const struct command *command,
                   struct failure *failure) {
    process->pid = 0;
    process->output_size = 0;
    process->output[0] = '\0';
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(failure, GRPC_INTERNAL, "can't run '%s': %m", command->arguments[0]);
    pid_t pid;
    int error = spawn(&pid, command, ends[1]);
    close(ends[1]);
    if (error != 0) {
        close(ends[0]);
        errno = error;
        return fail(failure, GRPC_INTERNAL, "can't run '%s': %m", command->arguments[0]);
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    process->pid = pid;
    process->pipe = ends[0];
    return true;
}

static void close_pipe(struct process *process) {
    if (process->pipe >= 0)
        close(process->pipe);
    process->pipe = -1;
}

// One read takes all that a pipe holds, and a child that never stops writing can't keep us here.
static void collect_output(struct process *process) {
    char bytes[PROCESS_MAX_OUTPUT];
    if (process->pipe < 0)
        return;
    ssize_t size = read(process->pipe, bytes, sizeof bytes);
    if (size == 0)
        close_pipe(process);
    if (size <= 0)
        return;
    size_t room = PROCESS_MAX_OUTPUT - process->output_size;
    size_t kept = (size_t)size < room ? (size_t)size : room;
    memcpy(process->output + process->output_size, bytes, kept);
    process->output_size += kept;
    process->output[process->output_size] = '\0';
}

// Until the leader is reaped its number can't be reused, so the signal reaches no stranger.
void process_kill(struct process *process) {
    if (process->pid == 0)
        return;
    kill(-process->pid, SIGKILL);
    process->status = W_EXITCODE(0, SIGKILL);
    while (waitpid(process->pid, &process->status, 0) < 0 && errno == EINTR)
        continue;
    collect_output(process);
    close_pipe(process);
    process->pid = 0;
}

static bool has_exited(const struct process *process) {
    siginfo_t exit = {0};
    return waitid(P_PID, (id_t)process->pid, &exit, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           exit.si_pid != 0;
}

void process_await(struct process *const *processes, size_t count) {
    struct pollfd pipes[PROCESS_MAX_AWAITED];
    int timeout = POLL_MILLISECONDS;
    for (size_t i = 0; i < count; i++) {
        pipes[i] = (struct pollfd){.fd = processes[i]->pipe, .events = POLLIN};
        if (processes[i]->pipe < 0)
            timeout = 1; // it has closed its outputs, so it is about to exit
    }
    poll(pipes, count, timeout);
    for (size_t i = 0; i < count; i++) {
        collect_output(processes[i]);
        if (has_exited(processes[i]))
            process_kill(processes[i]);
    }
}

bool process_check(const struct process *process, const char *program, struct failure *failure) {
    if (process->status == 0)
        return true;
    int length = (int)process->output_size;
    while (length > 0 && process->output[length - 1] == '\n')
        length--;
    bool exited = WIFEXITED(process->status);
    return fail(failure, GRPC_INTERNAL, "the daemon's '%s' %s %d%s%.*s", program,
                exited ? "failed with status" : "was killed by signal",
                exited ? WEXITSTATUS(process->status) : WTERMSIG(process->status),
                length > 0 ? "\n" : "", length, process->output);
}
