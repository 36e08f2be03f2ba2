// Checks inputs against a descriptor, and says exactly how they differ.
#include "client/loader/signature.h"

#include "client/base/error.h"

// No axis can be this long.
static const size_t unset = SIZE_MAX;

static void append_declared(const struct kiln_descriptor *descriptor,
                            const struct kiln_tensor *tensor, struct kiln_error *error) {
    error_append(error, "%s[", kiln_type_name(tensor->type));
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        error_append(error, "%s", axis ? "," : "");
        if (tensor->axes[axis] < 0) {
            error_append(error, "%zu", tensor->max_shape[axis]);
        } else {
            const struct kiln_dimension *dimension = &descriptor->dimensions[tensor->axes[axis]];
            error_append(error, "%s=%zu..%zu", dimension->name, dimension->min, dimension->max);
        }
    }
    error_append(error, "]");
}

static void append_given(const struct kiln_array *array, struct kiln_error *error) {
    const char *type = kiln_type_name(array->type);
    error_append(error, "%s[", type ? type : "unknown");
    for (size_t axis = 0; axis < array->rank; axis++)
        error_append(error, axis ? ",%zu" : "%zu", array->shape[axis]);
    error_append(error, "]");
}

void signature_append_inputs(const struct kiln_descriptor *descriptor, struct kiln_error *error) {
    for (size_t i = 0; i < descriptor->input_count; i++) {
        error_append(error, "\n  input %zu '%s': ", i, descriptor->inputs[i].name);
        append_declared(descriptor, &descriptor->inputs[i], error);
    }
}

bool signature_check_count(const struct kiln_descriptor *descriptor, size_t count,
                           struct kiln_error *error) {
    if (count == descriptor->input_count)
        return true;
    error_set(error, KILN_REFUSED, "the model takes %zu input%s, not %zu", descriptor->input_count,
              descriptor->input_count == 1 ? "" : "s", count);
    signature_append_inputs(descriptor, error);
    return false;
}

static bool match_axis(const struct kiln_descriptor *descriptor, const struct kiln_tensor *tensor,
                       size_t axis, size_t size, size_t *dimensions, struct kiln_error *error) {
    int32_t index = tensor->axes[axis];
    if (index == KILN_AXIS_FIXED)
        return size == tensor->max_shape[axis] ||
               fail(error, KILN_REFUSED, "input '%s' has size %zu on axis %zu, not %zu",
                    tensor->name, size, axis, tensor->max_shape[axis]);
    const struct kiln_dimension *dimension = &descriptor->dimensions[index];
    if (size < dimension->min || size > dimension->max)
        return fail(
            error, KILN_REFUSED,
            "input '%s' makes '%s' %zu, outside the bounds %zu..%zu that it was compiled for",
            tensor->name, dimension->name, size, dimension->min, dimension->max);
    if (dimensions[index] != unset && dimensions[index] != size)
        return fail(error, KILN_REFUSED,
                    "input '%s' makes '%s' %zu on axis %zu, but an earlier axis made it %zu",
                    tensor->name, dimension->name, size, axis, dimensions[index]);
    dimensions[index] = size;
    return true;
}

static bool match_input(const struct kiln_descriptor *descriptor, const struct kiln_tensor *tensor,
                        const struct kiln_array *array, size_t *dimensions,
                        struct kiln_error *error) {
    if (array->type != tensor->type)
        return fail(error, KILN_REFUSED, "input '%s' has the wrong element type", tensor->name);
    if (array->rank != tensor->rank)
        return fail(error, KILN_REFUSED, "input '%s' has rank %zu, not %zu", tensor->name,
                    array->rank, tensor->rank);
    for (size_t axis = 0; axis < tensor->rank; axis++)
        if (!match_axis(descriptor, tensor, axis, array->shape[axis], dimensions, error))
            return false;
    return true;
}

static bool match_inputs(const struct kiln_descriptor *descriptor, const struct kiln_array *inputs,
                         size_t *dimensions, struct kiln_error *error) {
    for (size_t i = 0; i < descriptor->input_count; i++) {
        if (!match_input(descriptor, &descriptor->inputs[i], &inputs[i], dimensions, error)) {
            error_append(error, "\n  expected: ");
            append_declared(descriptor, &descriptor->inputs[i], error);
            error_append(error, "\n  given:    ");
            append_given(&inputs[i], error);
            return false;
        }
    }
    return true;
}

bool signature_match(const struct kiln_descriptor *descriptor, const struct kiln_array *inputs,
                     size_t count, size_t *dimensions, struct kiln_error *error) {
    if (!signature_check_count(descriptor, count, error))
        return false;
    for (size_t i = 0; i < descriptor->dimension_count; i++)
        dimensions[i] = unset;
    if (!match_inputs(descriptor, inputs, dimensions, error))
        return false;
    for (size_t i = 0; i < descriptor->dimension_count; i++)
        if (dimensions[i] == unset)
            return fail(error, KILN_REFUSED,
                        "no input's shape gives the size of the free dimension '%s'\n"
                        "  fix it with --dim when compiling",
                        descriptor->dimensions[i].name);
    return true;
}
