// Builds Landlock rulesets, and finds out whether a toolchain works within one.
#include "server/toolchain/sandbox.h"

#include "server/base/log.h"
#include "server/base/scratch.h"
#include "server/toolchain/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    READ_FILE = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE,
    READ = READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    TRUNCATE = 1 << 14,                 // from version 3 of the interface
    BIND_AND_CONNECT = 1 << 0 | 1 << 1, // from version 4
    FILE_RIGHTS = READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE,
    TRIAL_SECONDS = 60,
};

// clang chooses its linker flags by the files that name the distribution.
static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/clang",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/os-release",
    "/etc/lsb-release",
    "/etc/debian_version",
    "/etc/redhat-release",
};

static long interface_version(void) {
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

// Version 1 knows 13 rights over files, and each of the next two adds one.
static uint64_t known_rights(long version) {
    return (UINT64_C(1) << (12 + (version < 3 ? version : 3))) - 1;
}

static bool allow(int ruleset, const char *path, uint64_t rights) {
    struct landlock_path_beneath_attr rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return errno == ENOENT || errno == EACCES;
    struct stat status;
    if (fstat(rule.parent_fd, &status) == 0 && !S_ISDIR(status.st_mode))
        rule.allowed_access &= FILE_RIGHTS;
    long result = syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    close(rule.parent_fd);
    return result == 0;
}

// A program in PREFIX/bin needs the rest of PREFIX, unless that would lay the cache open.
static bool allow_part(int ruleset, const char *file, const char *scratch) {
    char path[PATH_MAX];
    if (!realpath(file, path))
        return true;
    char *bin = strstr(path, "/bin/");
    if (bin && strncmp(path, scratch, (size_t)(bin - path) + 1) != 0)
        *bin = '\0';
    return allow(ruleset, path, READ);
}

static bool add_rules(int ruleset, uint64_t all, const struct toolchain *toolchain,
                      const char *scratch) {
    bool added = allow(ruleset, scratch, all) && allow(ruleset, "/dev/null", all);
    for (size_t i = 0; added && i < sizeof system_paths / sizeof *system_paths; i++)
        added = allow(ruleset, system_paths[i], READ);
    for (size_t i = 0; added && i < toolchain->file_count; i++)
        if (S_ISREG(toolchain->files[i].status.st_mode))
            added = allow_part(ruleset, toolchain->files[i].path, scratch);
    return added;
}

int sandbox_open(const struct toolchain *toolchain, const char *scratch, struct failure *failure) {
    long version = interface_version();
    uint64_t handled[] = {version > 0 ? known_rights(version) : 0,
                          version >= 4 ? BIND_AND_CONNECT : 0};
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0);
    if (ruleset >= 0 && add_rules(ruleset, handled[0], toolchain, scratch))
        return ruleset;
    fail(failure, GRPC_INTERNAL, "the daemon can't make a sandbox for the C compiler: %m");
    if (ruleset >= 0)
        close(ruleset);
    return -1;
}

static bool has_script(const struct toolchain *toolchain) {
    bool found = false;
    for (size_t i = 0; !found && i < toolchain->file_count; i++) {
        char start[2];
        int file = open(toolchain->files[i].path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        found = file >= 0 && read(file, start, 2) == 2 && memcmp(start, "#!", 2) == 0;
        if (file >= 0)
            close(file);
    }
    return found;
}

// Returns whether the trial took place. Its outcome is in `is_confined`.
static bool run_trial(struct toolchain *toolchain, const char *scratch, struct failure *failure) {
    static const char sample[] = "#include <stdint.h>\nint32_t trial;\n";
    const char *arguments[] = {
        toolchain->programs[TOOL_CC], "-shared", "trial.c", "-o", "trial.so", "-lm", NULL};
    if (!scratch_write(scratch, "trial.c", sample, strlen(sample), failure))
        return false;
    int ruleset = sandbox_open(toolchain, scratch, failure);
    if (ruleset < 0)
        return false;
    struct command command = {arguments, scratch, toolchain->search_path, .ruleset = &ruleset};
    struct process process;
    bool ran = process_run(&process, &command, TRIAL_SECONDS, failure);
    close(ruleset);
    toolchain->is_confined = ran && process.status == 0;
    return ran;
}

static bool try_out(struct toolchain *toolchain, const struct folder *folder,
                    struct failure *failure) {
    char scratch[SCRATCH_PATH_SIZE];
    if (!scratch_make_folder(folder, 0, scratch, failure))
        return false;
    bool ran = run_trial(toolchain, scratch, failure);
    folder_remove_scratch(scratch);
    return ran;
}

bool sandbox_adopt(struct toolchain *toolchain, enum sandbox_mode mode, const struct folder *folder,
                   struct failure *failure) {
    if (mode == SANDBOX_OFF)
        return true;
    const char *obstacle = "it doesn't work in one";
    if (interface_version() < 1)
        obstacle = "this kernel offers no Landlock";
    else if (mode == SANDBOX_AUTO && has_script(toolchain))
        obstacle = "it has a wrapper script, which may need any file";
    else if (!try_out(toolchain, folder, failure))
        return false;
    if (toolchain->is_confined)
        return true;
    if (mode == SANDBOX_ON)
        return fail(failure, GRPC_INTERNAL,
                    "the daemon's C compiler must run in a sandbox, but %s\n"
                    "  choose another --cc, or start kilnd with --sandbox auto",
                    obstacle);
    log_line(LEVEL_WARNING, "the C compiler runs without a sandbox: %s", obstacle);
    return true;
}
