// Elementwise arithmetic.
#include "server/compiler/operators/definition.h"

// Before opset 7 the right operand matched a run of the left one's axes, from `axis` on.
static struct value *right_operand(struct builder *b, const struct call *call) {
    struct value *y = input(call, 1);
    if (!has_attribute(call, "axis") || !int_attribute(call, "broadcast"))
        return y;
    int rank = input(call, 0)->shape.rank;
    for (int axis = checked_axis(call, int_attribute(call, "axis"), rank);
         y->shape.rank < rank - axis;)
        y = unsqueeze(b, y, y->shape.rank);
    return y;
}

static struct value *lower_binary(struct builder *b, struct call *call) {
    struct value *y = right_operand(b, call);
    return binary(b, (enum operation)call->variant, input(call, 0), y);
}

#define OLD_BROADCAST "axis:i broadcast:i=0"

const struct definition arithmetic_operators[] = {
    {"Add", 6, 2, OLD_BROADCAST, lower_binary, OP_ADD},
    {"Add", 7, 2, "", lower_binary, OP_ADD},
    {"Div", 6, 2, OLD_BROADCAST, lower_binary, OP_DIVIDE},
    {"Div", 7, 2, "", lower_binary, OP_DIVIDE},
    {"Mul", 6, 2, OLD_BROADCAST, lower_binary, OP_MULTIPLY},
    {"Mul", 7, 2, "", lower_binary, OP_MULTIPLY},
    {"Sub", 6, 2, OLD_BROADCAST, lower_binary, OP_SUBTRACT},
    {"Sub", 7, 2, "", lower_binary, OP_SUBTRACT},
    {0},
};
