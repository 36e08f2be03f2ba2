// Asks the C compiler what it is made of, and digests those files.
#include "server/toolchain/toolchain.h"

#include "server/base/scratch.h"
#include "server/toolchain/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 60, MAX_QUESTION_WORDS = 6, START_SIZE = 4096 };

const char *const tool_names[TOOL_COUNT] = {"cc", "as", "ld", "ar", "objcopy"};

static const struct cross_compiler {
    const char *program, *packages;
} cross_compilers[COMPILER_ARCHITECTURE_COUNT] = {
#ifndef __x86_64__
    [COMPILER_X86_64] = {"x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu and libc6-dev-amd64-cross"},
#endif
#ifndef __aarch64__
    [COMPILER_AARCH64] = {"aarch64-linux-gnu-gcc",
                          "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"},
#endif
};

// What the linker copies into a shared object, or takes symbol versions from.
static const char *const link_inputs[] = {"crti.o", "crtbeginS.o", "libgcc.a", "libc.so.6",
                                          "libm.so.6"};

// Shared libraries that do the real work of clang, and of binutils.
static const char *const engine_libraries[] = {"libLLVM", "libclang", "libbfd"};

// After a failure the remaining steps find nothing, so only the end of a probe checks for one.
struct probe {
    struct toolchain *toolchain;
    struct failure *failure;
    struct digester digester;
    char folder[SCRATCH_PATH_SIZE];
    struct process process;
};

static struct stat status_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Nobody can set the change time, so it also shows an edit that kept the size and the date.
static bool unchanged(const struct stat *a, const struct stat *b) {
    return same_file(a, b) && a->st_size == b->st_size && a->st_mtime == b->st_mtime &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool toolchain_is_current(const struct toolchain *toolchain) {
    for (size_t i = 0; i < toolchain->file_count; i++) {
        struct stat status = status_of(toolchain->files[i].path);
        if (!unchanged(&status, &toolchain->files[i].status))
            return false;
    }
    return true;
}

static bool is_current(const void *toolchain) {
    return toolchain_is_current(toolchain);
}

bool toolchain_seems_current(struct toolchain *toolchain) {
    return lookout_check(&toolchain->lookout, is_current, toolchain);
}

// Returns the toolchain's own copy of the path if it is a file, and otherwise NULL.
static const char *watch(struct probe *probe, const char *path) {
    struct toolchain *toolchain = probe->toolchain;
    size_t at = 0;
    while (at < toolchain->file_count && strcmp(toolchain->files[at].path, path) != 0)
        at++;
    if (at == toolchain->file_count) {
        struct watched_file *files = reallocarray(toolchain->files, at + 1, sizeof *files);
        toolchain->files = files ? files : toolchain->files;
        char *copy = files ? strdup(path) : NULL;
        if (!copy) {
            fail_for_memory(probe->failure);
            return NULL;
        }
        files[toolchain->file_count++] = (struct watched_file){copy, status_of(path)};
    }
    return S_ISREG(toolchain->files[at].status.st_mode) ? toolchain->files[at].path : NULL;
}

// Searches as the shell does. The misses are watched too: a program that appears there would win.
static const char *find_program(struct probe *probe, const char *name) {
    if (strchr(name, '/'))
        return watch(probe, name);
    for (const char *next = probe->toolchain->search_path; *next && *name;) {
        size_t length = strcspn(next, ":");
        char candidate[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%.*s/%s", (int)length, next, name);
        const char *path = next[0] == '/' ? watch(probe, candidate) : NULL;
        if (path && access(path, X_OK) == 0)
            return path;
        next += length + (next[length] == ':');
    }
    return NULL;
}

// Returns the program's output, which lasts until the next run, or NULL if it failed.
static char *run(struct probe *probe, const char *const *arguments, const char *variable) {
    struct command command = {arguments, probe->folder, probe->toolchain->search_path,
                              .variable = variable};
    struct process *process = &probe->process;
    bool ran = probe->failure->status == GRPC_OK &&
               process_run(process, &command, ANSWER_SECONDS, probe->failure);
    return ran && process->status == 0 ? process->output : NULL;
}

// Runs the compiler on a null-terminated list of words.
static char *ask(struct probe *probe, const char *const *words) {
    const char *arguments[1 + MAX_QUESTION_WORDS + 1] = {probe->toolchain->programs[TOOL_CC]};
    for (size_t i = 0; words[i]; i++)
        arguments[i + 1] = words[i];
    char *answer = run(probe, arguments, NULL);
    if (!answer && probe->failure->status == GRPC_OK)
        process_check(&probe->process, arguments[0], probe->failure);
    return answer;
}

// The answer is the last line, since a wrapper script may have had its own say.
static const char *ask_for_path(struct probe *probe, const char *option, const char *name) {
    char word[64];
    snprintf(word, sizeof word, "%s=%s", option, name);
    const char *last = "";
    char *rest = ask(probe, (const char *[]){word, NULL});
    for (const char *line; (line = strsep(&rest, "\n"));)
        last = *line ? line : last;
    return last;
}

static void fail_to_read(struct probe *probe, const char *path) {
    fail(probe->failure, GRPC_INTERNAL, "can't read '%s', part of the C toolchain: %m", path);
}

static void digest_file(struct probe *probe, const char *path) {
    struct digest digest = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || !scratch_digest(file, &digest))
        fail_to_read(probe, path);
    if (file >= 0)
        close(file);
    digester_add(&probe->digester, &digest, sizeof digest);
}

// Predefined macros give the version and the target, and show flags that a wrapper script adds.
// Unlike the answer to --version they name no path.
static void digest_macros(struct probe *probe) {
    char *rest = ask(probe, (const char *[]){"-dM", "-E", "-x", "c", "/dev/null", NULL});
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, "#define ", 8) == 0)
            digester_add_string(&probe->digester, line);
}

// Cuts out the first word of a command as -### prints it: quoted if it has unusual characters.
static const char *first_word(char *command) {
    bool quoted = command[0] == '"';
    command += quoted;
    command[strcspn(command, quoted ? "\"" : " ")] = '\0';
    return command;
}

// Finds the driver behind a wrapper script, and the compiler proper: cc1, or clang itself.
static void watch_compiler_proper(struct probe *probe) {
    static const char driver[] = "COLLECT_GCC=";
    char *rest = ask(probe, (const char *[]){"-###", "-S", "-x", "c", "/dev/null", NULL});
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, driver, strlen(driver)) == 0)
            find_program(probe, line + strlen(driver));
        else if (line[0] == ' ' && (line[1] == '/' || line[1] == '"'))
            find_program(probe, first_word(line + 1));
    }
}

// Reads the start of a file as a string, and returns its size.
static size_t read_start(struct probe *probe, const char *path, char start[START_SIZE]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file >= 0 ? read(file, start, START_SIZE - 1) : -1;
    if (size < 0)
        fail_to_read(probe, path);
    if (file >= 0)
        close(file);
    size = size > 0 ? size : 0;
    start[size] = '\0';
    return (size_t)size;
}

// A wrapper may call another, which the compiler's answers don't show. This finds the programs that
// a script names by their full path or after `exec`.
static void watch_callees(struct probe *probe, char *script) {
    char *rest = strchr(script, '\n');
    bool follows_exec = false;
    for (const char *word; (word = strsep(&rest, " \t\n\"';"));) {
        bool is_path =
            word[0] == '/' && S_ISREG(status_of(word).st_mode) && access(word, X_OK) == 0;
        if (is_path || (follows_exec && !strpbrk(word, "/$<>")))
            find_program(probe, word);
        follows_exec = *word ? strcmp(word, "exec") == 0 : follows_exec;
    }
}

// With this variable the loader lists "NAME => PATH (ADDRESS)" instead of running the program.
static void watch_libraries(struct probe *probe, const char *program) {
    char *rest = run(probe, (const char *[]){program, NULL}, "LD_TRACE_LOADED_OBJECTS=1");
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, " => /"), *address = strrchr(line, '(');
        if (!arrow || !address || address < arrow)
            continue;
        *arrow = address[-1] = '\0';
        for (size_t i = 0; i < sizeof engine_libraries / sizeof *engine_libraries; i++)
            if (strstr(line, engine_libraries[i]))
                watch(probe, arrow + 4);
    }
}

// Whether a watched file exists, and is not an earlier one under another name.
static bool is_distinct(const struct toolchain *toolchain, size_t index) {
    const struct stat *status = &toolchain->files[index].status;
    for (size_t i = 0; i < index; i++)
        if (same_file(&toolchain->files[i].status, status))
            return false;
    return S_ISREG(status->st_mode);
}

static void watch_dependencies(struct probe *probe, const char *program) {
    char start[START_SIZE];
    size_t size = read_start(probe, program, start);
    if (strncmp(start, "#!", 2) == 0)
        watch_callees(probe, start);
    else if (strncmp(start, "\177ELF", 4) == 0 && memmem(start, size, "/ld-", 4))
        watch_libraries(probe, program); // it names a loader, so it is not static
}

static void watch_parts(struct probe *probe) {
    struct toolchain *toolchain = probe->toolchain;
    watch_compiler_proper(probe);
    for (enum tool tool = TOOL_AS; tool < TOOL_COUNT; tool++)
        toolchain->programs[tool] =
            find_program(probe, ask_for_path(probe, "-print-prog-name", tool_names[tool]));
    for (size_t i = 0; i < toolchain->file_count; i++)
        if (is_distinct(toolchain, i))
            watch_dependencies(probe, toolchain->files[i].path);
    for (size_t i = 0; i < sizeof link_inputs / sizeof *link_inputs; i++) {
        const char *path = ask_for_path(probe, "-print-file-name", link_inputs[i]);
        if (path[0] == '/')
            watch(probe, path);
    }
}

// Files are watched before they are read, so a change during the probe shows as one after it.
static void identify(struct probe *probe) {
    struct toolchain *toolchain = probe->toolchain;
    digester_start(&probe->digester);
    watch_parts(probe);
    digest_macros(probe);
    for (size_t i = 0; i < toolchain->file_count && probe->failure->status == GRPC_OK; i++)
        if (is_distinct(toolchain, i))
            digest_file(probe, toolchain->files[i].path);
    toolchain->identity = digester_finish(&probe->digester);
}

const char *toolchain_cross_compiler(enum compiler_architecture architecture) {
    return cross_compilers[architecture].program;
}

// Debian's cross compilers only recommend their C library.
static void check_cross_compiler(struct probe *probe, const struct cross_compiler *cross) {
    bool exists = probe->toolchain->programs[TOOL_CC] != NULL;
    if (!exists || ask_for_path(probe, "-print-file-name", "crti.o")[0] != '/')
        fail(probe->failure, GRPC_INTERNAL,
             "the daemon can't find %sthe cross compiler '%s'\n  install %s, or use --emit c",
             exists ? "the C library of " : "", cross->program, cross->packages);
}

static void examine(struct probe *probe, const char *compiler, const struct folder *folder) {
    if (!scratch_make_folder(folder, 0, probe->folder, probe->failure))
        return;
    probe->toolchain->programs[TOOL_CC] = find_program(probe, compiler);
    for (size_t i = 0; i < COMPILER_ARCHITECTURE_COUNT; i++)
        if (compiler == cross_compilers[i].program)
            check_cross_compiler(probe, &cross_compilers[i]);
    if (probe->toolchain->programs[TOOL_CC])
        identify(probe);
    else
        fail(probe->failure, GRPC_INTERNAL,
             "the daemon can't find the C compiler '%s'\n"
             "  install gcc or clang, name one with kilnd's --cc or KILN_CC, or use --emit c",
             compiler);
    folder_remove_scratch(probe->folder);
}

static void free_toolchain(struct toolchain *toolchain) {
    for (size_t i = 0; i < toolchain->file_count; i++)
        free(toolchain->files[i].path);
    free(toolchain->files);
    lookout_close(&toolchain->lookout);
    free(toolchain);
}

struct toolchain *toolchain_probe(const char *compiler, const char *search_path,
                                  const struct folder *folder, struct failure *failure) {
    struct toolchain *toolchain = malloc(sizeof *toolchain);
    if (!toolchain) {
        fail_for_memory(failure);
        return NULL;
    }
    *toolchain = (struct toolchain){.references = 1, .search_path = search_path};
    examine(&(struct probe){.toolchain = toolchain, .failure = failure}, compiler, folder);
    lookout_open(&toolchain->lookout);
    for (size_t i = 0; i < toolchain->file_count; i++)
        lookout_add(&toolchain->lookout, toolchain->files[i].path);
    if (failure->status == GRPC_OK)
        return toolchain;
    free_toolchain(toolchain);
    return NULL;
}

struct toolchain *toolchain_retain(struct toolchain *toolchain) {
    if (toolchain)
        toolchain->references++;
    return toolchain;
}

void toolchain_release(struct toolchain *toolchain) {
    if (toolchain && --toolchain->references == 0)
        free_toolchain(toolchain);
}
