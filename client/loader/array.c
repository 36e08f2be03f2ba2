// Allocates arrays.
#include "client/base/error.h"
#include "client/loader/element_type.h"
#include "client/loader/kiln_loader.h"

#include <stdlib.h>
#include <string.h>

enum { DATA_ALIGNMENT = 64 };

// One allocation holds the array, its shape and, on a cache line's boundary, its elements.
struct owned_array {
    struct kiln_array array;
    size_t shape[];
};

static struct kiln_array *allocate(int32_t type, size_t rank, const size_t *shape, size_t size) {
    // With calloc, the pages of a large bound that a run never reaches cost nothing.
    struct owned_array *owned =
        calloc(1, sizeof *owned + rank * sizeof *shape + DATA_ALIGNMENT + size);
    if (!owned)
        return NULL;
    if (rank > 0)
        memcpy(owned->shape, shape, rank * sizeof *shape);
    char *end = (char *)(owned->shape + rank);
    owned->array = (struct kiln_array){
        .type = type,
        .rank = rank,
        .shape = owned->shape,
        .data = end + (DATA_ALIGNMENT - (uintptr_t)end % DATA_ALIGNMENT),
    };
    return &owned->array;
}

struct kiln_array *kiln_array_new(int32_t type, size_t rank, const size_t *shape,
                                  struct kiln_error *error) {
    const struct element_type *element = element_type_find(type);
    struct kiln_array *array = NULL;
    size_t size;
    if (!element)
        error_set(error, KILN_REFUSED, "element type %d is not a number that kiln knows", type);
    else if (!element_type_measure(element, rank, shape, &size))
        error_set(error, KILN_REFUSED, "a tensor is larger than the address space");
    else if (!(array = allocate(type, rank, shape, size)))
        error_set(error, KILN_FAILED, "out of memory for a tensor of %zu bytes", size);
    return array;
}

void kiln_array_free(struct kiln_array *array) {
    free(array);
}

size_t kiln_array_count(const struct kiln_array *array) {
    size_t count = 1;
    for (size_t axis = 0; axis < array->rank; axis++)
        count *= array->shape[axis];
    return count;
}
