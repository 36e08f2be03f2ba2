// Writes and reads the temporary files of a compile.
#include "server/base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

bool scratch_make_folder(const struct folder *folder, uint64_t size, char path[SCRATCH_PATH_SIZE],
                         struct failure *failure) {
    struct storage_error error;
    return folder_make_scratch(folder, size, path, &error) ||
           fail(failure, GRPC_INTERNAL, "the daemon %s", error.text);
}

bool scratch_fail(struct failure *failure) {
    return fail(failure, GRPC_INTERNAL, "the daemon can't write in its cache folder: %m");
}

static bool join_path(char path[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

FILE *scratch_create(const char *folder, const char *name, struct failure *failure) {
    char path[PATH_MAX];
    FILE *file = join_path(path, folder, name) ? fopen(path, "we") : NULL;
    if (!file)
        scratch_fail(failure);
    return file;
}

bool scratch_finish(FILE *file, struct failure *failure) {
    bool written = (fflush(file) == 0 && !ferror(file)) || scratch_fail(failure);
    return (fclose(file) == 0 || scratch_fail(failure)) && written;
}

bool scratch_write(const char *folder, const char *name, const void *bytes, size_t size,
                   struct failure *failure) {
    FILE *file = scratch_create(folder, name, failure);
    if (file)
        fwrite(bytes, 1, size, file);
    return file && scratch_finish(file, failure);
}

bool scratch_exists(const char *folder, const char *name) {
    char path[PATH_MAX];
    return join_path(path, folder, name) && access(path, F_OK) == 0;
}

int scratch_open(const char *folder, const char *name, uint64_t *size, struct failure *failure) {
    char path[PATH_MAX];
    struct stat status;
    int descriptor = join_path(path, folder, name) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        *size = (uint64_t)status.st_size;
        return descriptor;
    }
    fail(failure, GRPC_INTERNAL, "the daemon can't read '%s' after building it: %m", name);
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

bool scratch_read(int descriptor, uint64_t offset, uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = EIO;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool scratch_digest(int descriptor, struct digest *digest) {
    uint8_t bytes[64 << 10];
    struct digester digester;
    ssize_t size;
    digester_start(&digester);
    for (off_t offset = 0;
         (size = TEMP_FAILURE_RETRY(pread(descriptor, bytes, sizeof bytes, offset))) > 0;
         offset += size)
        digester_add(&digester, bytes, (size_t)size);
    *digest = digester_finish(&digester);
    return size == 0;
}
