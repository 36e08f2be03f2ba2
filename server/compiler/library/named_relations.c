// The relations that a clause can use by name.
#include "server/compiler/library/solver.h"

// The first `count` operands that are tensors get one element type. False if none has any yet.
static bool share_type(struct solver *s, size_t count) {
    enum dtype dtype = DTYPE_NONE;
    bool is_decided = true;
    for (size_t i = 0; i < 2 * count; i++) {
        struct binding *tensor = find_binding(s->e, s->clause->operands.at[i % count]->name);
        if (!tensor || tensor->kind != BOUND_TENSOR || tensor->is_omitted)
            continue;
        dtype = dtype != DTYPE_NONE ? dtype : tensor->dtype;
        is_decided = dtype != DTYPE_NONE;
        if (is_decided)
            give_type(s, tensor, dtype);
    }
    return is_decided;
}

// An operand's shape, or null.
static const struct tuple *known_shape(const struct solver *s, size_t operand) {
    const struct binding *binding = find_binding(s->e, s->clause->operands.at[operand]->name);
    return binding && binding->has_sizes && binding->kind != BOUND_SIZE ? &binding->sizes : NULL;
}

static bool is_omitted(const struct solver *s, size_t operand) {
    const struct binding *binding = find_binding(s->e, s->clause->operands.at[operand]->name);
    return binding && binding->is_omitted;
}

static void give_operand(struct solver *s, size_t operand, struct tuple shape) {
    if (!is_omitted(s, operand))
        give_shape(s, s->clause->operands.at[operand]->name, shape);
}

bool solve_same_type(struct solver *s) {
    size_t count = s->clause->operands.count, first = 0;
    bool has_type = share_type(s, count);
    while (first < count && !known_shape(s, first))
        first++;
    for (size_t i = 0; first < count && i < count; i++)
        give_operand(s, i, *known_shape(s, first));
    return has_type && first < count;
}

bool solve_broadcast(struct solver *s) {
    size_t last = s->clause->operands.count - 1;
    bool has_type = share_type(s, last + 1);
    struct tuple shape = {0};
    for (size_t i = 0; i < last; i++) {
        if (!known_shape(s, i) && !is_omitted(s, i))
            return false;
        shape = known_shape(s, i) ? broadcast_shapes(s->e->b, shape, *known_shape(s, i)) : shape;
    }
    give_operand(s, last, shape);
    return has_type;
}

bool solve_reduce(struct solver *s) {
    struct environment *e = s->e;
    const struct syntax *const *operands = s->clause->operands.at;
    bool has_type = share_type(s, 2);
    if (!known_shape(s, 0) || has_unknown(e, operands[2]) || has_unknown(e, operands[3]))
        return false;
    struct tuple from = *known_shape(s, 0), shape = {0};
    unsigned axes =
        checked_axes(&(struct call){e->b}, evaluate_integers(e, operands[2]), from.rank);
    bool keeps = !expr_is(evaluate_size(e, operands[3]), 0);
    for (int axis = 0; axis < from.rank; axis++) {
        bool is_reduced = axes == 0 || axes >> axis & 1;
        if (!is_reduced || keeps)
            tuple_push(&shape, is_reduced ? size_of(e->b, 1) : from.at[axis]);
    }
    give_operand(s, 1, shape);
    return has_type;
}
