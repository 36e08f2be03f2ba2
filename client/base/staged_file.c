// Writes a file beside its destination, and renames it into place.
#include "client/base/staged_file.h"

#include "client/base/error.h"
#include "client/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Such as /dev/stdout, which passes for a regular file while the stream is redirected to one.
static bool links_to_descriptor(const char *path) {
    static const char folder[] = "/proc/self/fd/";
    char start[sizeof folder] = "";
    return readlink(path, start, sizeof start - 1) > 0 && strcmp(start, folder) == 0;
}

bool staged_file_check(const char *path, struct kiln_error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return (errno != ENOTDIR && errno != ENAMETOOLONG) ||
               fail_errno(error, KILN_REFUSED, "write", path);
    if (S_ISREG(status.st_mode) && !links_to_descriptor(path))
        return true;
    return fail(error, KILN_REFUSED, "cannot write '%s': it is %s", path,
                S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
}

// mkstemp would ignore the umask, which a library can't read without changing it.
static int create_beside(const char *path, mode_t mode, char temporary[PATH_MAX]) {
    for (unsigned attempt = 0;; attempt++) {
        if (!path_format(temporary, NULL, "%.*s.kiln-%d-%u.tmp", path_folder_length(path), path,
                         (int)getpid(), attempt)) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

bool staged_file_open(struct staged_file *file, const char *path, mode_t mode,
                      struct kiln_error *error) {
    if (!staged_file_check(path, error) || !path_make_parents(path, 0777, error))
        return false;
    char *temporary = malloc(PATH_MAX);
    if (!temporary)
        return fail_memory(error);
    int descriptor = create_beside(path, mode, temporary);
    if (descriptor < 0) {
        error_set_errno(error, KILN_FAILED, "write", path);
        free(temporary);
        return false;
    }
    *file = (struct staged_file){.path = path, .temporary = temporary, .descriptor = descriptor};
    return true;
}

bool staged_file_write(struct staged_file *file, const void *bytes, size_t size,
                       struct kiln_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->descriptor, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return fail_errno(error, KILN_FAILED, "write", file->path);
    }
    return true;
}

bool staged_file_close(struct staged_file *file, struct kiln_error *error) {
    int descriptor = file->descriptor;
    file->descriptor = -1;
    return close(descriptor) == 0 || fail_errno(error, KILN_FAILED, "write", file->path);
}

bool staged_file_publish(struct staged_file *file, struct kiln_error *error) {
    if (rename(file->temporary, file->path) != 0)
        return fail_errno(error, KILN_FAILED, "replace", file->path);
    free(file->temporary);
    *file = (struct staged_file){0};
    return true;
}

void staged_file_discard(struct staged_file *file) {
    if (!file->temporary)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    unlink(file->temporary);
    free(file->temporary);
    *file = (struct staged_file){0};
}

bool staged_file_save(const char *path, const void *bytes, size_t size, struct kiln_error *error) {
    struct staged_file file = {0};
    bool saved = staged_file_open(&file, path, 0666, error) &&
                 staged_file_write(&file, bytes, size, error) && staged_file_close(&file, error) &&
                 staged_file_publish(&file, error);
    staged_file_discard(&file);
    return saved;
}
