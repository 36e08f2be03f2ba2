// Operators that pick or blend their operands' elements, in fixed point.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/quantization.h"

#include <math.h>

// TFLite's bilinear resize has positions and weights with this many bits of fraction.
enum { WEIGHT_BITS = 10, UNIT = 1 << WEIGHT_BITS, MAX_BLENDED_AXES = 2 };

static struct value *as_result(struct builder *b, const struct call *call, size_t index) {
    struct affine x = operand_affine(call, index), y = result_affine(call);
    const struct quantized_operator *quantized = call->node->onnx->quantized;
    if (x.scale == y.scale && x.zero_point == y.zero_point && isinf(quantized->low) &&
        isinf(quantized->high) && input(call, index)->dtype == call->node->outputs.at[0]->dtype)
        return input(call, index);
    struct multiplier multiplier = exact_ratio(call, index, operand_span(call, index));
    return finish_steps(b, call, rescale(b, centered_operand(b, call, index), multiplier));
}

// Rescaling keeps the order of numbers, so it can come first.
struct value *fixed_selection(struct builder *b, const struct call *call) {
    struct call *stored = with_operands(b, call, call->inputs.at, call->inputs.count);
    for (size_t i = 0; i < call->inputs.count; i++) {
        const struct value *x = call->inputs.at[i];
        if (x && (call->node->onnx->quantized->inputs[i].scale || dtype_is(x->dtype, CLASS_FLOAT)))
            stored->inputs.at[i] = as_result(b, call, i);
    }
    return apply_definition(b, stored);
}

struct value *fixed_pad(struct builder *b, const struct call *call) {
    if (call->version < 11)
        refuse(b->context, "its value is an attribute");
    double fill = constant_operand(b, call, 2, 0);
    struct value *operands[] = {
        as_result(b, call, 0), input(call, 1),
        integer(b, call->node->outputs.at[0]->dtype, clipped_range(call, fill, fill).min),
        optional_input(call, 3)};
    return apply_definition(b, with_operands(b, call, operands, COUNT_OF(operands)));
}

// For each position of the result along an axis, the two that it lies between and their weights.
struct blend {
    int axis;
    struct value *positions[2], *weights[2];
};

static struct blend blend_along(struct builder *b, const struct call *call, int axis) {
    enum { ASYMMETRIC, HALF_PIXEL, ALIGN_CORNERS };
    int mode = choice_attribute(call, "coordinate_transformation_mode",
                                "asymmetric half_pixel align_corners");
    struct tuple shape = call->node->outputs.at[0]->shape;
    int64_t from = input(call, 0)->shape.at[axis]->high, to = shape.at[axis]->high;
    if (!expr_is_constant(input(call, 0)->shape.at[axis]) || !expr_is_constant(shape.at[axis]) ||
        from < 1 || to < 1)
        refuse(b->context, "a size is free or 0");
    int64_t inset = mode == ALIGN_CORNERS && to > 1;
    int64_t step = (UNIT * (from - inset) + (to - inset) / 2) / (to - inset);
    int32_t *numbers = NEW_ARRAY(b->context, int32_t, 4 * (size_t)to);
    for (int64_t i = 0; i < to; i++) {
        int64_t at = i * step + (mode == HALF_PIXEL ? step / 2 - UNIT / 2 : 0);
        at = at < 0 ? 0 : at < (from - 1) * UNIT ? at : (from - 1) * UNIT;
        numbers[i] = (int32_t)(at / UNIT);
        numbers[to + i] = (int32_t)((at + UNIT - 1) / UNIT);
        numbers[2 * to + i] = UNIT - (int32_t)(at % UNIT);
        numbers[3 * to + i] = (int32_t)(at % UNIT);
    }
    struct value *rows[4];
    for (int64_t row = 0; row < 4; row++)
        rows[row] = along_axis(b, constant_vector(b, DTYPE_INT32, numbers + row * to, (size_t)to),
                               axis, shape.rank);
    return (struct blend){axis, {rows[0], rows[1]}, {rows[2], rows[3]}};
}

// Bit i of `corner` says which neighbour to take along the axis of blend i.
static struct value *weighted_corner(struct builder *b, const struct call *call,
                                     const struct blend *blends, int count, unsigned corner) {
    struct tuple shape = call->node->outputs.at[0]->shape;
    struct value *indices[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        indices[axis] = positions(b, shape, axis);
    for (int i = 0; i < count; i++)
        indices[blends[i].axis] = cast(b, blends[i].positions[corner >> i & 1], DTYPE_INT64);
    struct value *term = cast(b, gather(b, input(call, 0), shape, indices), DTYPE_INT32);
    for (int i = 0; i < count; i++)
        term = multiply(b, term, blends[i].weights[corner >> i & 1]);
    return term;
}

// With scales in place of sizes, ONNX's positions may not follow from the two shapes.
static bool is_plain_resize(const struct call *call) {
    if (call->version >= 18 &&
        (int_attribute(call, "antialias") ||
         !string_equal(string_attribute(call, "keep_aspect_ratio_policy"), "stretch")))
        return false;
    return optional_input(call, 3) && shape_max_count(input(call, 3)->shape) > 0 &&
           string_equal(string_attribute(call, "mode"), "linear");
}

struct value *fixed_bilinear(struct builder *b, const struct call *call) {
    require_bytes(call, 1);
    if (!rounds_as_tflite(b->program) || !is_plain_resize(call) || !keeps_quantization(call))
        refuse(b->context, "it isn't TFLite's resize");
    struct blend blends[MAX_BLENDED_AXES];
    int count = 0;
    for (int axis = 0; axis < input(call, 0)->shape.rank; axis++) {
        if (input(call, 0)->shape.at[axis] == call->node->outputs.at[0]->shape.at[axis])
            continue;
        if (count == MAX_BLENDED_AXES)
            refuse(b->context, "it resizes more than two axes");
        blends[count++] = blend_along(b, call, axis);
    }
    struct value *sum = weighted_corner(b, call, blends, count, 0);
    for (unsigned corner = 1; corner < 1U << count; corner++)
        sum = add(b, sum, weighted_corner(b, call, blends, count, corner));
    return finish_average(b, call, sum, integer(b, DTYPE_INT32, 1 << (count * WEIGHT_BITS)));
}
