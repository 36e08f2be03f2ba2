// Writes a request's files as a rule that Make, Ninja and CMake all read.
#include "client/cli/depfile.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "client/base/staged_file.h"
#include "client/lib/request.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool check_name(const char *name, struct kiln_error *error) {
    return (!strpbrk(name, "\t\n\r") && name[strlen(name) - 1] != '\\') ||
           fail(error, KILN_REFUSED,
                "a depfile can't name '%s'\n"
                "  rename it without a tab, a line break or a final backslash",
                name);
}

bool depfile_check(const char *path, const char *target, const kiln_request *request,
                   struct kiln_error *error) {
    for (size_t i = 0; i < request->file_count; i++) {
        const char *input = request->files[i].path;
        if (input && path_is_same_file(input, path))
            return fail(error, KILN_MISUSED, "the depfile '%s' would overwrite the input '%s'",
                        path, input);
        if (input && !check_name(input, error))
            return false;
    }
    return check_name(target, error) && staged_file_check(path, error);
}

// Backslashes stand for themselves, except before a space.
static void print_name(const char *name, FILE *text) {
    for (; *name; name++) {
        if (strchr(" #:", *name) || (*name == '\\' && name[strspn(name, "\\")] == ' '))
            fputc('\\', text);
        if (*name == '$')
            fputc('$', text);
        fputc(*name, text);
    }
}

static void print_input(const char *folder, const char *path, FILE *text) {
    if (folder[0] && path[0] != '/') {
        print_name(folder, text);
        fputc('/', text);
    }
    print_name(path, text);
}

// Each input also gets an empty rule, so that Make carries on when a model no longer has it.
static void print_rules(const char *target, const char *folder, const kiln_request *request,
                        FILE *text) {
    const struct request_file *end = request->files + request->file_count;
    print_name(target, text);
    fputc(':', text);
    for (const struct request_file *file = request->files; file < end; file++) {
        if (file->path) {
            fputs(" \\\n  ", text);
            print_input(folder, file->path, text);
        }
    }
    fputc('\n', text);
    for (const struct request_file *file = request->files; file < end; file++) {
        if (file->path) {
            print_input(folder, file->path, text);
            fputs(":\n", text);
        }
    }
}

static bool save(const char *path, const char *rules, size_t size, struct kiln_error *error) {
    struct staged_file file = {0};
    bool saved = staged_file_open(&file, path, 0666, error) &&
                 staged_file_write(&file, rules, size, error) && staged_file_close(&file, error) &&
                 staged_file_publish(&file, error);
    staged_file_discard(&file);
    return saved;
}

bool depfile_write(const char *path, const char *target, const kiln_request *request,
                   const kiln_result *result, struct kiln_error *error) {
    for (size_t i = 0; kiln_result_file(result, i); i++)
        if (path_is_same_file(kiln_result_file(result, i), path))
            return fail(error, KILN_MISUSED, "the depfile '%s' would overwrite an output", path);
    // A rule with an absolute target may be read from another folder, as CMake's are.
    char folder[PATH_MAX] = "";
    target = target ? target : kiln_result_file(result, 0);
    if (target[0] == '/' && !getcwd(folder, sizeof folder))
        return fail_errno(error, KILN_FAILED, "find", "the working folder");
    char *rules = NULL;
    size_t size;
    FILE *text = open_memstream(&rules, &size);
    if (!text)
        return fail_memory(error);
    print_rules(target, folder, request, text);
    bool complete = !ferror(text);
    bool written =
        fclose(text) == 0 && complete ? save(path, rules, size, error) : fail_memory(error);
    free(rules);
    return written;
}
