// LinearAttention: a loop over the tokens, which updates a matrix for each head.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/formulas.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
// Bits, in the order of the attribute update_rule's choices.
enum { GATED = 1, DELTA = 2 };

struct head_counts {
    int64_t query, key, state, output;
};

// Each is [time, batch, state head, rows, columns], against a state of [key width, value width].
struct tokens {
    struct value *queries;    // a row for each output head that reads the state
    struct value *keys;       // a row
    struct value *values;     // a row
    struct value *retentions; // a column or one number; null if the state doesn't decay
    struct value *rates;      // one number; null without the delta rule
    bool keeps_states;
};

static int64_t head_count(const struct call *call, const char *name, int64_t least) {
    return has_attribute(call, name) ? bounded_attribute(call, name, least, INT32_MAX) : least;
}

static struct head_counts read_head_counts(struct builder *b, const struct call *call) {
    int64_t query = head_count(call, "q_num_heads", 1), key = head_count(call, "kv_num_heads", 1);
    int64_t value = head_count(call, "v_num_heads", 0);
    if (query % key != 0)
        refuse(b->context, "q_num_heads must be a multiple of kv_num_heads");
    if (value == 0)
        return (struct head_counts){query, key, key, query};
    if (query != key || value % key != 0)
        refuse(b->context, "with v_num_heads, kv_num_heads must divide it and equal q_num_heads");
    return (struct head_counts){query, key, value, value};
}

// From [batch, time, `count` heads] to [time, batch, `wanted`, 1, width], repeating each head.
static struct value *unpack_heads(struct builder *b, const struct call *call, size_t index,
                                  int64_t count, int64_t wanted) {
    static const char *const names[] = {"query", "key", "value", [DECAY] = "decay", "beta"};
    struct value *x = input(call, index);
    require_class(call, x, CLASS_FLOAT);
    require_rank(call, x, 3, 3, names[index]);
    struct tuple sizes = tuple_replace(input(call, QUERY)->shape, 2, x->shape.at[2]);
    x = cast(b, expect_shape(b, x, sizes, names[index]), DTYPE_FLOAT);
    const struct expr *width = equal_share(b, sizes.at[2], count, "columns");
    struct tuple shape = {5, {sizes.at[1], sizes.at[0], size_of(b, wanted), size_of(b, 1), width}};
    struct tuple at = shape_index(shape);
    const struct expr *head = expr_over(at.at[2], wanted / count);
    struct tuple source = {3, {at.at[1], at.at[0], expr_add(expr_mul(head, width), at.at[4])}};
    return view(b, x, shape, source);
}

static bool takes(const struct call *call, size_t index, int feature) {
    int rule = choice_attribute(call, "update_rule", "linear gated delta gated_delta");
    bool is_needed = (rule & feature) != 0;
    if (is_needed != (optional_input(call, index) != NULL))
        refuse(call->builder->context, "the update rule '%s' %s %s",
               string_attribute(call, "update_rule"), is_needed ? "needs" : "takes no",
               index == DECAY ? "decay" : "beta");
    return is_needed;
}

static struct value *read_retentions(struct builder *b, const struct call *call,
                                     struct head_counts heads, struct tuple keys) {
    struct value *decay = unpack_heads(b, call, DECAY, heads.state, heads.state);
    if (!expr_is(decay->shape.at[4], 1))
        decay = expect_shape(b, decay, keys, "decay, split into heads,");
    return move_axis(b, unary(b, OP_EXP, decay), 4, 3);
}

static struct value *read_rates(struct builder *b, const struct call *call,
                                struct head_counts heads) {
    require_rank(call, input(call, BETA), 3, 3, "beta");
    bool is_shared = expr_is(input(call, BETA)->shape.at[2], 1);
    struct value *rates = unpack_heads(b, call, BETA, is_shared ? 1 : heads.state, heads.state);
    return expect_shape(b, rates, tuple_replace(rates->shape, 4, size_of(b, 1)),
                        "beta, split into heads,");
}

static struct tokens read_tokens(struct builder *b, const struct call *call) {
    struct head_counts heads = read_head_counts(b, call);
    struct value *queries = unpack_heads(b, call, QUERY, heads.query, heads.output);
    struct tuple keys = tuple_replace(queries->shape, 2, size_of(b, heads.state));
    struct tokens tokens = {
        reshape(b, queries, tuple_replace(keys, 3, size_of(b, heads.output / heads.state))),
        .keeps_states = call->outputs.count > 2};
    tokens.keys = expect_shape(b, unpack_heads(b, call, KEY, heads.key, heads.state), keys,
                               "key, split into heads,");
    tokens.values = unpack_heads(b, call, VALUE, heads.state, heads.state);
    tokens.retentions = takes(call, DECAY, GATED) ? read_retentions(b, call, heads, keys) : NULL;
    tokens.rates = takes(call, BETA, DELTA) ? read_rates(b, call, heads) : NULL;
    return tokens;
}

static struct turn build_token(struct builder *b, const void *argument, struct value *iteration,
                               struct values carried) {
    const struct tokens *tokens = argument;
    const struct expr *time = known_element(b, iteration, 0);
    struct value *state = carried.at[0];
    struct value *key = entry_at(b, tokens->keys, time), *news = entry_at(b, tokens->values, time);
    if (tokens->retentions)
        state = multiply(b, state, entry_at(b, tokens->retentions, time));
    if (tokens->rates)
        news =
            multiply(b, subtract(b, news, matmul(b, key, state)), entry_at(b, tokens->rates, time));
    state = add(b, state, multiply(b, move_axis(b, key, 3, 2), news));
    struct turn turn = {0};
    push(b->context, &turn.carried, state);
    push(b->context, &turn.stacked, matmul(b, entry_at(b, tokens->queries, time), state));
    if (tokens->keeps_states)
        push(b->context, &turn.stacked, state);
    return turn;
}

static struct value *initial_state(struct builder *b, const struct call *call,
                                   const struct tokens *tokens) {
    struct tuple shape =
        tuple_replace(tuple_remove(tokens->values->shape, 0), 2, tokens->keys->shape.at[4]);
    struct value *past = optional_input(call, PAST_STATE);
    if (!past)
        return broadcast(b, zero(b, DTYPE_FLOAT), shape);
    require_class(call, past, CLASS_FLOAT);
    return cast(b, expect_shape(b, past, shape, "past_state"), DTYPE_FLOAT);
}

// From [time, batch, state head, reader, width] to [batch, time, heads], scaled.
static struct value *pack_output(struct builder *b, const struct call *call, struct value *y,
                                 const struct expr *key_width) {
    double scale = float_attribute(call, "scale");
    y = scale != 0 ? times(b, y, scale)
                   : divide(b, y, unary(b, OP_SQRT, size_as(b, key_width, DTYPE_FLOAT)));
    const struct expr *columns = shape_count(b->context, tuple_slice(y->shape, 2, 5));
    y = reshape(b, y, (struct tuple){3, {y->shape.at[0], y->shape.at[1], columns}});
    return cast(b, move_axis(b, y, 0, 1), input(call, QUERY)->dtype);
}

static struct value *lower_linear_attention(struct builder *b, struct call *call) {
    if (input(call, QUERY)->dtype == DTYPE_DOUBLE)
        refuse(b->context, "it computes in float, so it takes no double");
    struct tokens tokens = read_tokens(b, call);
    struct loop loop = {
        .trips = tokens.keys->shape.at[0], .build = build_token, .argument = &tokens};
    push(b->context, &loop.initial, initial_state(b, call, &tokens));
    struct turn whole = repeat(b, &loop);
    enum dtype state_type =
        input(call, optional_input(call, PAST_STATE) ? PAST_STATE : QUERY)->dtype;
    set_output(call, 1, cast(b, whole.carried.at[0], state_type));
    if (tokens.keeps_states)
        set_output(call, 2, cast(b, move_axis(b, whole.stacked.at[1], 0, 1), state_type));
    return pack_output(b, call, whole.stacked.at[0], tokens.keys->shape.at[4]);
}

#define ATTRIBUTES \
    "chunk_size:i=64 kv_num_heads:i! q_num_heads:i! scale:f=0 update_rule:s=gated_delta"

const struct definition linear_attention_operators[] = {
    {"LinearAttention", 27, 6, ATTRIBUTES, lower_linear_attention, 0, KEEPS_TYPES},
    {"LinearAttention", 29, 6, ATTRIBUTES " v_num_heads:i=0", lower_linear_attention, 0,
     KEEPS_TYPES},
    {0},
};
