// Attention and RotaryEmbedding.
#include "server/compiler/operators/attention.h"

#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/indexing.h"

#include <math.h>

struct value *split_heads(struct builder *b, struct value *x, int64_t heads) {
    const struct expr *features = equal_share(b, x->shape.at[2], heads, "features");
    struct tuple shape = {4, {x->shape.at[0], x->shape.at[1], size_of(b, heads), features}};
    return move_axis(b, reshape(b, x, shape), 2, 1);
}

struct value *merge_heads(struct builder *b, struct value *x) {
    const struct expr *const *sizes = x->shape.at;
    struct tuple shape = {3, {sizes[0], sizes[2], expr_mul(sizes[1], sizes[3])}};
    return reshape(b, move_axis(b, x, 1, 2), shape);
}

struct value *after_past(struct builder *b, struct value *past, struct value *x) {
    if (!past)
        return x;
    const struct expr *length = past->shape.rank == 4 ? past->shape.at[2] : size_of(b, 0);
    past = expect_shape(b, past, tuple_replace(x->shape, 2, length), "the past");
    return concat(b, (struct value *[]){past, x}, 2, 2);
}

// The heads of x that share one of y's become rows of one product, so that y isn't repeated.
static struct value *multiply_heads(struct builder *b, struct value *x, struct value *y) {
    const struct expr *heads = x->shape.at[1], *shared = y->shape.at[1];
    const struct expr *run = heads == shared ? size_of(b, 1) : expr_div(heads, shared);
    if (!require_equal(b, expr_mul(run, shared), heads))
        refuse(b->context, "%s heads of queries can't share %s of keys and values",
               expr_text(heads), expr_text(shared));
    struct tuple shape = tuple_replace(x->shape, 3, y->shape.at[3]);
    if (heads == shared)
        return matmul(b, x, y);
    x = reshape(b, x, tuple_insert(tuple_replace(x->shape, 1, run), 1, shared));
    return reshape(b, matmul(b, x, unsqueeze(b, y, 2)), shape);
}

struct value *attention_scores(struct builder *b, struct value *queries, struct value *keys,
                               const double *scale) {
    const struct expr *features = queries->shape.at[3];
    struct tuple shape =
        tuple_replace(tuple_replace(keys->shape, 0, queries->shape.at[0]), 3, features);
    keys = move_axis(b, expect_shape(b, keys, shape, "the keys"), 3, 2);
    struct value *factor =
        scale ? number(b, queries->dtype, *scale)
              : reciprocal(b, unary(b, OP_SQRT, size_as(b, features, queries->dtype)));
    return multiply(b, multiply_heads(b, queries, keys), factor);
}

struct value *attend(struct builder *b, struct value *weights, struct value *values) {
    struct tuple shape = tuple_replace(values->shape, 0, weights->shape.at[0]);
    shape.at[2] = weights->shape.at[3];
    return multiply_heads(b, weights, expect_shape(b, values, shape, "the values"));
}

struct value *key_positions(struct builder *b, const struct value *scores) {
    return positions(b, tuple_slice(scores->shape, 3, 4), 0);
}

struct value *hide_unless(struct builder *b, struct value *is_seen, struct value *scores) {
    struct value *bias =
        choose(b, is_seen, zero(b, scores->dtype), number(b, scores->dtype, -INFINITY));
    return add(b, scores, broadcast(b, bias, scores->shape));
}

// Since opset 24, a mask that is too short hides the keys beyond it.
static struct value *apply_mask(struct builder *b, const struct call *call, struct value *scores,
                                struct value *mask) {
    bool is_bool = mask->dtype == DTYPE_BOOL;
    mask = is_bool ? mask : cast(b, mask, scores->dtype);
    int last = mask->shape.rank - 1;
    if (call->version >= 24 && last >= 0) {
        struct tuple shape = tuple_replace(mask->shape, last, scores->shape.at[3]);
        if (!require_at_most(b, mask->shape.at[last], shape.at[last]))
            refuse(b->context, "the mask covers %s keys, but there are %s",
                   expr_text(mask->shape.at[last]), expr_text(shape.at[last]));
        mask = padded_view(b, mask, shape, shape_index(shape),
                           number(b, mask->dtype, is_bool ? 0 : -INFINITY));
    }
    return is_bool ? hide_unless(b, mask, scores)
                   : add(b, scores, broadcast(b, mask, scores->shape));
}

// Hides the keys that are more than the attribute's size away. -1 hides none.
static struct value *hide_distant(struct builder *b, const struct call *call, const char *name,
                                  struct value *distances, struct value *scores) {
    int64_t size = int_attribute_or(call->node, name, -1);
    if (size < -1)
        refuse(b->context, "%s must be -1 or more", name);
    if (size == -1)
        return scores;
    return hide_unless(b, binary(b, OP_LESS_EQUAL, distances, integer(b, DTYPE_INT64, size)),
                       scores);
}

// The queries are the last of `lengths` valid keys, or else they follow the past.
static struct value *mask_scores(struct builder *b, const struct call *call, struct value *scores) {
    struct value *mask = optional_input(call, 3), *past = optional_input(call, 4);
    struct value *lengths = optional_input(call, 6), *keys = key_positions(b, scores);
    struct value *first = size_scalar(b, past ? past->shape.at[2] : size_of(b, 0));
    if (mask)
        scores = apply_mask(b, call, scores, mask);
    if (lengths) {
        lengths = expect_shape(b, lengths, tuple_slice(scores->shape, 0, 1), "nonpad_kv_seqlen");
        lengths = along_axis(b, lengths, 0, 4);
        scores = hide_unless(b, less(b, keys, lengths), scores);
        first = past ? first : subtract(b, lengths, size_scalar(b, scores->shape.at[2]));
    }
    struct tuple column = {2, {scores->shape.at[2], size_of(b, 1)}};
    struct value *queries = add(b, first, positions(b, column, 0));
    if (int_attribute(call, "is_causal"))
        scores = hide_unless(b, binary(b, OP_LESS_EQUAL, keys, queries), scores);
    scores = hide_distant(b, call, "left_window_size", subtract(b, queries, keys), scores);
    return hide_distant(b, call, "right_window_size", subtract(b, keys, queries), scores);
}

static struct value *is_hidden(struct builder *b, struct value *scores) {
    return equal(b, scores, number(b, scores->dtype, -INFINITY));
}

static struct value *soft_cap(struct builder *b, struct value *scores, double cap) {
    struct value *capped = times(b, unary(b, OP_TANH, times(b, scores, 1 / cap)), cap);
    return choose(b, is_hidden(b, scores), scores, capped);
}

static struct value *read_heads(struct builder *b, const struct call *call, size_t index,
                                const char *heads) {
    struct value *x = input(call, index);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 3, 4, format(b->context, "input %zu", index));
    x = widened(b, x);
    return x->shape.rank == 3 ? split_heads(b, x, int_attribute(call, heads)) : x;
}

// Narrow floats are computed as float, so only double can ask for more.
static struct value *attention_weights(struct builder *b, const struct call *call,
                                       struct value *scores) {
    bool is_double = int_attribute_or(call->node, "softmax_precision", 0) == DTYPE_DOUBLE;
    struct value *weights =
        softmax(b, is_double ? cast(b, scores, DTYPE_DOUBLE) : scores, axis_range(3, 4));
    // A query that sees no key gets zeros.
    struct value *is_blind = is_hidden(b, reduce(b, OP_MAXIMUM, scores, axis_range(3, 4), true));
    return choose(b, is_blind, zero(b, scores->dtype), cast(b, weights, scores->dtype));
}

enum stage { MULTIPLIED, MASKED, CAPPED, NORMALIZED, STAGE_COUNT };

static struct value *lower_attention(struct builder *b, struct call *call) {
    if (!optional_input(call, 4) != !optional_input(call, 5))
        refuse(b->context, "it needs both past_key and past_value, or neither");
    int64_t shown = bounded_attribute(call, "qk_matmul_output_mode", 0, STAGE_COUNT - 1);
    struct value *queries = read_heads(b, call, 0, "q_num_heads");
    struct value *keys =
        after_past(b, widened(b, optional_input(call, 4)), read_heads(b, call, 1, "kv_num_heads"));
    struct value *values =
        after_past(b, widened(b, optional_input(call, 5)), read_heads(b, call, 2, "kv_num_heads"));
    double scale = float_attribute_or(call->node, "scale", 0);
    double cap = float_attribute(call, "softcap");
    struct value *stages[STAGE_COUNT];
    stages[MULTIPLIED] =
        attention_scores(b, queries, keys, has_attribute(call, "scale") ? &scale : NULL);
    stages[CAPPED] = stages[MASKED] = mask_scores(b, call, stages[MULTIPLIED]);
    if (cap > 0)
        stages[CAPPED] = soft_cap(b, stages[MASKED], cap);
    stages[NORMALIZED] = attention_weights(b, call, stages[CAPPED]);
    struct value *y = attend(b, stages[NORMALIZED], cast(b, values, queries->dtype));
    enum dtype dtype = input(call, 0)->dtype;
    set_output(call, 1, cast(b, keys, dtype));
    set_output(call, 2, cast(b, values, input(call, 2)->dtype));
    set_output(call, 3, cast(b, stages[shown], dtype));
    return cast(b, input(call, 0)->shape.rank == 3 ? merge_heads(b, y) : y, dtype);
}

// Input `index`, as [batch, 1, position, pair].
static struct value *rotation_table(struct builder *b, const struct call *call, size_t index,
                                    const struct value *x, const struct expr *pairs) {
    struct value *table = input(call, index), *ids = optional_input(call, 3);
    const char *name = index == 1 ? "cos_cache" : "sin_cache";
    require_rank(call, table, ids ? 2 : 3, ids ? 2 : 3, name);
    table = expect_shape(b, table, tuple_replace(table->shape, table->shape.rank - 1, pairs), name);
    table = ids ? take(b, table, ids, 0) : table;
    return unsqueeze(
        b, broadcast(b, table, (struct tuple){3, {x->shape.at[0], x->shape.at[2], pairs}}), 1);
}

// A pair is two neighbors if interleaved, or else a feature from each half.
static struct value *rotate_pairs(struct builder *b, const struct call *call, struct value *x) {
    const struct expr *pairs = equal_share(b, x->shape.at[3], 2, "rotated features");
    struct value *cosine = rotation_table(b, call, 1, x, pairs),
                 *sine = rotation_table(b, call, 2, x, pairs);
    int axis = int_attribute(call, "interleaved") ? 4 : 3;
    struct tuple shape = tuple_insert(tuple_replace(x->shape, 3, pairs), axis, size_of(b, 2));
    struct tuple index = shape_index(shape);
    struct value *paired = reshape(b, x, shape);
    struct value *swapped =
        view(b, paired, shape, tuple_replace(index, axis, expr_sub(size_of(b, 1), index.at[axis])));
    struct value *signs = plus(
        b, times(b, cast(b, positions(b, tuple_slice(shape, axis, axis + 1), 0), x->dtype), 2), -1);
    sine = multiply(b, unsqueeze(b, sine, axis), along_axis(b, signs, axis, shape.rank));
    return reshape(
        b, add(b, multiply(b, paired, unsqueeze(b, cosine, axis)), multiply(b, swapped, sine)),
        x->shape);
}

static struct value *lower_rotary_embedding(struct builder *b, struct call *call) {
    struct value *x = read_heads(b, call, 0, "num_heads");
    int64_t stated = int_attribute(call, "rotary_embedding_dim");
    const struct expr *features = x->shape.at[3], *rotated = stated ? size_of(b, stated) : features;
    if (stated < 0 || !require_at_most(b, rotated, features))
        refuse(b->context, "rotary_embedding_dim is %" PRId64 ", but a head has %s features",
               stated, expr_text(features));
    struct value *parts[] = {
        rotate_pairs(b, call, slice(b, x, 3, size_of(b, 0), rotated)),
        slice(b, x, 3, rotated, expr_at_least(expr_sub(features, rotated), 0))};
    struct value *y = concat(b, parts, COUNT_OF(parts), 3);
    return input(call, 0)->shape.rank == 3 ? merge_heads(b, y) : y;
}

#define ATTENTION                                                                               \
    "is_causal:i=0 kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i=0 scale:f softcap:f=0 " \
    "softmax_precision:i"

const struct definition attention_operators[] = {
    {"Attention", 23, 6, ATTENTION, lower_attention, 0, KEEPS_TYPES},
    {"Attention", 24, 7, ATTENTION, lower_attention, 0, KEEPS_TYPES},
    {"Attention", 25, 7, ATTENTION " left_window_size:i=-1 right_window_size:i=-1", lower_attention,
     0, KEEPS_TYPES},
    {"RotaryEmbedding", 23, 4, "interleaved:i=0 num_heads:i rotary_embedding_dim:i=0",
     lower_rotary_embedding},
    {0},
};
