// The evaluator's shortcuts, for the steps that every element of a narrow weight goes through.
//
// Each gives what evaluate_node.c would, without looking at the types anew for each element.
#include "server/compiler/primitives/evaluate.h"

#include "server/compiler/runtime/scalar.h"

static void widen_bytes(const struct value *x, size_t count, int32_t *out) {
    const uint8_t *bytes = x->data;
    int32_t sign = x->dtype == DTYPE_INT8 ? 0x80 : 0;
    for (size_t i = 0; i < count; i++)
        out[i] = (bytes[i] ^ sign) - sign;
}

static void widen_halves(const struct value *x, size_t count, float *out) {
    const uint8_t *bytes = x->data;
    bool is_brain = x->dtype == DTYPE_BFLOAT16;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = (uint16_t)(bytes[2 * i] | bytes[2 * i + 1] << 8);
        out[i] = is_brain ? kiln_float_of_bfloat16(bits) : kiln_float_of_float16(bits);
    }
}

static void xor_bytes(const uint8_t *x, const uint8_t *y, size_t count, uint8_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = x[i] ^ y[i];
}

static void sum_rows(const struct value *x, size_t rows, uint32_t *out) {
    size_t length = (size_t)shape_max_count(x->shape) / rows;
    const uint8_t *next = x->data;
    for (size_t row = 0; row < rows; row++) {
        uint32_t sum = 0;
        for (size_t i = 0; i < length; i++, next += sizeof sum)
            sum += (uint32_t)kiln_load_word(next);
        out[row] = sum;
    }
}

bool evaluate_by_shortcut(const struct node *node, void *out) {
    const struct value *result = node->outputs.at[0];
    size_t count = (size_t)shape_max_count(result->shape);
    if ((node->kind != NODE_MAP && node->kind != NODE_REDUCE) || count == 0)
        return false;
    const struct value *x = node->inputs.at[0];
    bool is_byte = x->dtype == DTYPE_INT8 || x->dtype == DTYPE_UINT8;
    if (node->operation == OP_BITCAST)
        memcpy(out, x->data, count * dtype_size(x->dtype));
    else if (node->operation == OP_CAST && is_byte && result->dtype == DTYPE_INT32)
        widen_bytes(x, count, out);
    else if (node->operation == OP_CAST && dtype_is_half(x->dtype))
        widen_halves(x, count, out);
    else if (node_is_map(node, OP_XOR) && is_byte)
        xor_bytes(x->data, node->inputs.at[1]->data, count, out);
    else if (node->kind == NODE_REDUCE && node->operation == OP_ADD && x->dtype == DTYPE_INT32)
        sum_rows(x, count, out);
    else
        return false;
    return true;
}
