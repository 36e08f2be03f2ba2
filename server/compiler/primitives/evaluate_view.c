// Evaluates a view. Every weight passes through one, so it copies whole boxes where it can.
#include "server/compiler/primitives/evaluate.h"

// An index of the input, and how it steps along the axes in which it is linear.
struct linear {
    const struct expr *index;
    int64_t strides[MAX_RANK];
};

struct copy {
    const struct value *from, *padding;
    size_t element_size;
    int rank;
    int64_t shape[MAX_RANK], at[MAX_RANK];
    struct linear position, source[MAX_RANK];
    int checked_axes; // how many axes of `source` may leave the input
    int first_linear; // from this axis on, all of the indices are linear
    char *to;
};

static struct linear linearize(struct copy *copy, const struct expr *index) {
    struct linear linear = {.index = index};
    for (int axis = copy->first_linear; axis < copy->rank; axis++) {
        const struct expr *stride = expr_stride(index, axis);
        if (stride && expr_is_constant(stride))
            linear.strides[axis] = stride->constant;
        else
            copy->first_linear = axis + 1;
    }
    return linear;
}

// Whether the box of the axes from `first` on, at the present index, needs no padding.
static bool is_inside(const struct copy *copy, int first) {
    for (int i = 0; i < copy->checked_axes; i++) {
        int64_t low = expr_evaluate(copy->source[i].index, copy->at), high = low;
        for (int axis = first; axis < copy->rank; axis++) {
            int64_t reach = copy->source[i].strides[axis] * (copy->shape[axis] - 1);
            *(reach < 0 ? &low : &high) += reach;
        }
        if (low < 0 || high >= copy->from->shape.at[i]->constant)
            return false;
    }
    return true;
}

static void copy_row(struct copy *copy, const char *from, int64_t stride, int64_t count) {
    int64_t size = (int64_t)copy->element_size;
    char *to = copy->to;
    copy->to += count * size;
    if (stride == 1)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 1)
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * stride];
    else if (size == 4)
        for (int64_t i = 0; i < count; i++)
            memcpy(to + 4 * i, from + 4 * i * stride, 4);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + size * i, from + size * i * stride, (size_t)size);
}

static void copy_box(struct copy *copy, int axis, int64_t position) {
    const char *from = (const char *)copy->from->data + (size_t)position * copy->element_size;
    if (axis == copy->rank)
        copy_row(copy, from, 1, 1);
    else if (axis == copy->rank - 1)
        copy_row(copy, from, copy->position.strides[axis], copy->shape[axis]);
    else
        for (int64_t i = 0; i < copy->shape[axis]; i++)
            copy_box(copy, axis + 1, position + i * copy->position.strides[axis]);
}

static void copy_axes(struct copy *copy, int axis) {
    if (axis >= copy->first_linear && is_inside(copy, axis)) {
        copy_box(copy, axis, expr_evaluate(copy->position.index, copy->at));
    } else if (axis == copy->rank) {
        copy_row(copy, copy->padding->data, 1, 1);
    } else {
        for (copy->at[axis] = 0; copy->at[axis] < copy->shape[axis]; copy->at[axis]++)
            copy_axes(copy, axis + 1);
        copy->at[axis] = 0;
    }
}

void evaluate_view(struct context *context, const struct node *node, void *out) {
    const struct value *x = node->inputs.at[0], *result = node->outputs.at[0];
    if (shape_max_count(result->shape) == 0)
        return;
    struct copy copy = {.from = x,
                        .padding = node->inputs.at[node->inputs.count - 1],
                        .element_size = dtype_size(x->dtype),
                        .rank = result->shape.rank,
                        .to = out};
    for (int axis = 0; axis < copy.rank; axis++)
        copy.shape[axis] = result->shape.at[axis]->constant;
    while (copy.rank > 0 && copy.shape[copy.rank - 1] == 1)
        copy.rank--;
    copy.position = linearize(&copy, index_flatten(context, node->view->source, x->shape));
    for (; node->view->padded_axes >> copy.checked_axes; copy.checked_axes++)
        copy.source[copy.checked_axes] = linearize(&copy, node->view->source.at[copy.checked_axes]);
    copy_axes(&copy, 0);
}
