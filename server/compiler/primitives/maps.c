// Builds maps: the same operation on each element.
#include "server/compiler/primitives/builder_internal.h"

void check_same_type(struct builder *b, const struct value *x, const struct value *y) {
    if (x->dtype != y->dtype)
        refuse(b->context, "element types differ: %s and %s", dtype_name(x->dtype),
               dtype_name(y->dtype));
}

void check_operand(struct builder *b, enum operation operation, const struct value *x) {
    if (!dtype_is_native(x->dtype) || !dtype_is(x->dtype, operation_info(operation)->accepts))
        refuse(b->context, "it can't compute on %s", dtype_name(x->dtype));
}

static struct value *map(struct builder *b, enum operation operation, enum dtype dtype,
                         struct value **operands) {
    size_t arity = 1;
    struct tuple shape = operands[0]->shape;
    for (; arity < MAX_OPERANDS && operands[arity]; arity++)
        shape = broadcast_shapes(b, shape, operands[arity]->shape);
    for (size_t i = 0; i < arity; i++)
        operands[i] = broadcast(b, operands[i], shape);
    struct node *node = start_node(b, NODE_MAP, operands, arity);
    node->operation = operation;
    return finish_node(b, node, dtype, shape);
}

struct value *unary(struct builder *b, enum operation operation, struct value *x) {
    check_operand(b, operation, x);
    return map(b, operation, x->dtype, (struct value *[MAX_OPERANDS]){x});
}

struct value *binary(struct builder *b, enum operation operation, struct value *x,
                     struct value *y) {
    check_same_type(b, x, y);
    check_operand(b, operation, x);
    enum dtype dtype = operation_info(operation)->is_comparison ? DTYPE_BOOL : x->dtype;
    return map(b, operation, dtype, (struct value *[MAX_OPERANDS]){x, y});
}

struct value *map_three(struct builder *b, enum operation operation, struct value *x,
                        struct value *y, struct value *z) {
    check_same_type(b, x, y);
    check_same_type(b, x, z);
    check_operand(b, operation, x);
    return map(b, operation, x->dtype, (struct value *[MAX_OPERANDS]){x, y, z});
}

struct value *add(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_ADD, x, y);
}

struct value *subtract(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_SUBTRACT, x, y);
}

struct value *multiply(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_MULTIPLY, x, y);
}

struct value *divide(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_DIVIDE, x, y);
}

struct value *minimum(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_MINIMUM, x, y);
}

struct value *maximum(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_MAXIMUM, x, y);
}

struct value *equal(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_EQUAL, x, y);
}

struct value *less(struct builder *b, struct value *x, struct value *y) {
    return binary(b, OP_LESS, x, y);
}

struct value *plus(struct builder *b, struct value *x, double y) {
    return y == 0 ? x : add(b, x, number(b, x->dtype, y));
}

struct value *times(struct builder *b, struct value *x, double y) {
    return y == 1 ? x : multiply(b, x, number(b, x->dtype, y));
}

// A bound goes first: the vector code tests that operand for NaN, which for a literal costs
// nothing.
struct value *clamp(struct builder *b, struct value *x, double low, double high) {
    return minimum(b, number(b, x->dtype, high), maximum(b, number(b, x->dtype, low), x));
}

struct value *choose(struct builder *b, struct value *condition, struct value *then,
                     struct value *otherwise) {
    if (condition->dtype != DTYPE_BOOL)
        refuse(b->context, "the condition is %s, not bool", dtype_name(condition->dtype));
    check_same_type(b, then, otherwise);
    return map(b, OP_SELECT, then->dtype,
               (struct value *[MAX_OPERANDS]){condition, then, otherwise});
}

struct value *cast_native(struct builder *b, struct value *x, enum dtype dtype) {
    return x->dtype == dtype ? x : map(b, OP_CAST, dtype, (struct value *[MAX_OPERANDS]){x});
}

struct value *bitcast(struct builder *b, struct value *x, enum dtype dtype) {
    if (dtype_size(x->dtype) != dtype_size(dtype) || (dtype == DTYPE_BOOL && x->dtype != dtype))
        refuse(b->context, "the bits of %s can't be read as %s", dtype_name(x->dtype),
               dtype_name(dtype));
    return x->dtype == dtype ? x : map(b, OP_BITCAST, dtype, (struct value *[MAX_OPERANDS]){x});
}
