// Joins the results of two branches, whose sizes may differ.
#include "server/compiler/operators/crossing_internal.h"

#include "server/compiler/base/table.h"
#include "server/compiler/operators/arranging.h"

static struct reach reach_of_either(struct builder *b, const struct expr *x, const struct expr *y,
                                    int first_symbol) {
    struct reach loose = {size_of(b, 0), larger(x->high, y->high)};
    for (int side = 0; side < 2; side++) {
        const struct expr *floor = side ? y : x, *gap = expr_sub(side ? x : y, floor);
        if (!has_symbol_from(floor, first_symbol) && gap->low >= 0 &&
            gap->high <= loose.span - floor->high)
            return (struct reach){floor, gap->high};
    }
    return loose;
}

static struct tuple common_shape(struct builder *b, const struct value *x, const struct value *y,
                                 size_t output) {
    if (x->dtype != y->dtype || x->shape.rank != y->shape.rank)
        refuse(b->context,
               "output %zu is %s in one branch and %s in the other\n"
               "  decide the condition at compile time, with --bind, --dim or --shape",
               output, value_type_text(b->context, x), value_type_text(b->context, y));
    struct tuple shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] != y->shape.at[axis])
            shape.at[axis] = size_of(b, larger(shape.at[axis]->high, y->shape.at[axis]->high));
    return shape;
}

// Returns the padded tensor, and then each size that differs from the other branch's.
static void leave_branch(struct builder *b, struct value *x, struct tuple other,
                         struct tuple shape) {
    add_result(b, pad_with_zeros(b, x, shape));
    for (int axis = 0; axis < shape.rank; axis++)
        if (x->shape.at[axis] != other.at[axis])
            add_result(b, size_scalar(b, x->shape.at[axis]));
}

struct joining {
    struct value *const *next; // among the primitive's outputs
    struct table measured;     // axes whose sizes are equal within each branch get one symbol
    int first_symbol;
};

static struct value *cut_to_branch(struct builder *b, struct joining *joining, struct tuple then,
                                   struct tuple otherwise) {
    struct value *x = *joining->next++;
    for (int axis = 0; axis < then.rank; axis++) {
        const struct expr *pair[] = {then.at[axis], otherwise.at[axis]};
        if (pair[0] == pair[1])
            continue;
        struct value *count = *joining->next++;
        void **size = table_slot(&joining->measured, pair, sizeof pair);
        if (!*size)
            *size = (void *)measure_within(
                b, count, reach_of_either(b, pair[0], pair[1], joining->first_symbol));
        x = cut_axis(b, x, axis, *size);
    }
    return x;
}

struct values join_branches(struct builder *b, struct value *condition, struct branch *then,
                            struct branch *otherwise) {
    for (size_t i = 0; i < then->results.count; i++) {
        struct value *x = then->results.at[i], *y = otherwise->results.at[i];
        struct tuple shape = common_shape(b, x, y, i);
        leave_branch(&then->builder, x, y->shape, shape);
        leave_branch(&otherwise->builder, y, x->shape, shape);
    }
    struct values outputs = build_if(b, condition, then->builder.region, otherwise->builder.region);
    struct joining joining = {outputs.at, {.context = b->context}, then->first_symbol};
    struct values joined = {0};
    for (size_t i = 0; i < then->results.count; i++)
        push(b->context, &joined,
             cut_to_branch(b, &joining, then->results.at[i]->shape,
                           otherwise->results.at[i]->shape));
    return joined;
}
