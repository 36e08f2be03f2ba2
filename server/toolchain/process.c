// Starts, watches and kills child processes.
#include "server/toolchain/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

enum { POLL_MILLISECONDS = 20, LIFELINE_FILENO = 3, CANT_RUN_STATUS = 126 };

// The child's side shares the daemon's memory until it calls execve, so it only makes system calls.

struct launch {
    const struct command *command;
    const char *const *environment;
    int output, lifeline; // the child's ends of two pipes
};

// A signal that the daemon ignores or blocks would stay so.
static void reset_signals(void) {
    const struct sigaction plain = {.sa_handler = SIG_DFL};
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, &plain, NULL);
    sigprocmask(SIG_SETMASK, &plain.sa_mask, NULL);
}

static bool lower_limit(int resource, uint64_t value) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 &&
           (limit.rlim_cur <= value || setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

static bool confine(const struct command *command) {
    return lower_limit(RLIMIT_CORE, 0) &&
           (!command->memory || lower_limit(RLIMIT_DATA, command->memory)) &&
           (!command->seconds || lower_limit(RLIMIT_CPU, command->seconds)) &&
           (!command->ruleset || (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                                  syscall(SYS_landlock_restrict_self, *command->ruleset, 0) == 0));
}

// Only the daemon has the pipe's other end. However it dies, that closes, and the kernel tells this
// end's owner with the signal of our choice. Unlike PR_SET_PDEATHSIG, this reaches the whole group.
static bool tie_to_daemon(int lifeline) {
    return dup2(lifeline, LIFELINE_FILENO) >= 0 && fcntl(LIFELINE_FILENO, F_SETFD, 0) == 0 &&
           fcntl(LIFELINE_FILENO, F_SETOWN, -getpid()) == 0 &&
           fcntl(LIFELINE_FILENO, F_SETSIG, SIGKILL) == 0 &&
           fcntl(LIFELINE_FILENO, F_SETFL, O_ASYNC) == 0;
}

static _Noreturn void become(const struct launch *launch) {
    const struct command *command = launch->command;
    reset_signals();
    close(STDIN_FILENO);
    if (dup2(launch->output, STDOUT_FILENO) >= 0 && dup2(launch->output, STDERR_FILENO) >= 0 &&
        open("/dev/null", O_RDONLY) == STDIN_FILENO && setpgid(0, 0) == 0 &&
        chdir(command->folder) == 0 && confine(command) && tie_to_daemon(launch->lifeline)) {
        closefrom(LIFELINE_FILENO + 1);
        execve(command->arguments[0], (char *const *)command->arguments,
               (char *const *)launch->environment);
    }
    const char *cause = strerrordesc_np(errno);
    (void)!write(STDERR_FILENO, cause, strlen(cause));
    _exit(CANT_RUN_STATUS);
}

// Unlike fork, vfork doesn't slow down as the daemon grows. posix_spawn can't set limits.
static pid_t split(const struct launch *launch) {
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t pid = vfork();
    if (pid == 0)
        become(launch);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (pid > 0)
        setpgid(pid, pid); // ThreadSanitizer's vfork doesn't wait for the child to do so
    return pid;
}

// The daemon's side.

static pid_t spawn(const struct command *command, int output, int lifeline) {
    char temporary[PATH_MAX], *path;
    snprintf(temporary, sizeof temporary, "TMPDIR=%s", command->folder);
    if (access(command->arguments[0], X_OK) != 0 ||
        asprintf(&path, "PATH=%s", command->search_path) < 0)
        return -1;
    const char *environment[] = {path, temporary, "LC_ALL=C", command->variable, NULL};
    pid_t pid = split(&(struct launch){command, environment, output, lifeline});
    free(path);
    return pid;
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

bool process_start(struct process *process, const struct command *command,
                   struct failure *failure) {
    process->pid = 0;
    process->output_size = 0;
    process->output[0] = '\0';
    int output[2] = {-1, -1}, lifeline[2] = {-1, -1};
    pid_t pid = pipe2(output, O_CLOEXEC) == 0 && pipe2(lifeline, O_CLOEXEC) == 0
                    ? spawn(command, output[1], lifeline[0])
                    : -1;
    if (pid < 0) {
        fail(failure, GRPC_INTERNAL, "can't run '%s': %m", command->arguments[0]);
        close_if_open(output[0]);
        close_if_open(lifeline[1]);
    } else {
        fcntl(output[0], F_SETFL, O_NONBLOCK);
        process->pid = pid;
        process->pipe = output[0];
        process->lifeline = lifeline[1];
    }
    close_if_open(output[1]);
    close_if_open(lifeline[0]);
    return pid > 0;
}

static void close_pipe(struct process *process) {
    close_if_open(process->pipe);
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
    close(process->lifeline);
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
    process_poll(processes, count);
}

void process_poll(struct process *const *processes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        collect_output(processes[i]);
        if (has_exited(processes[i]))
            process_kill(processes[i]);
    }
}

bool process_run(struct process *process, const struct command *command, int seconds,
                 struct failure *failure) {
    if (!process_start(process, command, failure))
        return false;
    uint64_t deadline = uv_hrtime() + (uint64_t)seconds * 1000000000;
    while (process->pid != 0) {
        process_await(&process, 1);
        if (process->pid != 0 && uv_hrtime() > deadline) {
            process_kill(process);
            return fail(failure, GRPC_INTERNAL, "the daemon's '%s' gave no answer in %d seconds",
                        command->arguments[0], seconds);
        }
    }
    return true;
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
