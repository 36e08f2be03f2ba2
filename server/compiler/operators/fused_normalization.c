// The layer normalizations that ONNX Runtime's optimizer puts into transformers.
#include "server/compiler/operators/quantization.h"

enum { CENTERED, SIMPLIFIED };

static struct value *lower_skip(struct builder *b, struct call *call) {
    bool is_centered = call->variant == CENTERED;
    enum dtype dtype = input(call, 0)->dtype;
    struct value *x = widened(b, input(call, 0));
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 2, 3, "the input");
    x = scale_and_shift(b, x, NULL, optional_input(call, is_centered ? 4 : 3));
    x = scale_and_shift(b, x, NULL, input(call, 1));
    struct standardized y = (is_centered ? standardize : divide_by_rms)(
        b, x, axis_range(x->shape.rank - 1, x->shape.rank), float_attribute(call, "epsilon"));
    set_output(call, 1, cast(b, y.mean, DTYPE_FLOAT));
    set_output(call, 2, cast(b, y.inverse_deviation, DTYPE_FLOAT));
    set_output(call, 3, cast(b, x, dtype));
    struct value *beta = is_centered ? optional_input(call, 3) : NULL;
    return cast(b, scale_and_shift(b, y.values, input(call, 2), beta), dtype);
}

enum { PLAIN, QUANTIZED };

// What x, which is taken from input `index`, stands for. Five scales and five zero points follow
// the mask, in the order of the inputs that they belong to.
static struct value *decoded(struct builder *b, const struct call *call, size_t index,
                             struct value *x) {
    require_class(call, x, call->variant == QUANTIZED ? CLASS_INTEGER : CLASS_FLOAT);
    if (call->variant == PLAIN)
        return widened(b, x);
    return dequantize(b, (struct quantized){x, scale_input(b, call, index + 6),
                                            scalar_input(b, call, index + 11)});
}

// The rows of input `index` at `ids`, as [batch, position, feature]. A negative one is an error.
static struct value *embed(struct builder *b, const struct call *call, size_t index,
                           struct value *ids) {
    struct value *table = input(call, index);
    require_class(call, ids, CLASS_INTEGER);
    require_rank(call, table, 2, 2, "an embedding");
    ids = broadcast(b, cast(b, ids, DTYPE_INT64), input(call, 0)->shape);
    struct tuple shape = tuple_insert(ids->shape, 2, table->shape.at[1]);
    return decoded(
        b, call, index,
        gather(b, table, shape, (struct value *[]){unsqueeze(b, ids, 2), positions(b, shape, 2)}));
}

static struct value *count_unmasked(struct builder *b, struct value *mask, struct tuple shape) {
    if (!mask)
        return broadcast(b, zero(b, DTYPE_INT32), tuple_slice(shape, 0, 1));
    mask = equal(b, expect_shape(b, mask, shape, "the mask"), integer(b, mask->dtype, 1));
    return reduce(b, OP_ADD, cast(b, mask, DTYPE_INT32), axis_range(1, 2), false);
}

static struct value *lower_embed(struct builder *b, struct call *call) {
    struct value *words = input(call, 0), *segments = optional_input(call, 1),
                 *places = call->variant == PLAIN ? optional_input(call, 8) : NULL;
    require_rank(call, words, 2, 2, "input_ids");
    if (!segments != !optional_input(call, 4))
        refuse(b->context, "it needs both segment_ids and segment_embedding, or neither");
    struct value *x = embed(b, call, 2, words);
    x = scale_and_shift(b, x, NULL,
                        embed(b, call, 3, places ? places : positions(b, words->shape, 1)));
    x = segments ? scale_and_shift(b, x, NULL, embed(b, call, 4, segments)) : x;
    enum dtype dtype = input(call, call->variant == PLAIN ? 2 : 8)->dtype;
    set_output(call, 1, count_unmasked(b, optional_input(call, 7), words->shape));
    set_output(call, 2, cast(b, x, dtype));
    x = standardize(b, x, axis_range(2, 3), float_attribute(call, "epsilon")).values;
    struct value *gamma = decoded(b, call, 5, input(call, 5));
    return cast(b, scale_and_shift(b, x, gamma, decoded(b, call, 6, input(call, 6))), dtype);
}

const struct definition fused_normalization_operators[] = {
    {"EmbedLayerNormalization", 1, 9, "epsilon:f=1e-12 mask_index_type:i=1", lower_embed, PLAIN,
     KEEPS_TYPES},
    {"QEmbedLayerNormalization", 1, 18, "epsilon:f=1e-12 mask_index_type:i=1", lower_embed,
     QUANTIZED, KEEPS_TYPES},
    {"SkipLayerNormalization", 1, 5, "epsilon:f=1e-12", lower_skip, CENTERED, KEEPS_TYPES},
    {"SkipSimplifiedLayerNormalization", 1, 4, "epsilon:f=1e-12", lower_skip, SIMPLIFIED,
     KEEPS_TYPES},
    {0},
};
