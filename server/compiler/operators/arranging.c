// Small steps that definitions share, none of which computes on elements.
#include "server/compiler/operators/arranging.h"

const struct expr *equal_share(struct builder *b, const struct expr *size, int64_t count,
                               const char *what) {
    if (count < 1 || count > INT32_MAX ||
        !require_equal(b, expr_times(expr_over(size, count), count), size))
        refuse(b->context, "%s %s can't form %" PRId64 " groups", expr_text(size), what, count);
    return expr_over(size, count);
}

struct value *size_as(struct builder *b, const struct expr *size, enum dtype dtype) {
    return cast(b, size_scalar(b, size), dtype);
}

struct value *constant_vector(struct builder *b, enum dtype dtype, const void *elements,
                              size_t count) {
    struct value *vector =
        constant_tensor(b, dtype, (struct tuple){1, {size_of(b, (int64_t)count)}}, elements);
    vector->is_literal = false;
    return vector;
}

struct value *as_scalar(struct builder *b, struct value *x) {
    return reshape(b, x, (struct tuple){0});
}

struct value *flatten(struct builder *b, struct value *x) {
    return reshape(b, x, (struct tuple){1, {shape_count(b->context, x->shape)}});
}

struct value *matrix_columns(struct builder *b, struct value *x, int start, int count) {
    return slice(b, x, 1, size_of(b, start), size_of(b, count));
}

struct value *shift_along(struct builder *b, struct value *x, int axis, int offset,
                          struct value *fill) {
    struct tuple source = shape_index(x->shape);
    source.at[axis] = expr_plus(source.at[axis], offset);
    return padded_view(b, x, x->shape, source, fill);
}

struct value *flip(struct builder *b, struct value *x, int axis) {
    struct tuple source = shape_index(x->shape);
    source.at[axis] = expr_sub(expr_plus(x->shape.at[axis], -1), source.at[axis]);
    return view(b, x, x->shape, source);
}

struct value *with_trailing_axes(struct builder *b, struct value *x, int count) {
    struct tuple shape = x->shape;
    for (int i = 0; i < count; i++)
        tuple_push(&shape, size_of(b, 1));
    return reshape(b, x, shape);
}

struct value *pad_with_zeros(struct builder *b, struct value *x, struct tuple shape) {
    if (tuple_equal(shape, x->shape))
        return x;
    if (shape_max_count(x->shape) == 0)
        return broadcast(b, zero(b, x->dtype), shape);
    return padded_view(b, x, shape, shape_index(shape), zero(b, x->dtype));
}

struct value *entry_at(struct builder *b, struct value *x, const struct expr *index) {
    struct tuple shape = tuple_remove(x->shape, 0);
    if (x->shape.at[0]->high == 0)
        return broadcast(b, zero(b, x->dtype), shape);
    return view(b, x, shape, tuple_insert(shape_index(shape), 0, index));
}

struct value *reverse_entries(struct builder *b, struct value *x) {
    return x->shape.at[0]->high <= 1 ? x : flip(b, x, 0);
}
