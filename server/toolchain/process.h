// Child processes. Each gets its own process group, a fixed environment, no input and none of the
// daemon's descriptors, and dies with the daemon. A process belongs to the thread that started it.
#ifndef KILN_TOOLCHAIN_PROCESS_H
#define KILN_TOOLCHAIN_PROCESS_H

#include "server/base/failure.h"

#include <sys/types.h>

enum { PROCESS_MAX_OUTPUT = 64 << 10, PROCESS_MAX_AWAITED = 64 };

struct command {
    const char *const *arguments; // null-terminated; the first is an absolute path
    const char *folder;           // the working directory, and TMPDIR
    const char *search_path;      // PATH
    const char *variable;         // null, or one more NAME=VALUE
    uint64_t memory, seconds;     // for it and for each of its own children; 0 for no limit
    const int *ruleset;           // null, or the sandbox to enter
};

struct process {
    pid_t pid; // 0 once it has ended
    int pipe, lifeline;
    int status; // as from waitpid
    size_t output_size;
    char output[PROCESS_MAX_OUTPUT + 1]; // the start of both its outputs, with a terminator
};

bool process_start(struct process *process, const struct command *command, struct failure *failure);

// Collects output and notices exits among at most PROCESS_MAX_AWAITED processes. It returns within
// some milliseconds, so that the caller can look for cancellation.
void process_await(struct process *const *processes, size_t count);
// The same without waiting.
void process_poll(struct process *const *processes, size_t count);

// Starts a process and waits for its end, whatever its status. It fails after `seconds`.
bool process_run(struct process *process, const struct command *command, int seconds,
                 struct failure *failure);

// Ends the process, if it is running, and everything that it has started.
void process_kill(struct process *process);

// Whether a process that has ended succeeded. If not, the failure names `program` and quotes it.
bool process_check(const struct process *process, const char *program, struct failure *failure);

#endif
