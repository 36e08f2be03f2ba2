// Starts and checks the toolchain's programs for a build.
#include "server/jobs/tools.h"

#include <unistd.h>

enum { MAX_ARGUMENTS = 256, MIN_TOOL_MEMORY = 256 << 20 };

static bool start_confined(struct build *build, struct process *process,
                           const char *const *arguments) {
    const struct toolchain *toolchain = build->order->toolchain;
    const struct job_limits *limits = &build->order->service->settings.limits;
    struct failure *failure = &build->reporter.failure;
    int ruleset = toolchain->is_confined ? sandbox_open(toolchain, build->folder, failure) : -1;
    struct command command = {
        .arguments = arguments,
        .folder = build->folder,
        .search_path = toolchain->search_path,
        .memory =
            limits->compile_memory > MIN_TOOL_MEMORY ? limits->compile_memory : MIN_TOOL_MEMORY,
        .seconds = limits->compile_time,
        .ruleset = toolchain->is_confined ? &ruleset : NULL,
    };
    bool started = reporter_proceed(&build->reporter) && process_start(process, &command, failure);
    if (ruleset >= 0)
        close(ruleset);
    return started;
}

static bool append(const char **arguments, size_t *count, const char *const *words) {
    for (; words && *words; words++) {
        if (*count == MAX_ARGUMENTS)
            return false;
        arguments[(*count)++] = *words;
    }
    return true;
}

bool tool_start(struct build *build, struct process *process, enum tool tool,
                const char *const *flags, const char *const *files) {
    const struct toolchain *toolchain = build->order->toolchain;
    struct failure *failure = &build->reporter.failure;
    const char *arguments[MAX_ARGUMENTS + 1] = {toolchain->programs[tool]};
    size_t count = 1;
    if (!arguments[0])
        return fail(failure, GRPC_INTERNAL, "the daemon can't find '%s'\n  install binutils",
                    tool_names[tool]);
    if (!append(arguments, &count, flags) || !append(arguments, &count, files))
        return fail(failure, GRPC_INTERNAL, "too many flags for '%s'", tool_names[tool]);
    return start_confined(build, process, arguments);
}

// After a package upgrade in mid-compile, nobody knows which toolchain made the result.
bool tool_check(struct build *build, const struct process *process, enum tool tool) {
    const struct toolchain *toolchain = build->order->toolchain;
    if (!toolchain_is_current(toolchain))
        return fail(&build->reporter.failure, GRPC_INTERNAL,
                    "the daemon's C toolchain changed during the compile\n  try again");
    return process_check(process, toolchain->programs[tool], &build->reporter.failure);
}

bool tool_run(struct build *build, enum tool tool, const char *const *flags,
              const char *const *files) {
    struct process process = {0};
    if (!tool_start(build, &process, tool, flags, files))
        return false;
    while (process.pid != 0 && reporter_proceed(&build->reporter))
        process_await((struct process *[]){&process}, 1);
    process_kill(&process);
    return reporter_proceed(&build->reporter) && tool_check(build, &process, tool);
}
