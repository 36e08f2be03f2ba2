// Moves raw tensors between files and the test programs. Any failure ends the program.
#ifndef KILN_TESTS_TENSOR_FILES_H
#define KILN_TESTS_TENSOR_FILES_H

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                  \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(EXIT_FAILURE);                                             \
        }                                                                   \
    } while (0)

// Comes after a generated header, which defines the struct.
static inline size_t tensor_size(const struct kiln_tensor *tensor) {
    size_t size = tensor->element_size;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        size *= tensor->max_shape[axis];
    return size;
}

static inline void read_tensor(const char *path, void *bytes, size_t size) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fread(bytes, 1, size, file) == size && fgetc(file) == EOF);
    fclose(file);
}

static inline void write_tensor(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

#endif
