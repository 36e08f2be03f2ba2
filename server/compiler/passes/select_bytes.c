// The part of `select` that finds operands which are widened bytes, and multiplies the bytes.
//
// Quantized operators are defined on int32, as (x - zx) * (y - zy). Here that becomes
//
//     sum(x * y) - zx * sum(y - zy) - zy * sum(x)
//
// where the second sum folds if y is a weight, and the third is absent if y is symmetric.
#include "server/compiler/passes/select.h"

#include "server/compiler/primitives/builder_internal.h"
#include "server/compiler/primitives/evaluate.h"

enum { MAX_VIEWS = 24 };

// An operand that is `views` of `values` less `zero_point`, both widened.
struct bytes {
    struct value *values;
    struct value *zero_point; // null for 0
    struct tuple at;          // the zero point's index, in terms of the operand's
    struct tuple shape;
    int view_count;
    const struct node *views[MAX_VIEWS]; // from the operand back
};

static bool is_view(const struct value *x) {
    return x->producer && x->producer->kind == NODE_VIEW;
}

// The bytes that x is a cast of, or null.
static struct value *before_cast(const struct value *x) {
    struct value *narrow = node_is_map(x->producer, OP_CAST) ? x->producer->inputs.at[0] : NULL;
    return narrow && (narrow->dtype == DTYPE_INT8 || narrow->dtype == DTYPE_UINT8) ? narrow : NULL;
}

static bool is_all_zero(struct context *context, struct value *x) {
    size_t size = x->is_folded ? value_max_bytes(context, x) : 0;
    const char *data = size > 0 ? constant_data(context, x) : NULL;
    return data && data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

static bool find_zero_point(struct bytes *bytes, struct value *wide) {
    for (int i = 0; i < MAX_VIEWS && is_view(wide) && !wide->producer->view->padded_axes; i++) {
        bytes->at = tuple_substitute(wide->producer->view->source, bytes->at);
        wide = wide->producer->inputs.at[0];
    }
    bytes->zero_point = before_cast(wide);
    return bytes->zero_point && bytes->zero_point->dtype == bytes->values->dtype;
}

static bool find_bytes(struct context *context, struct value *x, struct bytes *bytes) {
    *bytes = (struct bytes){.at = shape_index(x->shape), .shape = x->shape};
    bool is_padded = false;
    for (; is_view(x) && bytes->view_count < MAX_VIEWS; x = x->producer->inputs.at[0]) {
        const struct node *node = bytes->views[bytes->view_count++] = x->producer;
        struct value *fill = node->view->padded_axes ? node->inputs.at[1] : NULL;
        if (fill && !(fill->is_literal && is_all_zero(context, fill)))
            return false;
        is_padded |= fill != NULL;
        bytes->at = tuple_substitute(node->view->source, bytes->at);
    }
    bool is_centered = node_is_map(x->producer, OP_SUBTRACT);
    bytes->values = before_cast(is_centered ? x->producer->inputs.at[0] : x);
    if (!bytes->values || (is_centered && !find_zero_point(bytes, x->producer->inputs.at[1])))
        return false;
    struct value *zero_point = bytes->zero_point;
    // Symmetric weights are a property of the scheme. Any other zero point may change when the
    // model is quantized anew, so no kernel depends on it.
    if (zero_point && bytes->values->is_folded && zero_point->dtype == DTYPE_INT8 &&
        is_all_zero(context, zero_point))
        bytes->zero_point = NULL;
    return !is_padded || !bytes->zero_point || expr_is(shape_count(context, zero_point->shape), 1);
}

// The operand's bytes. Padding, which was 0, is the zero point.
static struct value *viewed_bytes(struct builder *b, const struct bytes *bytes, enum demand least) {
    struct value *x = bytes->values;
    for (int i = bytes->view_count; i-- > 0;) {
        const struct value *wide = bytes->views[i]->outputs.at[0];
        if (wide->demand != DEMAND_NONE) {
            x = demand(b, x, wide->demand > least ? wide->demand : least);
            continue;
        }
        struct value *inputs[] = {x, NULL};
        if (bytes->views[i]->view->padded_axes)
            inputs[1] = bytes->zero_point ? reshape(b, bytes->zero_point, (struct tuple){0})
                                          : zero(b, x->dtype);
        struct node *node = start_node(b, NODE_VIEW, inputs, inputs[1] ? 2 : 1);
        node->view = bytes->views[i]->view;
        x = finish_node(b, node, x->dtype, wide->shape);
    }
    return x;
}

static bool zero_point_varies(const struct bytes *bytes, int first_axis, int last_axis) {
    for (int i = 0; bytes->zero_point && i < bytes->at.rank; i++)
        if (expr_mentions(bytes->at.at[i], first_axis, last_axis))
            return true;
    return false;
}

// It has the operand's rank, and the size 1 along each axis where it doesn't vary.
static struct value *wide_zero_point(struct builder *b, const struct bytes *bytes,
                                     enum dtype dtype) {
    struct tuple shape = bytes->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!zero_point_varies(bytes, axis, axis))
            shape.at[axis] = size_of(b, 1);
    return view(b, cast(b, bytes->zero_point, dtype), shape, bytes->at);
}

struct value *widened_in_place(struct builder *b, struct value *x) {
    struct bytes bytes;
    if (!find_bytes(b->context, x, &bytes))
        return demand(b, x, DEMAND_ROWS);
    struct value *wide =
        cast(b, demand(b, viewed_bytes(b, &bytes, DEMAND_NONE), DEMAND_ROWS), x->dtype);
    wide->is_widening = true;
    if (bytes.zero_point)
        wide = subtract(b, wide, wide_zero_point(b, &bytes, x->dtype));
    wide->is_widening = true;
    return wide;
}

// Between the two types of byte, a number moves by 128.
static struct value *retyped(struct builder *b, struct value *x, enum dtype dtype) {
    if (dtype_size(dtype) > 1)
        return cast(b, x, dtype);
    return bitcast(b, binary(b, OP_XOR, x, integer(b, x->dtype, 0x80)), dtype);
}

static void give_type(struct builder *b, struct bytes *bytes, enum dtype dtype) {
    if (bytes->values->dtype == dtype)
        return;
    if (!bytes->zero_point && dtype_size(dtype) == 1) {
        bytes->zero_point = zero(b, bytes->values->dtype);
        bytes->at = (struct tuple){0};
    }
    bytes->values = retyped(b, bytes->values, dtype);
    bytes->zero_point = bytes->zero_point ? retyped(b, bytes->zero_point, dtype) : NULL;
}

// How many of x's last axes, up to `most`, run on in memory, if what it demands is stored densely.
static int count_dense_axes(struct context *context, const struct bytes *x, int most) {
    struct tuple index = shape_index(x->shape);
    const struct expr *offset = NULL, *span = expr_constant(context, 1);
    for (int i = 0; i < x->view_count && !offset; i++) {
        const struct value *wide = x->views[i]->outputs.at[0];
        offset = wide->demand != DEMAND_NONE ? index_flatten(context, index, wide->shape) : NULL;
        index = tuple_substitute(x->views[i]->view->source, index);
    }
    int count = 0;
    for (int axis = x->shape.rank - 1; offset && count < most; axis--, count++) {
        if (!expr_is(x->shape.at[axis], 1) && expr_stride(offset, axis) != span)
            break;
        span = expr_mul(span, x->shape.at[axis]);
    }
    return count > 0 ? count : 1;
}

// Joins `count` axes, the last of which is `last`.
static struct value *joined(struct builder *b, struct value *x, int last, int count) {
    struct tuple shape = tuple_slice(x->shape, 0, last + 1 - count);
    tuple_push(&shape, shape_count(b->context, tuple_slice(x->shape, shape.rank, last + 1)));
    return reshape(b, x, tuple_join(shape, tuple_slice(x->shape, last + 1, x->shape.rank)));
}

// From y[..., depth, column] to [..., depth / group, group * column + depth % group]. A last group
// that would be short starts earlier, with zeros for what the one before has taken.
static struct value *interleaved(struct builder *b, struct value *y, int group) {
    int axis = y->shape.rank - 2;
    const struct expr *depth = y->shape.at[axis], *groups = expr_over_up(depth, group);
    const struct expr *whole = expr_times(expr_over(depth, group), group);
    if (!expr_is(expr_mod(depth, size_of(b, group)), 0)) {
        const struct expr *gap = expr_mod(expr_times(depth, group - 1), size_of(b, group));
        struct value *parts[] = {
            slice(b, y, axis, size_of(b, 0), whole),
            broadcast(b, zero(b, y->dtype), tuple_replace(y->shape, axis, gap)),
            slice(b, y, axis, whole, expr_mod(depth, size_of(b, group)))};
        y = concat(b, parts, COUNT_OF(parts), axis);
    }
    struct tuple shape = tuple_replace(y->shape, axis, groups), source = shape_index(shape);
    tuple_push(&shape, size_of(b, group));
    source.at[axis] = expr_add(expr_times(source.at[axis], group), shape_index(shape).at[axis + 2]);
    return joined(b, view(b, y, shape, source), axis + 2, 2);
}

// Sums over `count` axes from `first` on, and leaves `kept` axes of size 1 in their place.
static struct value *collapsed(struct builder *b, struct value *x, int first, int count, int kept) {
    struct value *sums =
        reduce(b, OP_ADD, cast(b, x, DTYPE_INT32), ((1U << count) - 1) << first, false);
    struct tuple shape = sums->shape;
    for (int i = 0; i < kept; i++)
        shape = tuple_insert(shape, first, size_of(b, 1));
    return reshape(b, sums, shape);
}

static struct value *compensated(struct builder *b, struct value *sums, const struct bytes *x,
                                 struct value *left, const struct bytes *y, struct value *right,
                                 struct contraction contraction) {
    int batch = contraction.batch_rank, depth = contraction.depth_rank, last = sums->shape.rank - 1;
    struct value *zy =
        y->zero_point ? collapsed(b, wide_zero_point(b, y, DTYPE_INT32), batch, depth, last - batch)
                      : NULL;
    if (x->zero_point) {
        struct value *zx = collapsed(b, wide_zero_point(b, x, DTYPE_INT32), last, depth, 1);
        struct value *columns = collapsed(b, right, batch, depth, last - batch);
        const struct expr *count =
            shape_count(b->context, tuple_slice(right->shape, batch, batch + depth));
        if (zy)
            columns =
                subtract(b, columns, multiply(b, zy, cast(b, size_scalar(b, count), DTYPE_INT32)));
        sums = subtract(b, sums, multiply(b, zx, columns));
    }
    return zy ? subtract(b, sums, multiply(b, zy, collapsed(b, left, last, depth, 1))) : sums;
}

// How many products a lane adds up at a time. x86 without VNNI does it for two of int16 exactly,
// but would saturate with bytes. It widens them in the kernel if it shares a better target's.
static int widest_group(const struct target *target) {
    bool has_vnni = target_has_feature(target->best, "avxvnni") ||
                    target_has_feature(target->best, "avx512vnni");
    return target->lanes == 1 ? 1 : target->x86_level > 0 && !has_vnni ? 2 : 4;
}

// Sets `run` to the number of x's last axes that groups lie along. With few channels, a group's
// bytes come from neighbouring pixels.
static int choose_group(struct builder *b, const struct bytes *x, int depth_rank, int *run) {
    int group = widest_group(b->program->options.target), rank = x->shape.rank;
    *run = 1;
    if (expr_is(expr_mod(x->shape.at[rank - 1], size_of(b, group)), 0))
        return group;
    int dense = count_dense_axes(b->context, x, depth_rank);
    if (shape_count(b->context, tuple_slice(x->shape, rank - dense, rank))->low < group)
        return 1;
    *run = dense;
    return group;
}

struct value *byte_product(struct builder *b, struct value *wide_x, struct value *wide_y,
                           struct contraction contraction) {
    struct bytes x, y;
    int depth = contraction.depth_rank, batch = contraction.batch_rank,
        last = wide_x->shape.rank - 1;
    if (wide_x->dtype != DTYPE_INT32 || !find_bytes(b->context, wide_x, &x) ||
        !find_bytes(b->context, wide_y, &y) || zero_point_varies(&x, last + 1 - depth, last) ||
        zero_point_varies(&y, batch, batch + depth - 1))
        return NULL;
    int run, group = choose_group(b, &x, depth, &run);
    if (group > 1) {
        give_type(b, &x, group == 2 ? DTYPE_INT16 : DTYPE_UINT8);
        give_type(b, &y, DTYPE_INT8);
    }
    struct value *left = viewed_bytes(b, &x, run > 1 ? DEMAND_STORED : DEMAND_NONE);
    struct value *right = viewed_bytes(b, &y, DEMAND_NONE);
    struct value *columns = joined(b, right, batch + depth - 1, run);
    struct value *sums = packed_product(
        b, joined(b, left, last, run), group > 1 ? interleaved(b, columns, group) : columns,
        (struct contraction){batch, depth + 1 - run, .group = group});
    return compensated(b, sums, &x, left, &y, right, contraction);
}
