// TFLite's operators that move elements without computing on them.
#include "server/compiler/import/tflite/translator.h"

// The fields of the options.
enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, END_IS_OFFSET };
enum { CONCATENATION_AXIS, CONCATENATION_ACTIVATION };
enum { GATHER_AXIS, GATHER_BATCH_AXES };
enum { PACKED_AXIS = 1 };
enum { MIRROR_IS_SYMMETRIC };

static struct value *data(const struct translator *t) {
    return operand(t, 0)->value;
}

static struct integers list_option(const struct translator *t) {
    struct flat_vector list = flat_numbers(t->options, 0, DTYPE_INT32);
    struct integers numbers = {0};
    for (size_t i = 0; i < list.count; i++)
        push(t->context, &numbers, flat_number_at(list, i).integer);
    return numbers;
}

// With no axes, x stays as it is.
static struct value *on_axes(struct translator *t, const char *type, struct value *x,
                             struct integers axes) {
    return axes.count > 0 ? APPLY(t, type, x, int64_vector(t, axes)) : x;
}

static void translate_with_sizes(struct translator *t) {
    set_result(t, 0, APPLY(t, t->row->type, data(t), operand_as_int64(t, 1)));
}

// Older files have the shape in the options, where that of a scalar may be [0].
static void translate_reshape(struct translator *t) {
    bool has_shape = has_operand(t, 1) && operand(t, 1)->axes.count == 1;
    struct integers sizes = has_shape ? (struct integers){0} : list_option(t);
    sizes.count -= sizes.count == 1 && sizes.at[0] == 0;
    struct value *shape = has_shape ? operand_as_int64(t, 1) : int64_vector(t, sizes);
    set_result(t, 0, with_int(t, APPLY(t, "Reshape", data(t), shape), "allowzero", 1));
}

static void translate_squeeze(struct translator *t) {
    struct integers axes = list_option(t);
    set_result(t, 0, APPLY(t, "Squeeze", data(t), axes.count > 0 ? int64_vector(t, axes) : NULL));
}

static void translate_expand_dims(struct translator *t) {
    set_result(t, 0, on_axes(t, "Unsqueeze", data(t), INTEGERS(operand_integer(t, 1))));
}

static void translate_transpose(struct translator *t) {
    struct integers order = operand_integers(t, 1);
    for (size_t i = 0; i < order.count; i++)
        order.at[i] += order.at[i] < 0 ? (int64_t)order.count : 0;
    set_result(t, 0, transposed(t, data(t), order));
}

static void translate_shape(struct translator *t) {
    set_result(t, 0, converted(t, APPLY(t, "Shape", data(t)), t->outputs.at[0]->dtype));
}

static void translate_fill(struct translator *t) {
    set_result(t, 0, APPLY(t, "Expand", operand(t, 1)->value, operand_as_int64(t, 0)));
}

static void translate_gather(struct translator *t) {
    if (int_option(t, GATHER_BATCH_AXES) != 0)
        refuse(t->context, "kiln takes it only with a batch_dims of 0");
    struct value *y = APPLY(t, "Gather", data(t), operand(t, 1)->value);
    set_result(t, 0, with_int(t, y, "axis", int_option(t, GATHER_AXIS)));
}

// The operand, in the output's scale and zero point.
static struct value *as_output(struct translator *t, size_t index) {
    const struct tflite_tensor *x = operand(t, index), *y = t->outputs.at[0];
    bool differs =
        x->scales.count == 1 && y->scales.count == 1 &&
        (x->scales.at[0] != y->scales.at[0] || x->zero_points.at[0] != y->zero_points.at[0]);
    return differs ? stored_value(t, real_value(t, x)) : x->value;
}

static void join(struct translator *t, int64_t axis, struct integers new_axes) {
    struct values parts = {0};
    for (size_t i = 0; i < t->inputs.count; i++)
        push(t->context, &parts, on_axes(t, "Unsqueeze", as_output(t, i), new_axes));
    set_result(t, 0, with_int(t, apply_operator(t, "Concat", parts.at, parts.count), "axis", axis));
}

static void translate_concatenation(struct translator *t) {
    if (byte_option(t, CONCATENATION_ACTIVATION) != 0)
        refuse(t->context, "it has a fused activation, which TFLite doesn't run either");
    join(t, int_option(t, CONCATENATION_AXIS), (struct integers){0});
}

static void translate_pack(struct translator *t) {
    join(t, int_option(t, PACKED_AXIS), INTEGERS(int_option(t, PACKED_AXIS)));
}

// Gives each output its part of x: as `sizes` say, or else an equal one.
static void split(struct translator *t, struct value *x, struct value *sizes, int64_t axis,
                  struct integers dropped_axes) {
    struct value *first = with_int(t, APPLY(t, "Split", x, sizes), "axis", axis);
    struct node *node = first->producer;
    if (!sizes)
        with_int(t, first, "num_outputs", (int64_t)t->outputs.count);
    while (node->outputs.count < t->outputs.count)
        node_add_output(t->context, node, value_new(t->graph, DTYPE_NONE, (struct tuple){0}));
    for (size_t i = 0; i < t->outputs.count; i++)
        set_result(t, i, on_axes(t, "Squeeze", node->outputs.at[i], dropped_axes));
}

static void translate_split(struct translator *t) {
    split(t, operand(t, 1)->value, NULL, operand_integer(t, 0), (struct integers){0});
}

// One size may be -1, for what the others leave.
static void translate_split_by_sizes(struct translator *t) {
    struct integers sizes = operand_integers(t, 1);
    int64_t axis = operand_integer(t, 2), taken = 0;
    axis += axis < 0 ? (int64_t)operand(t, 0)->axes.count : 0;
    for_each (size, sizes)
        taken += size > 0 ? size : 0;
    for (size_t i = 0; i < sizes.count; i++)
        if (sizes.at[i] == -1)
            sizes.at[i] = fixed_size(t, operand(t, 0), (size_t)axis) - taken;
    split(t, data(t), int64_vector(t, sizes), axis, (struct integers){0});
}

static void translate_unpack(struct translator *t) {
    split(t, data(t), NULL, int_option(t, PACKED_AXIS), INTEGERS(int_option(t, PACKED_AXIS)));
}

struct cuts {
    struct integers starts, ends, axes, steps;
};

static void add_cut(struct translator *t, struct cuts *cuts, int64_t axis, int64_t start,
                    int64_t end, int64_t step) {
    push(t->context, &cuts->axes, axis);
    push(t->context, &cuts->starts, start);
    push(t->context, &cuts->ends, end);
    push(t->context, &cuts->steps, step);
}

static struct value *cut(struct translator *t, const struct cuts *cuts) {
    if (cuts->axes.count == 0)
        return data(t);
    return APPLY(t, "Slice", data(t), int64_vector(t, cuts->starts), int64_vector(t, cuts->ends),
                 int64_vector(t, cuts->axes), int64_vector(t, cuts->steps));
}

static struct integers counted_integers(const struct translator *t, size_t index, size_t count) {
    struct integers numbers = operand_integers(t, index);
    if (numbers.count != count)
        refuse(t->context, "input %zu has %zu numbers, but needs %zu", index, numbers.count, count);
    return numbers;
}

static void translate_slice(struct translator *t) {
    struct integers starts = operand_integers(t, 1), sizes = counted_integers(t, 2, starts.count);
    struct cuts cuts = {0};
    for (size_t i = 0; i < starts.count; i++)
        add_cut(t, &cuts, (int64_t)i, starts.at[i],
                sizes.at[i] < 0 ? INT64_MAX : starts.at[i] + sizes.at[i], 1);
    set_result(t, 0, cut(t, &cuts));
}

static void translate_reverse(struct translator *t) {
    struct integers axes = operand_integers(t, 1);
    struct cuts cuts = {0};
    for_each (axis, axes)
        add_cut(t, &cuts, axis, -1, INT64_MIN, -1);
    set_result(t, 0, cut(t, &cuts));
}

static bool is_masked(const struct translator *t, size_t field, size_t entry) {
    return entry < 32 && (uint64_t)int_option(t, field) >> entry & 1;
}

// Or -1 if it is free, or a batch that an option may change. A negative axis counts from the back.
static int64_t certain_size(const struct tflite_tensor *x, int64_t axis) {
    size_t at = (size_t)axis + (axis < 0 ? x->axes.count : 0);
    return at < x->axes.count && !x->axes.at[at].is_default ? x->axes.at[at].size : -1;
}

// An offset counts from the start once that is clamped. Backwards from before the first element
// nothing is left, where ONNX's Slice would take that element.
static void add_range(struct translator *t, struct cuts *cuts, size_t entry, int64_t axis,
                      int64_t start, int64_t end, int64_t step) {
    int64_t size = certain_size(operand(t, 0), axis), least = step > 0 ? 0 : -1;
    if (size >= 0) {
        start += start < 0 ? size : 0;
        start = start < least ? least : start > size + least ? size + least : start;
    }
    if (is_masked(t, END_MASK, entry)) {
        end = step > 0 ? INT64_MAX : INT64_MIN;
    } else if (byte_option(t, END_IS_OFFSET)) {
        if (size < 0 && (start < 0 || step < 0))
            refuse(t->context, "its offset counts from the end of a free axis\n"
                               "  convert the model with fixed shapes");
        end += start;
    }
    add_cut(t, cuts, axis, start, size >= 0 && start < 0 ? start : end, step);
}

// Each entry is a slice, an index, a new axis or an ellipsis, as in NumPy. Behind an ellipsis, axes
// count from the back.
static void translate_strided_slice(struct translator *t) {
    struct integers starts = operand_integers(t, 1), ends = counted_integers(t, 2, starts.count),
                    steps = counted_integers(t, 3, starts.count), dropped = {0}, added = {0};
    struct cuts cuts = {0};
    int64_t from = 0, to = 0;
    for (size_t i = 0; i < starts.count; i++) {
        int64_t first = steps.at[i] > 0 ? 0 : -1;
        int64_t start = is_masked(t, BEGIN_MASK, i) ? first : starts.at[i];
        if (is_masked(t, ELLIPSIS_MASK, i)) {
            from = to = 0;
            for (size_t later = i + 1; later < starts.count; later++) {
                from -= !is_masked(t, NEW_AXIS_MASK, later);
                to -= is_masked(t, NEW_AXIS_MASK, later) || !is_masked(t, SHRINK_MASK, later);
            }
        } else if (is_masked(t, NEW_AXIS_MASK, i)) {
            push(t->context, &added, to++);
        } else if (is_masked(t, SHRINK_MASK, i)) {
            push(t->context, &dropped, from);
            add_cut(t, &cuts, from++, start, start == -1 ? INT64_MAX : start + 1, 1);
        } else {
            add_range(t, &cuts, i, from++, start, ends.at[i], steps.at[i]);
            to++;
        }
    }
    set_result(t, 0, on_axes(t, "Unsqueeze", on_axes(t, "Squeeze", cut(t, &cuts), dropped), added));
}

// From a pair for each axis, starting at axis `first`, to ONNX's order.
static struct value *pads_of(struct translator *t, struct integers pairs, size_t first,
                             int64_t sign) {
    size_t rank = operand(t, 0)->axes.count;
    if (first + (pairs.count + 1) / 2 > rank)
        refuse(t->context, "it has more paddings than its input has axes");
    struct integers pads = {NEW_ARRAY(t->context, int64_t, 2 * rank), 2 * rank};
    for (size_t i = 0; i < pairs.count; i++)
        pads.at[i % 2 * rank + first + i / 2] = sign * pairs.at[i];
    return int64_vector(t, pads);
}

// What stands for 0 in the output.
static struct value *stored_zero(struct translator *t) {
    const struct tflite_tensor *y = t->outputs.at[0];
    return integer_constant(t, y->dtype, y->scales.count > 0 ? y->zero_points.at[0] : 0);
}

static void translate_pad(struct translator *t) {
    struct value *fill = has_operand(t, 2) ? operand(t, 2)->value : stored_zero(t);
    set_result(t, 0, APPLY(t, "Pad", data(t), pads_of(t, operand_integers(t, 1), 0, 1), fill));
}

// Unlike a reflection, which ONNX has, this repeats the elements at the edges.
static struct value *padded_symmetrically(struct translator *t) {
    struct integers pairs = counted_integers(t, 1, 2 * operand(t, 0)->axes.count);
    struct value *y = data(t);
    for (size_t axis = 0; 2 * axis < pairs.count; axis++) {
        int64_t before = pairs.at[2 * axis], after = pairs.at[2 * axis + 1];
        if (before == 0 && after == 0)
            continue;
        int64_t size = fixed_size(t, operand(t, 0), axis);
        if (before < 0 || after < 0 || before > size || after > size)
            refuse(t->context, "a padding on axis %zu is outside 0 to its size", axis);
        struct integers positions = {0};
        for (int64_t i = -before; i < size + after; i++)
            push(t->context, &positions, i < 0 ? -1 - i : i < size ? i : 2 * size - 1 - i);
        y = with_int(t, APPLY(t, "Gather", y, int64_vector(t, positions)), "axis", (int64_t)axis);
    }
    return y;
}

static void translate_mirror_pad(struct translator *t) {
    if (byte_option(t, MIRROR_IS_SYMMETRIC)) {
        set_result(t, 0, padded_symmetrically(t));
        return;
    }
    struct value *y = APPLY(t, "Pad", data(t), pads_of(t, operand_integers(t, 1), 0, 1));
    set_result(t, 0, with_string(t, y, "mode", "reflect"));
}

static void translate_channel_blocks(struct translator *t) {
    struct value *y = APPLY(t, t->row->type, transposed(t, data(t), TO_CHANNELS_FIRST));
    set_result(t, 0,
               transposed(t, with_int(t, y, "blocksize", int_option(t, 0)), TO_CHANNELS_LAST));
}

// The blocks of the two operators below. A signal is an image of width 1.
struct blocks {
    int64_t height, width;
    int64_t rows, columns, channels; // of the tensor that has the blocks in its batch
    struct integers dropped_axes;
};

static struct blocks read_blocks(struct translator *t, const struct tflite_tensor *batched) {
    size_t rank = batched->axes.count;
    if (rank != 3 && rank != 4)
        refuse(t->context, "it takes tensors of 3 or 4 axes");
    struct integers size = counted_integers(t, 1, rank - 2);
    struct blocks blocks = {size.at[0], rank == 4 ? size.at[1] : 1, fixed_size(t, batched, 1),
                            rank == 4 ? fixed_size(t, batched, 2) : 1,
                            fixed_size(t, batched, rank - 1)};
    if (rank == 3)
        push(t->context, &blocks.dropped_axes, 2);
    return blocks;
}

static void translate_space_to_batch(struct translator *t) {
    struct blocks b = read_blocks(t, t->outputs.at[0]);
    struct value *pads = pads_of(t, operand_integers(t, 2), 1, 1);
    struct value *y = APPLY(t, "Pad", data(t), pads, stored_zero(t));
    y = reshaped(t, y, INTEGERS(-1, b.rows, b.height, b.columns, b.width, b.channels));
    y = transposed(t, y, INTEGERS(2, 4, 0, 1, 3, 5));
    y = reshaped(t, y, INTEGERS(-1, b.rows, b.columns, b.channels));
    set_result(t, 0, on_axes(t, "Squeeze", y, b.dropped_axes));
}

static void translate_batch_to_space(struct translator *t) {
    struct blocks b = read_blocks(t, operand(t, 0));
    struct value *y =
        reshaped(t, data(t), INTEGERS(b.height, b.width, -1, b.rows, b.columns, b.channels));
    y = transposed(t, y, INTEGERS(2, 3, 0, 4, 1, 5));
    y = reshaped(t, y, INTEGERS(-1, b.rows * b.height, b.columns * b.width, b.channels));
    y = on_axes(t, "Squeeze", y, b.dropped_axes);
    set_result(t, 0, APPLY(t, "Pad", y, pads_of(t, operand_integers(t, 2), 1, -1)));
}

const struct tflite_operator tflite_shapes[] = {
    {"BATCH_TO_SPACE_ND", translate_batch_to_space, NULL, TFLITE_ANY_WIDTH},
    {"BROADCAST_TO", translate_with_sizes, "Expand", TFLITE_ANY_WIDTH},
    {"CONCATENATION", translate_concatenation, NULL, TFLITE_ANY_WIDTH},
    {"DEPTH_TO_SPACE", translate_channel_blocks, "DepthToSpace", TFLITE_ANY_WIDTH},
    {"EXPAND_DIMS", translate_expand_dims, NULL, TFLITE_ANY_WIDTH},
    {"FILL", translate_fill, NULL, TFLITE_ANY_WIDTH},
    {"GATHER", translate_gather, NULL, TFLITE_ANY_WIDTH},
    {"MIRROR_PAD", translate_mirror_pad, NULL, TFLITE_ANY_WIDTH},
    {"PACK", translate_pack, NULL, TFLITE_ANY_WIDTH},
    {"PAD", translate_pad, NULL, TFLITE_ANY_WIDTH},
    {"PADV2", translate_pad, NULL, TFLITE_ANY_WIDTH},
    {"RESHAPE", translate_reshape, NULL, TFLITE_ANY_WIDTH},
    {"REVERSE_V2", translate_reverse, NULL, TFLITE_ANY_WIDTH},
    {"SHAPE", translate_shape, NULL, TFLITE_ANY_WIDTH},
    {"SLICE", translate_slice, NULL, TFLITE_ANY_WIDTH},
    {"SPACE_TO_BATCH_ND", translate_space_to_batch, NULL, TFLITE_ANY_WIDTH},
    {"SPACE_TO_DEPTH", translate_channel_blocks, "SpaceToDepth", TFLITE_ANY_WIDTH},
    {"SPLIT", translate_split, NULL, TFLITE_ANY_WIDTH},
    {"SPLIT_V", translate_split_by_sizes, NULL, TFLITE_ANY_WIDTH},
    {"SQUEEZE", translate_squeeze, NULL, TFLITE_ANY_WIDTH},
    {"STRIDED_SLICE", translate_strided_slice, NULL, TFLITE_ANY_WIDTH},
    {"TILE", translate_with_sizes, "Tile", TFLITE_ANY_WIDTH},
    {"TRANSPOSE", translate_transpose, NULL, TFLITE_ANY_WIDTH},
    {"UNPACK", translate_unpack, NULL, TFLITE_ANY_WIDTH},
    {0},
};
