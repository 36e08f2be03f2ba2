// Activation functions.
#include "server/compiler/operators/definition.h"

static struct value *lower_relu(struct builder *b, struct call *call) {
    return maximum(b, number(b, input(call, 0)->dtype, 0), input(call, 0));
}

static struct value *lower_sigmoid(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    return divide(b, number(b, x->dtype, 1), plus(b, unary(b, OP_EXP, unary(b, OP_NEGATE, x)), 1));
}

static struct value *clip_bound(struct builder *b, const struct call *call, const char *name,
                                size_t index) {
    if (has_attribute(call, name))
        return number(b, input(call, 0)->dtype, float_attribute(call, name));
    return optional_input(call, index) ? reshape(b, input(call, index), (struct tuple){0}) : NULL;
}

// The upper bound goes last, so that it wins where the bounds cross.
static struct value *lower_clip(struct builder *b, struct call *call) {
    struct value *low = clip_bound(b, call, "min", 1), *high = clip_bound(b, call, "max", 2);
    struct value *x = low ? maximum(b, low, input(call, 0)) : input(call, 0);
    return high ? minimum(b, high, x) : x;
}

const struct definition activation_operators[] = {
    {"Clip", 6, 1, "max:f=3.402823466e38 min:f=-3.402823466e38", lower_clip},
    {"Clip", 11, 3, "", lower_clip},
    {"Relu", 6, 1, "", lower_relu},
    {"Sigmoid", 6, 1, "", lower_sigmoid},
    {0},
};
