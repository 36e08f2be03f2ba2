// Softmax and its relatives.
#include "server/compiler/operators/formulas.h"

// Before opset 13 the input was flattened to a matrix at `axis`.
unsigned softmax_axes(const struct call *call) {
    int rank = input(call, 0)->shape.rank,
        axis = checked_axis(call, int_attribute(call, "axis"), rank);
    return axis_range(axis, call->version < 13 ? rank : axis + 1);
}

static struct value *lower_softmax(struct builder *b, struct call *call) {
    return softmax(b, input(call, 0), softmax_axes(call));
}

static struct value *lower_log_softmax(struct builder *b, struct call *call) {
    return log_softmax(b, input(call, 0), softmax_axes(call));
}

static struct value *lower_hardmax(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    unsigned axes = softmax_axes(call);
    struct value *winners = extreme_position(b, OP_MAXIMUM, x, axes, false);
    return cast(b, equal(b, positions_over(b, x->shape, axes), winners), x->dtype);
}

const struct definition softmax_operators[] = {
    {"Hardmax", 1, 1, "axis:i=1", lower_hardmax},
    {"Hardmax", 13, 1, "axis:i=-1", lower_hardmax},
    {"LogSoftmax", 1, 1, "axis:i=1", lower_log_softmax},
    {"LogSoftmax", 13, 1, "axis:i=-1", lower_log_softmax},
    {"Softmax", 1, 1, "axis:i=1", lower_softmax},
    {"Softmax", 13, 1, "axis:i=-1", lower_softmax},
    {0},
};
