// Shapes and indices.
#include "server/compiler/ir/tuple.h"

#include "server/compiler/base/text.h"

void tuple_push(struct tuple *tuple, const struct expr *expr) {
    if (tuple->rank == MAX_RANK)
        refuse(expr->context, "a tensor would have more than %d axes", MAX_RANK);
    tuple->at[tuple->rank++] = expr;
}

struct tuple tuple_of_numbers(struct context *context, const int64_t *numbers, size_t count) {
    struct tuple tuple = {0};
    for (size_t i = 0; i < count; i++)
        tuple_push(&tuple, expr_constant(context, numbers[i]));
    return tuple;
}

struct tuple tuple_slice(struct tuple tuple, int start, int end) {
    struct tuple slice = {0};
    for (int axis = start; axis < end; axis++)
        tuple_push(&slice, tuple.at[axis]);
    return slice;
}

struct tuple tuple_join(struct tuple first, struct tuple second) {
    for (int axis = 0; axis < second.rank; axis++)
        tuple_push(&first, second.at[axis]);
    return first;
}

struct tuple tuple_insert(struct tuple tuple, int axis, const struct expr *expr) {
    struct tuple front = tuple_slice(tuple, 0, axis);
    tuple_push(&front, expr);
    return tuple_join(front, tuple_slice(tuple, axis, tuple.rank));
}

struct tuple tuple_remove(struct tuple tuple, int axis) {
    return tuple_join(tuple_slice(tuple, 0, axis), tuple_slice(tuple, axis + 1, tuple.rank));
}

struct tuple tuple_replace(struct tuple tuple, int axis, const struct expr *expr) {
    tuple.at[axis] = expr;
    return tuple;
}

bool tuple_equal(struct tuple a, struct tuple b) {
    for (int axis = 0; a.rank == b.rank && axis < a.rank; axis++)
        if (a.at[axis] != b.at[axis])
            return false;
    return a.rank == b.rank;
}

struct tuple tuple_substitute(struct tuple tuple, struct tuple values) {
    for (int axis = 0; axis < tuple.rank; axis++)
        tuple.at[axis] = expr_substitute(tuple.at[axis], 0, values.at, values.rank);
    return tuple;
}

const char *tuple_text(struct context *context, struct tuple tuple) {
    struct text text = {.context = context};
    for (int axis = 0; axis < tuple.rank; axis++)
        text_add_item(&text, ",", expr_text(tuple.at[axis]));
    return format(context, "[%s]", text_string(&text));
}

bool shape_is_static(struct tuple shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (!expr_is_constant(shape.at[axis]))
            return false;
    return true;
}

bool shape_is_single(struct tuple shape) {
    return shape_is_static(shape) && shape_max_count(shape) == 1;
}

const struct expr *shape_count(struct context *context, struct tuple shape) {
    const struct expr *count = expr_constant(context, 1);
    for (int axis = 0; axis < shape.rank; axis++)
        count = expr_mul(count, shape.at[axis]);
    return count;
}

int64_t shape_max_count(struct tuple shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis]->high <= 0)
            return 0;
        if (__builtin_mul_overflow(count, shape.at[axis]->high, &count))
            count = INT64_MAX;
    }
    return count;
}

struct tuple shape_index(struct tuple shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = expr_variable(axis, shape.at[axis]);
    return shape;
}

bool index_is_linear(struct tuple index, int rank) {
    for (int axis = 0; axis < index.rank; axis++)
        for (int variable = 0; variable < rank; variable++)
            if (!expr_stride(index.at[axis], variable))
                return false;
    return true;
}

const struct expr *index_flatten(struct context *context, struct tuple index, struct tuple shape) {
    const struct expr *position = expr_constant(context, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        position = expr_recombine(expr_add(expr_mul(position, shape.at[axis]), index.at[axis]));
    return position;
}

struct tuple index_unflatten(const struct expr *position, struct tuple shape) {
    struct tuple index = shape;
    int outermost = 0;
    while (outermost < shape.rank && expr_is(shape.at[outermost], 1))
        index.at[outermost++] = expr_constant(position->context, 0);
    for (int axis = shape.rank - 1; axis >= outermost; axis--) {
        index.at[axis] = axis == outermost ? position : expr_mod(position, shape.at[axis]);
        position = expr_div(position, shape.at[axis]);
    }
    return index;
}

struct box box_of(struct tuple shape) {
    struct box box = {shape, shape};
    for (int axis = 0; axis < shape.rank; axis++)
        box.start.at[axis] = expr_constant(shape.at[axis]->context, 0);
    return box;
}

struct tuple box_index(const struct box *box, struct tuple index) {
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = expr_add(box->start.at[axis], index.at[axis]);
    return index;
}
