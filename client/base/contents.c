// Brings an input file into memory.
#include "client/base/contents.h"

#include "client/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Protobuf's own limit, which keeps an endless stream from taking all the memory.
static const size_t max_stream_size = (size_t)1 << 31;

static bool map_file(struct contents *contents, int file, size_t size) {
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    if (bytes == MAP_FAILED)
        return false;
    *contents = (struct contents){.bytes = bytes, .size = size, .regular = true};
    return true;
}

static bool grow(struct contents *contents, size_t *capacity) {
    if (*capacity >= max_stream_size) {
        errno = EFBIG;
        return false;
    }
    *capacity = *capacity ? 2 * *capacity : (size_t)1 << 16;
    uint8_t *bytes = realloc(contents->bytes, *capacity);
    if (bytes)
        contents->bytes = bytes;
    return bytes != NULL;
}

static bool read_stream(struct contents *contents, int file) {
    for (size_t capacity = 0; contents->size < capacity || grow(contents, &capacity);) {
        ssize_t count = read(file, contents->bytes + contents->size, capacity - contents->size);
        if (count == 0)
            return true;
        if (count > 0)
            contents->size += (size_t)count;
        else if (errno != EINTR)
            break;
    }
    return false;
}

bool contents_load(struct contents *contents, const char *path, struct kiln_error *error) {
    *contents = (struct contents){0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail_errno(error, KILN_REFUSED, "read", path);
    struct stat status;
    bool loaded = fstat(file, &status) == 0 &&
                  (S_ISREG(status.st_mode) ? map_file(contents, file, (size_t)status.st_size)
                                           : read_stream(contents, file));
    if (!loaded) {
        error_set_errno(error, KILN_REFUSED, "read", path);
        contents_release(contents);
    }
    close(file);
    return loaded;
}

void contents_release(struct contents *contents) {
    if (!contents->regular)
        free(contents->bytes);
    else if (contents->bytes)
        munmap(contents->bytes, contents->size);
    *contents = (struct contents){0};
}
