// Sizes as tensors, and small integer tensors as sizes.
//
// Exporters compute shapes in the graph, with Shape, Gather, Concat and arithmetic. Following those
// tensors element by element is what lets a Reshape far downstream know its result's shape.
#include "server/compiler/primitives/sizes.h"

#include "server/compiler/primitives/builder_internal.h"
#include "server/compiler/primitives/evaluate.h"

enum { MAX_FOLLOWED_ELEMENTS = 64 };

const struct expr *size_of(struct builder *b, int64_t value) {
    return expr_constant(b->context, value);
}

struct value *iota(struct builder *b, struct tuple shape, const struct expr *expr) {
    struct node *node = start_node(b, NODE_IOTA, NULL, 0);
    node->expr = expr;
    return finish_node(b, node, DTYPE_INT64, shape);
}

struct value *positions(struct builder *b, struct tuple shape, int axis) {
    return iota(b, shape, expr_variable(axis, shape.at[axis]));
}

struct value *size_scalar(struct builder *b, const struct expr *size) {
    return iota(b, (struct tuple){0}, size);
}

struct value *size_vector(struct builder *b, struct tuple sizes) {
    if (sizes.rank == 0)
        return constant_tensor(b, DTYPE_INT64, (struct tuple){1, {size_of(b, 0)}}, NULL);
    struct value *parts[MAX_RANK];
    for (int axis = 0; axis < sizes.rank; axis++)
        parts[axis] = iota(b, (struct tuple){1, {size_of(b, 1)}}, sizes.at[axis]);
    return concat(b, parts, (size_t)sizes.rank, 0);
}

static bool holds_integers(const struct value *x) {
    return dtype_is_native(x->dtype) && !dtype_is(x->dtype, CLASS_FLOAT);
}

const struct expr *known_element(struct builder *b, struct value *x, int64_t position) {
    if (!x->is_constant || !holds_integers(x))
        return x->elements ? x->elements[position] : NULL;
    int64_t element = scalar_load(x->dtype, constant_data(b->context, x), (size_t)position).integer;
    return x->dtype == DTYPE_UINT64 && element < 0 ? NULL : size_of(b, element);
}

int64_t element_position(struct builder *b, struct element element) {
    if (!element.tensor || !shape_is_static(element.tensor->shape) ||
        shape_max_count(element.tensor->shape) == INT64_MAX)
        return -1;
    for (int axis = 0; axis < element.index.rank; axis++) {
        const struct expr *at = element.index.at[axis];
        if (!at || !expr_is_constant(at) || at->constant < 0 ||
            at->constant >= element.tensor->shape.at[axis]->constant)
            return -1;
    }
    return index_flatten(b->context, element.index, element.tensor->shape)->constant;
}

static const struct expr *element_at(struct builder *b, struct value *x, struct tuple index) {
    if (!x || (!x->is_constant && !x->elements))
        return NULL;
    int64_t position = element_position(b, (struct element){x, index});
    return position < 0 ? NULL : known_element(b, x, position);
}

static struct element viewed_element(const struct node *node, struct tuple index) {
    struct value *x = node->inputs.at[0];
    struct tuple source = tuple_substitute(node->view->source, index);
    for (int axis = 0; node->view->padded_axes && axis < source.rank; axis++)
        if (source.at[axis]->high < 0 || source.at[axis]->low >= x->shape.at[axis]->high)
            return (struct element){node->inputs.at[1]};
    return (struct element){x, source};
}

static struct element joined_element(const struct node *node, struct tuple index) {
    for_each (part, node->inputs) {
        const struct expr *extent = part->shape.at[node->axis];
        if (!expr_is_constant(extent))
            return (struct element){0};
        if (index.at[node->axis]->constant < extent->constant)
            return (struct element){part, index};
        index.at[node->axis] = expr_sub(index.at[node->axis], extent);
    }
    return (struct element){0};
}

static struct element gathered_element(struct builder *b, const struct node *node,
                                       struct tuple index) {
    struct tuple source = {0};
    for (size_t i = 1; i < node->inputs.count; i++)
        source.at[source.rank++] = element_at(b, node->inputs.at[i], index);
    return (struct element){node->inputs.at[0], source};
}

struct element moved_from(struct builder *b, const struct node *node, struct tuple index) {
    switch (node->kind) {
    case NODE_VIEW: return viewed_element(node, index);
    case NODE_CONCAT: return joined_element(node, index);
    case NODE_GATHER: return gathered_element(b, node, index);
    default: return (struct element){0};
    }
}

// Arithmetic on these can't overflow.
static bool is_modest(const struct expr *x) {
    return x->low >= -INT32_MAX && x->high <= INT32_MAX;
}

// Truth values are 0 and 1.
static const struct expr *is_less(const struct expr *x, const struct expr *y) {
    if (x->high < y->low || x->low >= y->high)
        return expr_constant(x->context, x->high < y->low);
    return is_modest(x) && is_modest(y) ? expr_at_most(expr_at_least(expr_sub(y, x), 0), 1) : NULL;
}

static const struct expr *negation(const struct expr *truth) {
    return truth ? expr_plus(expr_times(truth, -1), 1) : NULL;
}

static const struct expr *differs(const struct expr *x, const struct expr *y) {
    const struct expr *below = is_less(x, y), *above = is_less(y, x);
    return below && above ? expr_max(below, above) : NULL;
}

const struct expr *truncated_quotient(const struct expr *dividend, const struct expr *divisor) {
    if (expr_is(divisor, 1))
        return dividend;
    return expr_sub(expr_div(expr_at_least(dividend, 0), divisor),
                    expr_div(expr_at_least(expr_times(dividend, -1), 0), divisor));
}

static const struct expr *follow_quotient(const struct expr *x, const struct expr *y) {
    if (y->high < 0)
        return truncated_quotient(expr_times(x, -1), expr_times(y, -1));
    return y->low > 0 ? truncated_quotient(x, y) : NULL;
}

static const struct expr *follow_remainder(const struct expr *x, const struct expr *y) {
    y = y->high < 0 ? expr_times(y, -1) : y;
    if (y->low <= 0)
        return NULL;
    return expr_sub(expr_mod(expr_at_least(x, 0), y),
                    expr_mod(expr_at_least(expr_times(x, -1), 0), y));
}

static const struct expr *follow_arithmetic(enum operation operation, const struct expr *x,
                                            const struct expr *y) {
    switch (operation) {
    case OP_ADD: return expr_add(x, y);
    case OP_SUBTRACT: return expr_sub(x, y);
    case OP_MULTIPLY: return expr_mul(x, y);
    case OP_DIVIDE: return follow_quotient(x, y);
    case OP_REMAINDER: return follow_remainder(x, y);
    case OP_NEGATE: return expr_times(x, -1);
    case OP_ABS: return expr_max(x, expr_times(x, -1));
    default: return NULL;
    }
}

// For an operation of one operand, x and y are the same.
static const struct expr *follow_operation(enum operation operation, enum dtype dtype,
                                           const struct expr *x, const struct expr *y) {
    if (!x || !y)
        return NULL;
    bool is_bool = dtype == DTYPE_BOOL, is_safe = is_modest(x) && is_modest(y);
    bool is_ordered = is_safe || x->high <= y->low || y->high <= x->low;
    switch (operation) {
    case OP_CAST: return is_bool ? differs(x, expr_constant(x->context, 0)) : x;
    case OP_MINIMUM: return is_ordered ? expr_min(x, y) : NULL;
    case OP_MAXIMUM: return is_ordered ? expr_max(x, y) : NULL;
    case OP_LESS: return is_less(x, y);
    case OP_LESS_EQUAL: return negation(is_less(y, x));
    case OP_EQUAL: return negation(differs(x, y));
    case OP_AND: return is_bool ? expr_min(x, y) : NULL;
    case OP_OR: return is_bool ? expr_max(x, y) : NULL;
    case OP_XOR: return is_bool ? differs(x, y) : NULL;
    case OP_NOT: return is_bool ? negation(x) : NULL;
    default: return is_safe ? follow_arithmetic(operation, x, y) : NULL;
    }
}

static bool is_truncation(const struct node *node) {
    return node_is_map(node, OP_CAST) && dtype_is(node->inputs.at[0]->dtype, CLASS_FLOAT) &&
           dtype_is(node->outputs.at[0]->dtype, CLASS_INTEGER);
}

static const struct expr *follow_map(struct builder *b, const struct node *node,
                                     struct tuple index) {
    if (is_truncation(node))
        return follow_truncation(b, (struct element){node->inputs.at[0], index});
    const struct expr *operands[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < node->inputs.count; i++)
        operands[i] = element_at(b, node->inputs.at[i], index);
    const struct expr *first = operands[0], *last = operands[node->inputs.count - 1];
    if (node->operation != OP_SELECT)
        return follow_operation(node->operation, node->outputs.at[0]->dtype, first, last);
    if (first && expr_is_constant(first))
        return first->constant ? operands[1] : last;
    if (!first || !operands[1] || !last || !is_modest(operands[1]) || !is_modest(last))
        return NULL;
    return expr_add(expr_mul(first, operands[1]), expr_mul(negation(first), last));
}

static const struct expr *follow_reduction(struct builder *b, const struct node *node,
                                           int64_t position) {
    struct value *x = node->inputs.at[0];
    int64_t count = shape_max_count(x->shape) / shape_max_count(node->outputs.at[0]->shape);
    const struct expr *total = x->elements ? x->elements[position * count] : NULL;
    for (int64_t i = 1; total && i < count; i++)
        total = follow_operation(node->operation, x->dtype, total,
                                 known_element(b, x, position * count + i));
    return total;
}

static const struct expr *follow_element(struct builder *b, const struct node *node,
                                         int64_t position) {
    struct tuple index = index_unflatten(size_of(b, position), node->outputs.at[0]->shape);
    struct element source = moved_from(b, node, index);
    switch (node->kind) {
    case NODE_IOTA: return expr_substitute(node->expr, 0, index.at, index.rank);
    case NODE_MAP: return follow_map(b, node, index);
    case NODE_REDUCE: return follow_reduction(b, node, position);
    default: return element_at(b, source.tensor, source.index);
    }
}

static bool is_worth_following(const struct value *output) {
    int64_t count = shape_max_count(output->shape);
    if (output->is_constant || !holds_integers(output) || !shape_is_static(output->shape) ||
        count == 0 || count > MAX_FOLLOWED_ELEMENTS)
        return false;
    const struct node *node = output->producer;
    for_each (input, node->inputs) {
        if (input->elements || (node->kind == NODE_CONCAT && input->is_constant))
            return true;
    }
    return node->kind == NODE_IOTA || is_truncation(node);
}

// An element that might have wrapped around isn't the number that the expression says.
static bool fits(const struct expr *element, enum dtype dtype) {
    int64_t highest = dtype == DTYPE_UINT64 ? INT64_MAX : scalar_highest(dtype).integer;
    return dtype == DTYPE_BOOL ||
           (element->low >= scalar_lowest(dtype).integer && element->high <= highest);
}

struct value *follow_elements(struct builder *b, struct value *output) {
    if (!is_worth_following(output))
        return output;
    size_t count = (size_t)shape_max_count(output->shape), constants = 0;
    output->elements = NEW_ARRAY(b->context, const struct expr *, count);
    void *data = allocate(b->context, count, dtype_size(output->dtype));
    for (size_t i = 0; i < count; i++) {
        const struct expr *element = follow_element(b, output->producer, (int64_t)i);
        if (!element || !fits(element, output->dtype))
            continue;
        output->elements[i] = element;
        constants += expr_is_constant(element);
        scalar_store(output->dtype, data, i, (union scalar){.integer = element->constant});
    }
    return constants == count ? constant_tensor(b, output->dtype, output->shape, data) : output;
}
