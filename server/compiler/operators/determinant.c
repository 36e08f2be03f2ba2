// Det.
#include "server/compiler/operators/definition.h"

extern const struct routine determinants_routine;

static struct value *lower_det(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 2, MAX_RANK, "the input");
    struct tuple outer = tuple_slice(x->shape, 0, x->shape.rank - 2);
    const struct expr *count = shape_count(b->context, outer), *size = x->shape.at[outer.rank];
    struct tuple square = {2, {size, size}};
    struct value *matrices = expect_shape(b, x, tuple_join(outer, square), "the input");
    matrices = reshape(b, cast(b, matrices, DTYPE_DOUBLE), tuple_insert(square, 0, count));
    // The copy is never a constant, which keeps cubic work out of the compiler.
    matrices = demand(b, matrices, DEMAND_STORED);
    const struct tensor_type outputs[] = {{DTYPE_DOUBLE, {1, {count}}}, {DTYPE_DOUBLE, square}};
    struct values results = call_routine(b, &determinants_routine, &matrices, 1, outputs, 2);
    return cast(b, reshape(b, results.at[0], outer), x->dtype);
}

const struct definition determinant_operators[] = {
    {"Det", 11, 1, "", lower_det},
    {0},
};
