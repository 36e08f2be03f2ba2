// Lets kernels for int8 serve uint8 too. The two differ in their top bit.
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/quantization.h"

enum { TOP_BIT = 128, MAX_VIEWS = 8 };

static struct value *flip_top_bit(struct builder *b, struct value *x) {
    return binary(b, OP_XOR, x, integer(b, DTYPE_UINT8, TOP_BIT));
}

static bool is_flip(const struct node *node) {
    if (!node_is_map(node, OP_XOR))
        return false;
    const struct node *spread = value_computer(node->inputs.at[1]);
    const struct value *mask = spread && spread->kind == NODE_VIEW && !spread->view->padded_axes
                                   ? spread->inputs.at[0]
                                   : node->inputs.at[1];
    return mask->is_literal && mask->data && *(const uint8_t *)mask->data == TOP_BIT;
}

// If x rearranges what from_signed made, the same of its int8. So a chain of layers flips only at
// its ends.
static struct value *before_flip(struct builder *b, const struct value *x, int views) {
    const struct node *node = value_computer(x);
    if (!node || views > MAX_VIEWS)
        return NULL;
    if (node->kind == NODE_VIEW && !node->view->padded_axes) {
        struct value *source = before_flip(b, node->inputs.at[0], views + 1);
        return source ? view(b, source, x->shape, node->view->source) : NULL;
    }
    if (!is_flip(node))
        return NULL;
    const struct node *recast = value_computer(node->inputs.at[0]);
    bool was_signed = node_is_map(recast, OP_BITCAST) && recast->inputs.at[0]->dtype == DTYPE_INT8;
    return was_signed ? recast->inputs.at[0] : NULL;
}

struct value *to_signed(struct builder *b, struct value *x) {
    if (x->dtype == DTYPE_INT8)
        return x;
    struct value *earlier = before_flip(b, x, 0);
    return earlier ? earlier : bitcast(b, flip_top_bit(b, x), DTYPE_INT8);
}

struct value *from_signed(struct builder *b, struct value *x, enum dtype dtype) {
    return dtype == DTYPE_INT8 ? x : flip_top_bit(b, bitcast(b, x, DTYPE_UINT8));
}

static int32_t excess_of(const struct value *x) {
    return x->dtype == DTYPE_UINT8 ? -INT8_MIN : 0;
}

int32_t input_offset(const struct call *call, size_t index) {
    return excess_of(input(call, index)) - operand_affine(call, index).zero_point;
}

int32_t output_offset(const struct call *call) {
    return result_affine(call).zero_point - excess_of(call->node->outputs.at[0]);
}

struct range signed_range(const struct call *call) {
    struct range range = result_range(call);
    int32_t excess = excess_of(call->node->outputs.at[0]);
    return (struct range){range.min - excess, range.max - excess};
}

struct value *symmetric_weights(struct builder *b, const struct call *call) {
    struct value *weights = input(call, 1);
    if (!weights->is_constant)
        refuse(b->context, "its weights aren't constant");
    if (!has_zero_point(call, 1, excess_of(weights)))
        refuse(b->context, "its weights aren't symmetric: their zero point should be %d",
               excess_of(weights));
    return to_signed(b, weights);
}

struct value *dense_weights(struct builder *b, const struct call *call) {
    struct value *weights = symmetric_weights(b, call);
    bool is_gemm = is_operator(call, "Gemm");
    if (weights->shape.rank != 2 || (is_gemm && int_attribute(call, "transA")))
        refuse(b->context, "it isn't rows times one matrix");
    return is_gemm && int_attribute(call, "transB") ? weights : move_axis(b, weights, 0, 1);
}
