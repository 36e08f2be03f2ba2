// The attention operators that ONNX Runtime's optimizer puts into transformers.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/attention.h"
#include "server/compiler/operators/geometry.h"
#include "server/compiler/operators/projection.h"

struct fused_attention {
    struct value *queries, *keys, *values; // keys and values include the past
    struct value *mask, *bias, *past;      // each may be null
};

static _Noreturn void refuse_feature(struct builder *b, const char *feature) {
    refuse(
        b->context,
        "kiln doesn't implement %s\n  compile the model as it was before ONNX Runtime optimized it",
        feature);
}

// A vector holds where each sequence ends and, if twice as long, then where each starts.
static struct value *keys_in_range(struct builder *b, struct value *ends,
                                   const struct value *scores) {
    const struct expr *batch = scores->shape.at[0], *given = ends->shape.at[0];
    if (given == expr_plus(expr_times(batch, 3), 2))
        refuse_feature(b, "a mask of 3 * batch + 2 offsets");
    bool has_starts = given == expr_times(batch, 2);
    ends =
        cast(b, has_starts ? ends : expect_shape(b, ends, (struct tuple){1, {batch}}, "the mask"),
             DTYPE_INT64);
    struct value *keys = key_positions(b, scores);
    struct value *is_seen =
        less(b, keys, along_axis(b, slice(b, ends, 0, size_of(b, 0), batch), 0, 4));
    if (!has_starts)
        return is_seen;
    struct value *starts = along_axis(b, slice(b, ends, 0, batch, batch), 0, 4);
    return binary(b, OP_AND, is_seen, binary(b, OP_LESS_EQUAL, starts, keys));
}

static struct value *mask_bias(struct builder *b, const struct call *call, struct value *mask,
                               const struct value *scores) {
    require_class(call, mask, CLASS_INTEGER);
    if (mask->shape.rank == 4)
        refuse_feature(b, "a mask with four axes");
    require_rank(call, mask, 1, 3, "the mask");
    struct value *is_seen = mask->shape.rank == 1 ? keys_in_range(b, mask, scores)
                                                  : less(b, zero(b, mask->dtype), mask);
    while (is_seen->shape.rank < 4)
        is_seen = unsqueeze(b, is_seen, 1);
    struct value *hidden = number(b, scores->dtype, float_attribute(call, "mask_filter_value"));
    return choose(b, is_seen, zero(b, scores->dtype), hidden);
}

// Query i sees the keys up to i + past. In ONNX Runtime the last query sees every key, even of a
// longer sequence.
static struct value *hide_future(struct builder *b, struct value *scores, const struct expr *past) {
    const struct expr *queries = scores->shape.at[2], *query = expr_variable(0, queries);
    const struct expr *is_last = expr_at_least(expr_plus(expr_sub(query, queries), 2), 0);
    const struct expr *beyond =
        expr_at_least(expr_sub(scores->shape.at[3], expr_add(past, queries)), 0);
    struct value *last = iota(b, (struct tuple){2, {queries, size_of(b, 1)}},
                              expr_add(expr_add(query, past), expr_mul(is_last, beyond)));
    return hide_unless(b, binary(b, OP_LESS_EQUAL, key_positions(b, scores), last), scores);
}

static struct value *masked_scores(struct builder *b, const struct call *call,
                                   const struct fused_attention *a) {
    double scale = float_attribute(call, "scale");
    struct value *scores = attention_scores(b, a->queries, a->keys, scale != 0 ? &scale : NULL);
    if (a->bias)
        scores = add(b, scores, broadcast(b, a->bias, scores->shape));
    if (a->mask)
        scores = add(b, scores, broadcast(b, mask_bias(b, call, a->mask, scores), scores->shape));
    if (!int_attribute(call, "unidirectional"))
        return scores;
    return hide_future(b, scores, a->past ? a->past->shape.at[2] : size_of(b, 0));
}

static struct value *finish(struct builder *b, const struct call *call,
                            const struct fused_attention *a) {
    struct value *weights = softmax(b, masked_scores(b, call, a), axis_range(3, 4));
    return merge_heads(b, attend(b, weights, a->values));
}

static struct tuple projection_widths(struct builder *b, const struct call *call,
                                      const struct value *weights) {
    if (has_attribute(call, "qkv_hidden_sizes"))
        return sizes_attribute(call, "qkv_hidden_sizes", 3, 1, 1);
    const struct expr *width = equal_share(b, weights->shape.at[1], 3, "columns of weights");
    return (struct tuple){3, {width, width, width}};
}

// The queries, keys and values, in that order.
static void project(struct builder *b, const struct call *call, struct quantized x,
                    struct quantized weights, struct value **parts) {
    require_rank(call, x.values, 3, 3, "the input");
    require_rank(call, weights.values, 2, 2, "the weight");
    struct tuple widths = projection_widths(b, call, weights.values);
    const struct expr *total = expr_add(expr_add(widths.at[0], widths.at[1]), widths.at[2]);
    weights.values = expect_shape(b, weights.values,
                                  (struct tuple){2, {x.values->shape.at[2], total}}, "the weight");
    weights = weights.scale ? quantized_weights(b, call, weights) : weights;
    struct value *bias = optional_input(call, 2);
    bias = bias ? expect_shape(b, bias, (struct tuple){1, {total}}, "the bias") : NULL;
    const struct expr *start = size_of(b, 0);
    for (int i = 0; i < 3; start = expr_add(start, widths.at[i++])) {
        struct value *part = apply_weights(b, x, weight_columns(b, weights, start, widths.at[i]));
        part = bias ? add(b, part, slice(b, bias, 0, start, widths.at[i])) : part;
        parts[i] = split_heads(b, part, int_attribute(call, "num_heads"));
    }
}

static struct value *half_of_past(struct builder *b, const struct call *call, struct value *past,
                                  int half) {
    if (!past)
        return NULL;
    require_rank(call, past, 5, 5, "the past");
    past = expect_shape(b, past, tuple_replace(past->shape, 0, size_of(b, 2)), "the past");
    return squeeze(b, slice(b, past, 0, size_of(b, half), size_of(b, 1)), 0);
}

// `a` brings the mask and the bias. `past` stacks the keys and the values.
static struct value *attend_to_parts(struct builder *b, struct call *call, struct value **parts,
                                     struct value *past, struct fused_attention a) {
    if (int_attribute(call, "do_rotary"))
        refuse_feature(b, "do_rotary");
    if (int_attribute(call, "past_present_share_buffer"))
        refuse_feature(b, "past_present_share_buffer");
    a.queries = parts[0];
    a.past = half_of_past(b, call, past, 0);
    a.keys = after_past(b, a.past, parts[1]);
    a.values = after_past(b, half_of_past(b, call, past, 1), parts[2]);
    if (call->outputs.count > 1)
        set_output(call, 1,
                   concat(b, (struct value *[]){unsqueeze(b, a.keys, 0), unsqueeze(b, a.values, 0)},
                          2, 0));
    return finish(b, call, &a);
}

static struct value *lower_projected_attention(struct builder *b, struct call *call) {
    if (optional_input(call, 6))
        refuse_feature(b, "past_sequence_length");
    require_class(call, input(call, 0), CLASS_FLOAT);
    struct value *parts[3];
    project(b, call, (struct quantized){input(call, 0)}, (struct quantized){input(call, 1)}, parts);
    struct fused_attention a = {.mask = optional_input(call, 3), .bias = optional_input(call, 5)};
    return attend_to_parts(b, call, parts, optional_input(call, 4), a);
}

// Only the projections are in integers.
static struct value *lower_quantized_attention(struct builder *b, struct call *call) {
    struct quantized x = {input(call, 0), scale_input(b, call, 3), scalar_input(b, call, 6)};
    struct quantized weights = {input(call, 1), input(call, 4), optional_input(call, 7)};
    struct value *parts[3];
    project(b, call, x, weights, parts);
    struct fused_attention a = {.mask = optional_input(call, 5)};
    return attend_to_parts(b, call, parts, optional_input(call, 8), a);
}

// Keys and values that come with an axis of heads are a cache, which has had its bias added.
static struct value *biased_heads(struct builder *b, const struct call *call, size_t index) {
    struct value *x = input(call, index), *bias = optional_input(call, 3);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 3, index == 0 ? 3 : 4, format(b->context, "input %zu", index));
    if (x->shape.rank == 4)
        return x;
    if (bias) {
        const struct expr *start = expr_times(input(call, 0)->shape.at[2], (int64_t)index);
        const struct expr *end = expr_add(start, x->shape.at[2]);
        require_rank(call, bias, 1, 1, "the bias");
        if (!require_at_most(b, end, bias->shape.at[0]))
            refuse(b->context, "the bias has %s entries, but needs at least %s",
                   expr_text(bias->shape.at[0]), expr_text(end));
        x = add(b, x, slice(b, bias, 0, start, x->shape.at[2]));
    }
    return split_heads(b, x, int_attribute(call, "num_heads"));
}

static struct value *lower_multi_head_attention(struct builder *b, struct call *call) {
    if (!optional_input(call, 1) || !optional_input(call, 2))
        refuse_feature(b, "packed queries, keys or values");
    if (optional_input(call, 8) || optional_input(call, 9))
        refuse_feature(b, "past_sequence_length and cache_indirection");
    if (call->outputs.count > 3)
        refuse_feature(b, "the output qk");
    struct fused_attention a = {.queries = biased_heads(b, call, 0),
                                .mask = optional_input(call, 4),
                                .bias = optional_input(call, 5),
                                .past = optional_input(call, 6)};
    a.keys = after_past(b, a.past, biased_heads(b, call, 1));
    a.values = after_past(b, optional_input(call, 7), biased_heads(b, call, 2));
    set_output(call, 1, a.keys);
    set_output(call, 2, a.values);
    return finish(b, call, &a);
}

#define HEADS "mask_filter_value:f=-10000 num_heads:i! scale:f=0 unidirectional:i=0"
#define PROJECTED HEADS " do_rotary:i=0 past_present_share_buffer:i=0"

const struct definition fused_attention_operators[] = {
    {"Attention", 1, 7, PROJECTED " qkv_hidden_sizes:I rotary_embedding_dim:i=0",
     lower_projected_attention},
    {"MultiHeadAttention", 1, 10, HEADS, lower_multi_head_attention},
    {"QAttention", 1, 9, PROJECTED, lower_quantized_attention},
    {0},
};
