// On bare metal, int8 convolutions and dense layers share one routine. The product kernel would
// take flash for each layer, and RAM for a padded copy of the input.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/operators/geometry.h"
#include "server/compiler/runtime/compact_convolution.h"

extern const struct routine compact_convolution_routine;

enum { WORD_BYTES = 4 };

// From [filter, row, column, depth] to the order in which the routine reads them.
static struct value *in_blocks(struct builder *b, struct value *filters) {
    struct tuple shape = filters->shape;
    int64_t group = shape.at[3]->constant % WORD_BYTES == 0 ? WORD_BYTES : 1;
    shape.at[0] = expr_over_up(shape.at[0], KILN_FILTER_BLOCK);
    shape.at[3] = expr_times(shape.at[3], KILN_FILTER_BLOCK);
    struct tuple source = shape_index(shape);
    const struct expr *word = expr_over(source.at[3], group);
    source.at[0] = expr_add(expr_times(source.at[0], KILN_FILTER_BLOCK),
                            expr_mod(word, size_of(b, KILN_FILTER_BLOCK)));
    source.at[3] = expr_add(expr_times(expr_over(word, KILN_FILTER_BLOCK), group),
                            expr_mod(source.at[3], size_of(b, group)));
    struct value *blocks = padded_view(b, filters, shape, source, zero(b, DTYPE_INT8));
    blocks->is_folded = true; // even if the padding makes it grow
    return blocks;
}

static struct value *padded_bias(struct builder *b, const struct weighting *weighting) {
    size_t count =
        (weighting->channels + KILN_FILTER_BLOCK - 1) / KILN_FILTER_BLOCK * KILN_FILTER_BLOCK;
    int32_t *bias = NEW_ARRAY(b->context, int32_t, count);
    return constant_vector(
        b, DTYPE_INT32, memcpy(bias, weighting->bias, weighting->channels * sizeof *bias), count);
}

static struct value *scale_pairs(struct builder *b, const struct weighting *weighting) {
    int32_t *pairs = NEW_ARRAY(b->context, int32_t, 2 * weighting->scale_count);
    for (size_t i = 0; i < weighting->scale_count; i++) {
        pairs[2 * i] = weighting->multipliers[i];
        pairs[2 * i + 1] = weighting->shifts[i];
    }
    const int64_t sizes[] = {(int64_t)weighting->scale_count, 2};
    return constant_tensor(b, DTYPE_INT32, tuple_of_numbers(b->context, sizes, 2), pairs);
}

// x, the filters and the result all have four axes, with channels last.
static struct value *call_compact(struct builder *b, const struct call *call, struct value *x,
                                  struct value *filters, struct kiln_compact_layer layer,
                                  struct tuple space) {
    struct weighting weighting = read_weighting(call);
    struct range range = signed_range(call);
    layer.input_offset = input_offset(call, 0);
    layer.output_offset = output_offset(call);
    layer.least = (int32_t)range.min;
    layer.most = (int32_t)range.max;
    layer.rounds_twice = rounds_as_tflite(b->program);
    x = expect_shape(b, x, tuple_replace(x->shape, 3, filters->shape.at[3]), "the input");
    struct value *inputs[] = {
        x, in_blocks(b, filters), padded_bias(b, &weighting), scale_pairs(b, &weighting),
        constant_vector(b, DTYPE_INT32, duplicate(b->context, &layer, 1, sizeof layer),
                        sizeof layer / sizeof(int32_t))};
    struct tensor_type result = {
        DTYPE_INT8, {4, {x->shape.at[0], space.at[0], space.at[1], filters->shape.at[0]}}};
    return call_routine(b, &compact_convolution_routine, inputs, COUNT_OF(inputs), &result, 1)
        .at[0];
}

static void require_bare_metal(struct builder *b, const struct call *call) {
    require_bytes(call, 2);
    if (!b->program->options.target->is_bare_metal || shape_max_count(input(call, 1)->shape) == 0)
        refuse(b->context, "the product kernel suits it better");
}

static int32_t fixed_number(struct builder *b, const struct expr *size) {
    if (!expr_is_constant(size) || size->constant > INT16_MAX)
        refuse(b->context, "its window depends on a free size, or is very large");
    return (int32_t)size->constant;
}

static struct kiln_compact_layer plain_layer(void) {
    return (struct kiln_compact_layer){.stride = {1, 1}, .dilation = {1, 1}};
}

// A signal is an image of one row.
struct value *compact_convolution(struct builder *b, const struct call *call) {
    require_bare_metal(b, call);
    struct value *x = input(call, 0), *filters = symmetric_weights(b, call);
    int rank = x->shape.rank - 2;
    if (rank > 2 || int_attribute(call, "group") != 1)
        refuse(b->context, "it has groups, or more than two spatial axes");
    struct geometry g =
        read_geometry(b, call, spatial_shape(call, x), spatial_shape(call, filters));
    struct kiln_compact_layer layer = plain_layer();
    for (int axis = 0; axis < rank; axis++) {
        layer.stride[2 - rank + axis] = fixed_number(b, g.window.strides.at[axis]);
        layer.dilation[2 - rank + axis] = fixed_number(b, g.window.dilations.at[axis]);
        layer.before[2 - rank + axis] = fixed_number(b, g.window.before.at[axis]);
    }
    x = channels_last(b, to_signed(b, x));
    filters = channels_last(b, filters);
    if (rank == 1) {
        x = unsqueeze(b, x, 1);
        filters = unsqueeze(b, filters, 1);
        g.space = tuple_insert(g.space, 0, size_of(b, 1));
    }
    struct value *y = call_compact(b, call, x, filters, layer, g.space);
    y = rank == 1 ? squeeze(b, y, 1) : y;
    return channels_first(b, from_signed(b, y, call->node->outputs.at[0]->dtype));
}

struct value *compact_dense(struct builder *b, const struct call *call) {
    require_bare_metal(b, call);
    struct value *filters = unsqueeze(b, unsqueeze(b, dense_weights(b, call), 1), 1);
    struct value *x = to_signed(b, input(call, 0));
    struct tuple outer = tuple_slice(x->shape, 0, x->shape.rank - 1);
    const struct expr *one = size_of(b, 1);
    x = reshape(
        b, x,
        (struct tuple){4, {shape_count(b->context, outer), one, one, x->shape.at[outer.rank]}});
    struct value *y =
        call_compact(b, call, x, filters, plain_layer(), (struct tuple){2, {one, one}});
    y = reshape(b, y, tuple_insert(outer, outer.rank, filters->shape.at[0]));
    return from_signed(b, y, call->node->outputs.at[0]->dtype);
}
