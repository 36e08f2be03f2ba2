// Fills floats uniformly from -1 to 1, and other types with 0 and 1, which suit indices and masks.
#include "client/cli/seeded_inputs.h"

#include "client/base/error.h"
#include "client/loader/element_type.h"
#include "client/loader/signature.h"

#include <stdlib.h>
#include <string.h>

static bool apply_dim_flag(const struct kiln_descriptor *descriptor, const char *text,
                           size_t *sizes, struct kiln_error *error) {
    size_t size;
    const char *equals = strrchr(text, '='), *end = equals ? parse_count(equals + 1, &size) : NULL;
    if (!end || *end != '\0')
        return fail(error, KILN_MISUSED, "--dim needs NAME=SIZE, such as seq=128, not '%s'", text);
    size_t length = (size_t)(equals - text);
    for (size_t i = 0; i < descriptor->dimension_count; i++) {
        const struct kiln_dimension *dimension = &descriptor->dimensions[i];
        if (strlen(dimension->name) != length || memcmp(dimension->name, text, length) != 0)
            continue;
        sizes[i] = size;
        return (size >= dimension->min && size <= dimension->max) ||
               fail(error, KILN_REFUSED, "--dim %s is outside the bounds %zu..%zu", text,
                    dimension->min, dimension->max);
    }
    error_set(error, KILN_REFUSED, "the model has no free dimension '%.*s'", (int)length, text);
    signature_append_inputs(descriptor, error);
    return false;
}

static bool choose_sizes(const struct kiln_descriptor *descriptor,
                         const struct arguments *arguments, size_t *sizes,
                         struct kiln_error *error) {
    for (size_t i = 0; i < descriptor->dimension_count; i++)
        sizes[i] = descriptor->dimensions[i].max;
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (strcmp(arguments->flags[i].flag->name, "dim") == 0 &&
            !apply_dim_flag(descriptor, arguments->flags[i].value, sizes, error))
            return false;
    return true;
}

static void fill(struct kiln_array *array, unsigned short state[3]) {
    const struct element_type *type = element_type_find(array->type);
    size_t size = element_type_size(type), count = kiln_array_count(array);
    for (size_t i = 0; i < count; i++) {
        double value = 2 * erand48(state) - 1;
        if (array->type == ELEMENT_FLOAT)
            ((float *)array->data)[i] = (float)value;
        else if (array->type == ELEMENT_DOUBLE)
            ((double *)array->data)[i] = value;
        else if (value > 0)
            memcpy((char *)array->data + i * size, &type->one,
                   size < sizeof type->one ? size : sizeof type->one);
    }
}

static struct kiln_array *make_input(const struct kiln_tensor *tensor, const size_t *sizes,
                                     unsigned short state[3], struct kiln_error *error) {
    size_t *shape = calloc(tensor->rank + 1, sizeof *shape);
    if (!shape) {
        fail_memory(error);
        return NULL;
    }
    for (size_t axis = 0; axis < tensor->rank; axis++)
        shape[axis] = tensor->axes[axis] >= 0 ? sizes[tensor->axes[axis]] : tensor->max_shape[axis];
    struct kiln_array *array = kiln_array_new(tensor->type, tensor->rank, shape, error);
    free(shape);
    if (array)
        fill(array, state);
    return array;
}

bool seed_inputs(struct runner *runner, const struct arguments *arguments,
                 struct kiln_error *error) {
    const struct kiln_descriptor *descriptor = runner->descriptor;
    size_t *sizes = calloc(descriptor->dimension_count + 1, sizeof *sizes);
    if (!sizes)
        return fail_memory(error);
    unsigned short state[3] = {1, 2, 3};
    bool seeded = choose_sizes(descriptor, arguments, sizes, error);
    for (size_t i = 0; seeded && i < descriptor->input_count; i++)
        seeded =
            runner_set_input(runner, i, make_input(&descriptor->inputs[i], sizes, state, error));
    free(sizes);
    return seeded;
}
