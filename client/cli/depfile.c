// Writes a request's files as a rule that Make, Ninja and CMake all read.
#include "client/cli/depfile.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "client/base/staged_file.h"
#include "client/lib/request.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool refuse_name(const char *name, const char *fault, struct kiln_error *error) {
    return fail(error, KILN_REFUSED, "a depfile can't name '%s'\n  rename it without %s", name,
                fault);
}

// No escape for these means the same to Make and Ninja. To Make, what follows a semicolon is a
// command, and a model names its own external data.
static bool check_characters(const char *name, struct kiln_error *error) {
    const char *backslash = strrchr(name, '\\');
    bool fits = !strpbrk(name, "\t\n\r;|") && !strstr(name, "\\#") && !strstr(name, "\\:") &&
                !(backslash && backslash[1] == '\0');
    return fits ||
           refuse_name(
               name,
               "a tab, a line break, ';', '|', or a backslash that is last or before '#' or ':'",
               error);
}

// Make takes a pattern literally only if it matches nothing: m[1].onnx would mean m1.onnx.
static bool matches_only_others(const char *name) {
    glob_t found;
    if (!strchr(name, '[') || fnmatch(name, name, 0) == 0 || glob(name, 0, NULL, &found) != 0)
        return false;
    globfree(&found);
    return true;
}

// Make reads ~ as a home folder, even after ./, and NAME(MEMBER) as part of an archive.
static bool check_name(const char *name, struct kiln_error *error) {
    const char *start = name, *last = name + strlen(name) - 1;
    while (strncmp(start, "./", 2) == 0)
        start += 1 + strspn(start + 1, "/");
    if (*start == '~' || *last == ' ' || (*last == ')' && strchr(name, '(')))
        return refuse_name(name, "'~' at its start, or a space or ')' at its end", error);
    if (matches_only_others(name))
        return refuse_name(name, "brackets, by which Make would find another file", error);
    return check_characters(name, error);
}

// A rule with an absolute target may be read from another folder, as CMake's are, so its inputs
// get the working folder in front. Otherwise `folder` is empty.
static bool find_folder(const char *target, const kiln_request *request, char folder[PATH_MAX],
                        struct kiln_error *error) {
    bool is_needed = false;
    for (size_t i = 0; target[0] == '/' && i < request->file_count; i++)
        is_needed |= request->files[i].path && request->files[i].path[0] != '/';
    folder[0] = '\0';
    if (is_needed && !getcwd(folder, PATH_MAX))
        return fail_errno(error, KILN_FAILED, "find", "the working folder");
    return check_characters(folder, error);
}

bool depfile_check(const char *path, const char *target, const kiln_request *request,
                   struct kiln_error *error) {
    if (!request_check_output(request, "depfile", path, error))
        return false;
    for (size_t i = 0; i < request->file_count; i++)
        if (request->files[i].path && !check_name(request->files[i].path, error))
            return false;
    char folder[PATH_MAX];
    return check_characters(target, error) && find_folder(target, request, folder, error) &&
           staged_file_check(path, error);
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

static bool has_equals_sign(const char *folder, const char *path) {
    return strchr(path, '=') || (path[0] != '/' && strchr(folder, '='));
}

// Make takes a list of names for an assignment if the first has an equals sign.
static void print_rule(const char *target, const char *folder, const kiln_request *request,
                       FILE *text) {
    bool is_first = true;
    print_name(target, text);
    fputc(':', text);
    for (size_t i = 0; i < request->file_count; i++) {
        const char *path = request->files[i].path;
        if (!path)
            continue;
        fputs(is_first && has_equals_sign(folder, path) ? " /dev/null \\\n  " : " \\\n  ", text);
        print_input(folder, path, text);
        is_first = false;
    }
    fputc('\n', text);
}

// As a target, such a name would be an assignment, a pattern, a group, or one like .IGNORE.
static bool can_be_target(const char *folder, const char *path) {
    return !has_equals_sign(folder, path) && !strchr(path, '%') && path[strlen(path) - 1] != '&' &&
           path_name(path)[0] != '.';
}

// With these, Make carries on when a model no longer has an input.
static void print_empty_rules(const char *folder, const kiln_request *request, FILE *text) {
    for (size_t i = 0; i < request->file_count; i++) {
        const char *path = request->files[i].path;
        if (path && can_be_target(folder, path)) {
            print_input(folder, path, text);
            fputs(":\n", text);
        }
    }
}

bool depfile_write(const char *path, const char *target, const kiln_request *request,
                   const kiln_result *result, struct kiln_error *error) {
    for (size_t i = 0; kiln_result_file(result, i); i++)
        if (path_is_same_file(kiln_result_file(result, i), path))
            return fail(error, KILN_MISUSED, "the depfile '%s' would overwrite an output", path);
    char folder[PATH_MAX];
    target = target ? target : kiln_result_file(result, 0);
    if (!find_folder(target, request, folder, error))
        return false;
    char *rules = NULL;
    size_t size;
    FILE *text = open_memstream(&rules, &size);
    if (!text)
        return fail_memory(error);
    print_rule(target, folder, request, text);
    print_empty_rules(folder, request, text);
    bool complete = !ferror(text);
    bool written = fclose(text) == 0 && complete ? staged_file_save(path, rules, size, error)
                                                 : fail_memory(error);
    free(rules);
    return written;
}
