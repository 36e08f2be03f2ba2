// Builds paths and folders.
#include "client/base/path.h"

#include "client/base/error.h"
#include "proto/environment.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool path_format(char path[PATH_MAX], struct kiln_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return fail(error, KILN_REFUSED, "the path '%.200s...' is too long", path);
    return true;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int path_folder_length(const char *path) {
    return (int)(path_name(path) - path);
}

int path_stem_length(const char *path) {
    const char *name = path_name(path), *end = strstr(name, ".so.");
    if (!end || end[4 + strspn(end + 4, "0123456789.")] != '\0')
        end = strrchr(name, '.');
    return end && end != name ? (int)(end - path) : (int)strlen(path);
}

bool path_of_regions(char path[PATH_MAX], const char *binary, struct kiln_error *error) {
    return path_format(path, error, "%.*s" PATH_REGIONS_SUFFIX, path_stem_length(binary), binary);
}

bool path_is_plain_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (*at == '/' || (unsigned char)*at < ' ')
            return false;
    return name[0] != '\0' && name[0] != '.';
}

bool path_is_same_file(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool path_check_distinct(const char *kind, const char *output, const char *input,
                         struct kiln_error *error) {
    return !path_is_same_file(output, input) ||
           fail(error, KILN_MISUSED, "the %s '%s' would overwrite the input '%s'", kind, output,
                input);
}

bool path_make_parents(const char *path, mode_t mode, struct kiln_error *error) {
    char folder[PATH_MAX];
    if (!path_format(folder, error, "%s", path))
        return false;
    for (char *slash = strchr(folder, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (slash != folder && mkdir(folder, mode) != 0 && errno != EEXIST)
            return fail_errno(error, KILN_FAILED, "create the folder", folder);
        *slash = '/';
    }
    return true;
}

bool path_make_temporary_folder(char path[PATH_MAX], struct kiln_error *error) {
    const char *parent = environment_value("TMPDIR", "/tmp");
    return path_format(path, error, "%s/kiln-XXXXXX", parent) &&
           (mkdtemp(path) || fail_errno(error, KILN_FAILED, "create a folder in", parent));
}
