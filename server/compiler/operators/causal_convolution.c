// CausalConvWithState: a depthwise convolution over time that carries its history between runs.
#include "server/compiler/operators/convolution.h"
#include "server/compiler/operators/formulas.h"

// As [channel, tap, 1].
static struct value *read_filters(struct builder *b, const struct call *call, struct tuple x) {
    struct value *filters = input(call, 1);
    require_rank(call, filters, 3, 3, "the weight");
    struct tuple shape = {3, {x.at[1], size_of(b, 1), filters->shape.at[2]}};
    if (!require_at_most(b, size_of(b, 1), shape.at[2]))
        refuse(b->context, "its weight has no taps");
    return move_axis(b, expect_shape(b, filters, shape, "the weight"), 2, 1);
}

static struct value *after_history(struct builder *b, const struct call *call,
                                   const struct expr *length) {
    struct value *x = input(call, 0), *past = optional_input(call, 3);
    struct tuple shape = tuple_replace(x->shape, 2, length);
    past =
        past ? expect_shape(b, past, shape, "past_state") : broadcast(b, zero(b, x->dtype), shape);
    return concat(b, (struct value *[]){past, x}, 2, 2);
}

static struct value *lower_causal_convolution(struct builder *b, struct call *call) {
    struct value *x = input(call, 0);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 3, 3, "the input");
    struct value *filters = read_filters(b, call, x->shape);
    int64_t dilation = call->version < 29 ? 1 : bounded_attribute(call, "dilation", 1, INT32_MAX);
    const struct expr *history = expr_times(expr_plus(filters->shape.at[1], -1), dilation);
    struct value *samples = after_history(b, call, history);
    set_output(call, 1, slice(b, samples, 2, x->shape.at[2], history));
    struct tuple shape = tuple_insert(x->shape, 2, filters->shape.at[1]), at = shape_index(shape);
    struct tuple source = {
        3, {at.at[0], at.at[1], expr_add(at.at[3], expr_times(at.at[2], dilation))}};
    struct value *y = multiply(b, view(b, samples, shape, source), filters);
    y = add_channel_bias(b, reduce(b, OP_ADD, y, 1U << 2, false), optional_input(call, 2));
    bool is_activated = choice_attribute(call, "activation", "none silu swish") != 0;
    return is_activated ? multiply(b, y, sigmoid(b, y)) : y;
}

const struct definition causal_convolution_operators[] = {
    {"CausalConvWithState", 27, 4, "activation:s=none", lower_causal_convolution},
    {"CausalConvWithState", 29, 4, "activation:s=none dilation:i=1", lower_causal_convolution},
    {0},
};
