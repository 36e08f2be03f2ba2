// Builds the primitives that need loops of their own: reductions, scatters, products and windows.
#include "server/compiler/primitives/builder_internal.h"

// A kernel has a parameter for each part, and a C compiler's time grows faster than their number.
enum { MAX_JOINED_PARTS = 32 };

static struct value *concat_in_groups(struct builder *b, struct values parts, int axis) {
    size_t count = (parts.count - 1) / MAX_JOINED_PARTS + 1;
    struct value **groups = NEW_ARRAY(b->context, struct value *, count);
    for (size_t i = 0; i < count; i++) {
        size_t first = i * MAX_JOINED_PARTS;
        size_t length = i + 1 < count ? MAX_JOINED_PARTS : parts.count - first;
        groups[i] = concat(b, parts.at + first, length, axis);
    }
    return concat(b, groups, count, axis);
}

struct value *concat(struct builder *b, struct value *const *parts, size_t count, int axis) {
    struct node *node = start_node(b, NODE_CONCAT, NULL, 0);
    node->axis = axis;
    struct tuple shape = parts[0]->shape;
    const struct expr *total = size_of(b, 0);
    for (size_t i = 0; i < count; i++) {
        check_same_type(b, parts[0], parts[i]);
        if (parts[i]->shape.rank != shape.rank)
            refuse(b->context, "ranks differ: %d and %d", shape.rank, parts[i]->shape.rank);
        const struct expr *extent = shape.at[axis] = parts[i]->shape.at[axis];
        struct value *part = expect_shape(b, parts[i], shape, format(b->context, "part %zu", i));
        total = expr_add(total, extent);
        if (extent->high > 0)
            push(b->context, &node->inputs, part);
    }
    if (node->inputs.count > MAX_JOINED_PARTS)
        return concat_in_groups(b, node->inputs, axis);
    if (node->inputs.count <= 1)
        return node->inputs.count == 1 ? node->inputs.at[0] : parts[0];
    return finish_node(b, node, parts[0]->dtype, tuple_replace(shape, axis, total));
}

struct value *reduce(struct builder *b, enum operation operation, struct value *x, unsigned axes,
                     bool keep_axes) {
    check_operand(b, operation, x);
    struct tuple shape = {0}, kept = x->shape;
    int permutation[MAX_RANK] = {0}, next = 0;
    for (int axis = 0; axis < kept.rank; axis++) {
        if (!(axes >> axis & 1)) {
            permutation[next++] = axis;
            tuple_push(&shape, kept.at[axis]);
        }
    }
    for (int axis = 0; axis < kept.rank; axis++) {
        if (axes >> axis & 1) {
            permutation[next++] = axis;
            kept.at[axis] = size_of(b, 1);
        }
    }
    if (tuple_equal(kept, x->shape))
        return keep_axes ? x : reshape(b, x, shape);
    struct node *node =
        start_node(b, NODE_REDUCE, (struct value *[]){transpose(b, x, permutation)}, 1);
    node->operation = operation;
    struct value *result = finish_node(b, node, x->dtype, shape);
    return keep_axes ? reshape(b, result, kept) : result;
}

struct value *scan(struct builder *b, enum operation operation, struct value *x, int axis) {
    check_operand(b, operation, x);
    struct node *node = start_node(b, NODE_SCAN, &x, 1);
    node->operation = operation;
    node->axis = axis;
    return finish_node(b, node, x->dtype, x->shape);
}

static void add_indices(struct builder *b, struct node *node, struct tuple shape,
                        struct value *const *indices) {
    for (int axis = 0; axis < node->inputs.at[0]->shape.rank; axis++) {
        if (indices[axis]->dtype != DTYPE_INT64)
            refuse(b->context, "indices are %s, not integers", dtype_name(indices[axis]->dtype));
        push(b->context, &node->inputs, broadcast(b, indices[axis], shape));
    }
}

struct value *gather(struct builder *b, struct value *data, struct tuple shape,
                     struct value *const *indices) {
    struct node *node = start_node(b, NODE_GATHER, &data, 1);
    add_indices(b, node, shape, indices);
    return finish_node(b, node, data->dtype, shape);
}

struct value *scatter(struct builder *b, enum operation operation, struct value *data,
                      struct value *updates, struct value *const *indices) {
    check_same_type(b, data, updates);
    if (operation != OP_NONE)
        check_operand(b, operation, data);
    struct node *node = start_node(b, NODE_SCATTER, (struct value *[]){data, updates}, 2);
    node->operation = operation;
    add_indices(b, node, updates->shape, indices);
    return finish_node(b, node, data->dtype, data->shape);
}

struct value *contract(struct builder *b, struct value *x, struct value *y,
                       struct contraction contraction, const struct expr *columns) {
    if (!contraction.group)
        check_same_type(b, x, y);
    check_operand(b, OP_MULTIPLY, x);
    struct node *node = start_node(b, NODE_CONTRACT, (struct value *[]){x, y}, 2);
    node->contraction = contraction;
    struct tuple shape = tuple_slice(x->shape, 0, x->shape.rank - contraction.depth_rank);
    tuple_push(&shape, columns);
    return finish_node(b, node, contraction.group ? DTYPE_INT32 : x->dtype, shape);
}

// Outer axes along which y repeats become rows, so that y is packed once for all of them.
static struct value *multiply_matrices(struct builder *b, struct value *x, struct value *y) {
    struct tuple xs = x->shape, ys = y->shape;
    const struct expr *depth = ys.at[ys.rank - 2], *columns = ys.at[ys.rank - 1];
    if (!require_equal(b, xs.at[xs.rank - 1], depth))
        refuse(b->context, "inner dimensions differ: %s and %s", expr_text(xs.at[xs.rank - 1]),
               expr_text(depth));
    struct tuple outer =
        broadcast_shapes(b, tuple_slice(xs, 0, xs.rank - 2), tuple_slice(ys, 0, ys.rank - 2));
    x = expect_shape(b, x, tuple_replace(xs, xs.rank - 1, depth), "the left matrix");
    x = broadcast(b, x, tuple_join(outer, tuple_slice(x->shape, xs.rank - 2, xs.rank)));
    int batch_axes[MAX_RANK];
    struct tuple batch = {0}, own = {0};
    for (int axis = outer.rank - (ys.rank - 2), y_axis = 0; axis < outer.rank; axis++, y_axis++) {
        if (expr_is(ys.at[y_axis], 1))
            continue;
        x = move_axis(b, x, axis, batch.rank);
        batch_axes[batch.rank] = axis;
        tuple_push(&batch, outer.at[axis]);
        tuple_push(&own, ys.at[y_axis]);
    }
    struct tuple matrix = {2, {depth, columns}};
    y = broadcast(b, reshape(b, y, tuple_join(own, matrix)), tuple_join(batch, matrix));
    struct value *product = contract(b, x, y, (struct contraction){batch.rank, 1, 0}, columns);
    for (int i = batch.rank - 1; i >= 0; i--)
        product = move_axis(b, product, i, batch_axes[i]);
    return product;
}

struct value *matmul(struct builder *b, struct value *x, struct value *y) {
    if (x->shape.rank == 0 || y->shape.rank == 0)
        refuse(b->context, "a scalar has no matrix product");
    bool is_row = x->shape.rank == 1, is_column = y->shape.rank == 1;
    struct value *product =
        multiply_matrices(b, is_row ? unsqueeze(b, x, 0) : x, is_column ? unsqueeze(b, y, 1) : y);
    product = is_row ? squeeze(b, product, product->shape.rank - 2) : product;
    return is_column ? squeeze(b, product, product->shape.rank - 1) : product;
}

static struct value *finish_window(struct builder *b, struct node *node,
                                   const struct window *window, struct tuple space,
                                   const struct expr *channels) {
    const struct value *x = node->inputs.at[0];
    node->window = duplicate(b->context, window, 1, sizeof *window);
    struct tuple shape = tuple_insert(space, 0, x->shape.at[0]);
    tuple_push(&shape, channels);
    return finish_node(b, node, x->dtype, shape);
}

struct value *convolve(struct builder *b, struct value *x, struct value *filters,
                       const struct window *window, struct tuple space) {
    check_same_type(b, x, filters);
    check_operand(b, OP_MULTIPLY, x);
    struct node *node = start_node(b, NODE_CONVOLVE, (struct value *[]){x, filters}, 2);
    return finish_window(b, node, window, space, filters->shape.at[0]);
}

struct value *slide(struct builder *b, enum operation operation, struct value *x,
                    struct value *weights, const struct window *window, struct tuple space) {
    check_operand(b, operation, x);
    struct node *node = start_node(b, NODE_WINDOW, (struct value *[]){x, weights}, weights ? 2 : 1);
    node->operation = operation;
    return finish_window(b, node, window, space, x->shape.at[x->shape.rank - 1]);
}

struct value *transform_tiles(struct builder *b, const struct small_matrix *matrix,
                              struct value *x) {
    struct node *node = start_node(b, NODE_TRANSFORM, &x, 1);
    node->transform = matrix;
    struct tuple shape = x->shape;
    shape.at[0] = shape.at[1] = size_of(b, matrix->rows);
    return finish_node(b, node, x->dtype, shape);
}

struct values call_routine(struct builder *b, const struct routine *routine,
                           struct value *const *inputs, size_t input_count,
                           const struct tensor_type *outputs, size_t output_count) {
    struct node *node = start_node(b, NODE_ROUTINE, inputs, input_count);
    node->routine = routine;
    for (size_t i = 0; i < output_count; i++)
        add_output(b, node, outputs[i].dtype, outputs[i].shape);
    place_node(b, node);
    return node->outputs;
}
