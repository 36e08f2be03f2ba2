// The values of expressions: their types, and how sizes, truths and tensors turn into each other.
#include "server/compiler/library/environment.h"

// Unknowns are symbols that never reach the graph. Their numbers keep clear of those that do.
enum { FIRST_UNKNOWN = 1 << 30 };
// A table of an index's values folds up to this size; see `fold` in primitives/builder.c.
enum { MAX_TABLE = 1 << 14 };

struct datum exact_number(const struct expr *size) {
    return (struct datum){DTYPE_INT64, true, size};
}

struct datum exact_truth(const struct expr *size) {
    return (struct datum){DTYPE_BOOL, true, size};
}

const struct expr *new_unknown(struct environment *e, int64_t low, int64_t high) {
    return expr_symbol(e->context, FIRST_UNKNOWN + e->unknown_count++, "data", low, high);
}

static enum dtype computed_as(enum dtype dtype) {
    return dtype_is_native(dtype)         ? dtype
           : dtype_is(dtype, CLASS_FLOAT) ? DTYPE_FLOAT
                                          : dtype_info(dtype)->storage;
}

static struct range range_of(enum dtype dtype) {
    dtype = computed_as(dtype);
    return (struct range){scalar_lowest(dtype).integer,
                          dtype == DTYPE_UINT64 ? INT64_MAX : scalar_highest(dtype).integer};
}

bool size_fits(const struct expr *size, enum dtype dtype) {
    return size->low >= range_of(dtype).min && size->high <= range_of(dtype).max;
}

struct datum tensor_datum(struct environment *e, struct value *tensor, enum dtype dtype,
                          bool is_weak) {
    struct datum x = {dtype, is_weak, NULL, cast(e->b, tensor, computed_as(dtype))};
    if (dtype_is(dtype, CLASS_FLOAT))
        return x;
    bool is_single = is_weak && shape_max_count(x.tensor->shape) == 1;
    const struct expr *known = is_single ? known_element(e->b, x.tensor, 0) : NULL;
    if (known && expr_is_constant(known))
        return (struct datum){dtype, is_weak, expr_plus(known, -(dtype == DTYPE_BOOL))};
    struct range range = dtype == DTYPE_BOOL ? (struct range){-1, 0} : range_of(dtype);
    x.size = new_unknown(e, range.min, range.max);
    return x;
}

const struct expr *opposite(const struct expr *size) {
    return expr_plus(expr_times(size, -1), -1);
}

const struct expr *sameness(const struct expr *x, const struct expr *y) {
    return expr_min(expr_sub(x, y), expr_sub(y, x));
}

struct datum as_number(struct environment *e, struct datum x) {
    if (x.dtype == DTYPE_STRING)
        refuse(e->context, "a string can only be compared with another");
    if (x.dtype != DTYPE_BOOL)
        return x;
    return (struct datum){DTYPE_INT64, true,
                          expr_at_most(expr_at_least(expr_plus(x.size, 1), 0), 1),
                          x.tensor ? cast(e->b, x.tensor, DTYPE_INT64) : NULL};
}

struct datum as_truth(struct environment *e, struct datum x) {
    return x.dtype == DTYPE_BOOL ? x : apply_binary(e, "!=", x, exact_number(size_of(e->b, 0)));
}

struct tuple shape_over(const struct environment *e, struct tuple index) {
    struct tuple shape = e->extents;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_mentioned = false;
        for (int i = 0; i < index.rank; i++)
            is_mentioned |= expr_mentions(index.at[i], axis, axis);
        // An index with one value at most is the constant 0, so no mention of it shows.
        shape.at[axis] =
            is_mentioned || shape.at[axis]->high <= 1 ? shape.at[axis] : size_of(e->b, 1);
    }
    return shape;
}

static bool is_exact(struct datum x) {
    return x.size && !x.tensor;
}

struct tuple datum_shape(const struct environment *e, struct datum x) {
    if (!is_exact(x))
        return x.tensor->shape;
    return x.size->has_variables ? shape_over(e, (struct tuple){1, {x.size}}) : (struct tuple){0};
}

// What doesn't fold is computed at its partner's shape, since it would be stored to be broadcast.
struct value *datum_tensor(struct environment *e, struct datum x, enum dtype dtype,
                           struct tuple partner) {
    struct builder *b = e->b;
    dtype = computed_as(dtype);
    if (!is_exact(x))
        return cast(b, x.tensor, dtype);
    if (expr_is_constant(x.size))
        return integer(b, dtype, x.dtype == DTYPE_BOOL ? x.size->constant >= 0 : x.size->constant);
    struct tuple shape = datum_shape(e, x);
    if (!shape_is_static(shape) || shape_max_count(shape) > MAX_TABLE || shape.rank == 0)
        shape = broadcast_shapes(b, shape, partner);
    struct value *numbers = iota(b, shape, x.size);
    if (size_fits(x.size, DTYPE_INT32) && dtype != DTYPE_INT64)
        numbers = cast(b, numbers, DTYPE_INT32);
    return cast(b,
                x.dtype == DTYPE_BOOL ? less(b, integer(b, numbers->dtype, -1), numbers) : numbers,
                dtype);
}

struct datum common_type(struct environment *e, struct datum x, struct datum y) {
    if (x.is_weak && y.is_weak)
        return (struct datum){x.size && y.size ? DTYPE_INT64 : e->real, true};
    if (x.is_weak)
        return common_type(e, y, x);
    if (y.is_weak && !x.size)
        return (struct datum){x.dtype};
    if (y.is_weak && y.size)
        return (struct datum){size_fits(y.size, x.dtype) ? x.dtype : DTYPE_INT64};
    if (y.is_weak || computed_as(x.dtype) != computed_as(y.dtype))
        refuse(e->context, "element types differ: %s and %s\n  convert one, as in float(...)",
               dtype_name(x.dtype), y.is_weak ? "a real number" : dtype_name(y.dtype));
    return (struct datum){x.dtype == y.dtype ? x.dtype : computed_as(x.dtype)};
}

struct datum convert_datum(struct environment *e, struct datum x, enum dtype dtype) {
    if (!dtype_is(dtype, CLASS_ANY))
        refuse(e->context, "kiln doesn't support tensors of %s", dtype_name(dtype));
    x = dtype == DTYPE_BOOL ? as_truth(e, x) : as_number(e, x);
    bool fits = x.size && dtype_is(dtype, CLASS_INTEGER) && dtype_is_native(dtype) &&
                size_fits(x.size, dtype);
    if (dtype == DTYPE_BOOL || fits)
        return (struct datum){dtype, false, x.size, x.tensor ? cast(e->b, x.tensor, dtype) : NULL};
    struct value *tensor = datum_tensor(e, x, x.dtype, (struct tuple){0});
    return tensor_datum(e, cast(e->b, tensor, dtype), dtype, false);
}

static struct datum choose_truth(struct environment *e, struct datum condition, struct datum then,
                                 struct datum otherwise) {
    struct datum first = apply_binary(e, "and", condition, then);
    struct datum second = apply_binary(e, "and", apply_unary(e, "not", condition), otherwise);
    return apply_binary(e, "or", first, second);
}

struct datum choose_datum(struct environment *e, struct datum condition, struct datum then,
                          struct datum otherwise) {
    if (then.dtype == DTYPE_BOOL && otherwise.dtype == DTYPE_BOOL)
        return choose_truth(e, condition, then, otherwise);
    struct builder *b = e->b;
    then = as_number(e, then);
    otherwise = as_number(e, otherwise);
    struct datum result = common_type(e, then, otherwise);
    struct tuple shape = broadcast_shapes(b, datum_shape(e, then), datum_shape(e, otherwise));
    shape = broadcast_shapes(b, shape, datum_shape(e, condition));
    result.tensor = choose(b, datum_tensor(e, condition, DTYPE_BOOL, shape),
                           datum_tensor(e, then, result.dtype, shape),
                           datum_tensor(e, otherwise, result.dtype, shape));
    if (dtype_is(result.dtype, CLASS_FLOAT))
        return result;
    const struct expr *x = then.size, *y = otherwise.size;
    result.size =
        new_unknown(e, x->low < y->low ? x->low : y->low, x->high > y->high ? x->high : y->high);
    if (is_followed(condition.size) && is_followed(x) && is_followed(y))
        push(e->context, &e->axioms,
             expr_max(expr_min(condition.size, sameness(result.size, x)),
                      expr_min(opposite(condition.size), sameness(result.size, y))));
    return result;
}
