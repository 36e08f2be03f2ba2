// Softmax and its relatives.
#include "server/compiler/operators/definition.h"

// Before opset 13 the input was flattened to a matrix at `axis`.
static unsigned softmax_axes(const struct call *call) {
    int rank = input(call, 0)->shape.rank,
        axis = checked_axis(call, int_attribute(call, "axis"), rank);
    return axis_range(axis, call->version < 13 ? rank : axis + 1);
}

static struct value *lower_softmax(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    unsigned axes = softmax_axes(call);
    struct value *powers = unary(b, OP_EXP, subtract(b, x, reduce(b, OP_MAXIMUM, x, axes, true)));
    return divide(b, powers, reduce(b, OP_ADD, powers, axes, true));
}

const struct definition softmax_operators[] = {
    {"Softmax", 1, 1, "axis:i=1", lower_softmax},
    {"Softmax", 13, 1, "axis:i=-1", lower_softmax},
    {0},
};
