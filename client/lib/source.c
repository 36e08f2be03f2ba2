// Reads and hashes files and memory in the same way.
#include "client/lib/source.h"

#include "client/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool prepare(struct source *source, struct kiln_error *error) {
    if (fstat(source->descriptor, &source->status) != 0)
        return fail_errno(error, KILN_FAILED, "read", source->path);
    if (!S_ISREG(source->status.st_mode))
        return fail(error, KILN_REFUSED, "cannot read '%s': it is not a regular file",
                    source->path);
    source->size = (uint64_t)source->status.st_size;
    source->buffer = malloc(SOURCE_PART_SIZE);
    return source->buffer || fail_memory(error);
}

bool source_open(struct source *source, const char *path, struct kiln_error *error) {
    *source = (struct source){0};
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_errno(error, KILN_REFUSED, "read", path);
    *source = (struct source){.path = path, .descriptor = descriptor};
    if (prepare(source, error))
        return true;
    source_close(source);
    return false;
}

void source_close(struct source *source) {
    if (source->path)
        close(source->descriptor);
    free(source->buffer);
    *source = (struct source){0};
}

bool source_read(const struct source *source, uint64_t offset, struct wire_bytes *part,
                 struct kiln_error *error) {
    size_t size =
        source->size - offset < SOURCE_PART_SIZE ? source->size - offset : SOURCE_PART_SIZE;
    if (!source->path) {
        *part = (struct wire_bytes){source->bytes + offset, size};
        return true;
    }
    ssize_t count =
        TEMP_FAILURE_RETRY(pread(source->descriptor, source->buffer, size, (off_t)offset));
    if (count < 0)
        return fail_errno(error, KILN_FAILED, "read", source->path);
    *part = (struct wire_bytes){source->buffer, (size_t)count};
    return count > 0 ||
           fail(error, KILN_REFUSED, "'%s' changed while it was being read", source->path);
}

bool source_digest(const struct source *source, const struct waiter *waiter, struct digest *digest,
                   struct kiln_error *error) {
    struct digester digester;
    digester_start(&digester);
    struct wire_bytes part;
    for (uint64_t offset = 0; offset < source->size; offset += part.size) {
        if (!waiter_check(waiter, error) || !source_read(source, offset, &part, error))
            return false;
        digester_add(&digester, part.data, part.size);
    }
    *digest = digester_finish(&digester);
    return true;
}

bool source_is_at(const struct source *source, const char *path) {
    const struct stat *then = &source->status;
    struct stat now;
    return source->path && stat(path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}
