// RNN, GRU and LSTM: one product over all time steps, and then a loop for each direction.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/projection.h"

enum cell { CELL_RNN, CELL_GRU, CELL_LSTM };
enum { QUANTIZED = 4 }; // a flag beside the cell in a variant
enum { X, W, R, BIAS, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES };
enum { W_SCALE = PEEPHOLES + 1, W_ZERO_POINT, R_SCALE, R_ZERO_POINT };
enum direction { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_ACTIVATIONS = 3 };

// One direction of a layer.
struct layer {
    const struct call *call;
    const struct expr *width;
    const struct activation *activations;
    struct value *inputs; // [time, batch, gates]: the input's share of each gate, with biases
    struct quantized recurrence; // [width, gates]
    struct value *late_bias;     // of a GRU's candidate, where the reset gate scales it
    struct value *peepholes, *lengths;
    bool is_reversed;
};

static enum cell cell_of(const struct call *call) {
    return (enum cell)(call->variant & ~QUANTIZED);
}

static bool is_quantized(const struct call *call) {
    return (call->variant & QUANTIZED) != 0;
}

static double next_parameter(const struct call *call, const char *name, size_t *next,
                             double fallback) {
    struct floats given = floats_attribute(call, name);
    return *next < given.count ? given.at[(*next)++] : fallback;
}

// Each function takes as many of the alphas and betas as it needs, in order.
static struct activation *read_activations(const struct call *call, size_t directions) {
    static const char *const usual[][MAX_ACTIVATIONS] = {[CELL_RNN] = {"Tanh"},
                                                         [CELL_GRU] = {"Sigmoid", "Tanh"},
                                                         [CELL_LSTM] = {"Sigmoid", "Tanh", "Tanh"}};
    struct context *context = call->builder->context;
    struct strings names = strings_attribute(call, "activations");
    size_t each = 1 + (size_t)cell_of(call), count = each * directions, alphas = 0, betas = 0;
    // RNN's own default has two names, whatever the direction.
    if (names.count != 0 && names.count != count && names.count != 2 * each)
        refuse(context, "it has %zu activations, but needs %zu", names.count, count);
    struct activation *activations = NEW_ARRAY(context, struct activation, count);
    for (size_t i = 0; i < count; i++) {
        struct activation f = activation_named(
            call->builder, names.count ? names.at[i] : usual[cell_of(call)][i % each]);
        if (f.parameter_count > 0)
            f.alpha = next_parameter(call, "activation_alpha", &alphas, f.alpha);
        if (f.parameter_count > 1)
            f.beta = next_parameter(call, "activation_beta", &betas, f.beta);
        activations[i] = f;
    }
    return activations;
}

// `count` gates from `first` on, along the last axis.
static struct value *gates_of(struct builder *b, const struct layer *layer, struct value *x,
                              int first, int count) {
    return slice(b, x, x->shape.rank - 1, expr_times(layer->width, first),
                 expr_times(layer->width, count));
}

static struct value *open_gate(struct builder *b, const struct layer *layer, int activation,
                               struct value *x) {
    if (has_attribute(layer->call, "clip")) {
        double clip = float_attribute(layer->call, "clip");
        x = clamp(b, x, -clip, clip);
    }
    return activate(b, x, layer->activations[activation]);
}

// The gates are update, reset and candidate.
static struct value *step_gru(struct builder *b, const struct layer *layer, struct value *x,
                              struct value *hidden) {
    bool resets_late = flag_attribute(layer->call, "linear_before_reset");
    struct value *echo =
        matmul(b, hidden, gates_of(b, layer, layer->recurrence.values, 0, resets_late ? 3 : 2));
    struct value *gates =
        open_gate(b, layer, 0, add(b, gates_of(b, layer, x, 0, 2), gates_of(b, layer, echo, 0, 2)));
    struct value *update = gates_of(b, layer, gates, 0, 1),
                 *reset = gates_of(b, layer, gates, 1, 1);
    struct value *memory = resets_late ? gates_of(b, layer, echo, 2, 1)
                                       : matmul(b, multiply(b, reset, hidden),
                                                gates_of(b, layer, layer->recurrence.values, 2, 1));
    if (layer->late_bias)
        memory = add(b, memory, layer->late_bias);
    if (resets_late)
        memory = multiply(b, reset, memory);
    struct value *candidate = open_gate(b, layer, 1, add(b, gates_of(b, layer, x, 2, 1), memory));
    struct value *share = subtract(b, number(b, x->dtype, 1), update);
    return add(b, multiply(b, share, candidate), multiply(b, update, hidden));
}

enum lstm_gate { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };

static struct value *lstm_gate(struct builder *b, const struct layer *layer, struct value *sums,
                               enum lstm_gate gate, struct value *cell) {
    struct value *x = gates_of(b, layer, sums, (int)gate, 1);
    if (layer->peepholes && gate != CELL_GATE)
        x = add(b, x, multiply(b, gates_of(b, layer, layer->peepholes, (int)gate, 1), cell));
    return open_gate(b, layer, gate == CELL_GATE, x);
}

// Gives the hidden state and, for an LSTM, the cell.
static void step_cell(struct builder *b, const struct layer *layer, struct value *x,
                      struct value *const *states, struct value **next) {
    if (cell_of(layer->call) == CELL_GRU) {
        next[0] = step_gru(b, layer, x, states[0]);
        return;
    }
    struct value *sums =
        add(b, apply_weights(b, (struct quantized){states[0]}, layer->recurrence), x);
    if (cell_of(layer->call) == CELL_RNN) {
        next[0] = open_gate(b, layer, 0, sums);
        return;
    }
    struct value *admit = lstm_gate(b, layer, sums, INPUT_GATE, states[1]);
    struct value *keep = flag_attribute(layer->call, "input_forget")
                             ? subtract(b, number(b, x->dtype, 1), admit)
                             : lstm_gate(b, layer, sums, FORGET_GATE, states[1]);
    struct value *news = multiply(b, admit, lstm_gate(b, layer, sums, CELL_GATE, NULL));
    next[1] = add(b, multiply(b, keep, states[1]), news);
    struct value *shown = lstm_gate(b, layer, sums, OUTPUT_GATE, next[1]);
    next[0] = multiply(b, shown, activate(b, next[1], layer->activations[2]));
}

// Past a row's length its state rests, so the reverse direction starts at the row's own end.
static struct turn build_time_step(struct builder *b, const void *argument, struct value *iteration,
                                   struct values states) {
    const struct layer *layer = argument;
    const struct expr *time = known_element(b, iteration, 0);
    if (layer->is_reversed)
        time = expr_sub(expr_plus(layer->inputs->shape.at[0], -1), time);
    struct value *seen[2] = {states.at[0], states.at[states.count - 1]}, *next[2] = {0};
    // The batch is quantized as a whole, from the last step's Y, which is zero where a row is over.
    if (layer->recurrence.scale && layer->lengths)
        seen[0] = choose(b, less(b, layer->lengths, size_scalar(b, time)), zero(b, seen[0]->dtype),
                         seen[0]);
    step_cell(b, layer, entry_at(b, layer->inputs, time), seen, next);
    struct value *is_live = layer->lengths ? less(b, size_scalar(b, time), layer->lengths) : NULL;
    struct turn turn = {0};
    for (size_t i = 0; i < states.count && i < COUNT_OF(next); i++)
        push(b->context, &turn.carried,
             is_live ? choose(b, is_live, next[i], states.at[i]) : next[i]);
    push(b->context, &turn.stacked,
         is_live ? choose(b, is_live, next[0], zero(b, next[0]->dtype)) : next[0]);
    return turn;
}

// The node's inputs, checked, with time or the direction as their first axis. W and R have the
// gates as their last.
struct operands {
    const struct expr *width;
    struct value *at[R_ZERO_POINT + 1];
};

static struct value *checked_input(struct builder *b, const struct call *call, size_t index,
                                   struct tuple shape, const char *what) {
    struct value *x = optional_input(call, index);
    if (x && x->dtype != input(call, X)->dtype)
        refuse(b->context, "%s is %s, but X is %s", what, dtype_name(x->dtype),
               dtype_name(input(call, X)->dtype));
    return x ? expect_shape(b, x, shape, what) : NULL;
}

static struct value *initial_state(struct builder *b, const struct call *call, size_t index,
                                   struct tuple shape) {
    const char *what = index == INITIAL_HIDDEN ? "initial_h" : "initial_c";
    if (!optional_input(call, index))
        return broadcast(b, zero(b, input(call, X)->dtype), shape);
    if (!flag_attribute(call, "layout"))
        return checked_input(b, call, index, shape, what);
    struct tuple by_batch = {3, {shape.at[1], shape.at[0], shape.at[2]}};
    return move_axis(b, checked_input(b, call, index, by_batch, what), 1, 0);
}

// As a column. A run fails if one is negative or beyond the input.
static struct value *checked_lengths(struct builder *b, const struct call *call, struct tuple x) {
    struct value *lengths = input(call, LENGTHS);
    require_class(call, lengths, CLASS_INTEGER);
    lengths = cast(b, expect_shape(b, lengths, tuple_slice(x, 1, 2), "sequence_lens"), DTYPE_INT64);
    fail_if_any(b, binary(b, OP_OR, less(b, lengths, zero(b, DTYPE_INT64)),
                          less(b, size_scalar(b, x.at[0]), lengths)));
    return unsqueeze(b, lengths, 1);
}

// Quantized weights come with the gates last, and the others with the gates in the middle.
static struct value *checked_weights(struct builder *b, const struct call *call, size_t index,
                                     struct tuple shape) {
    const char *what = index == W ? "W" : "R";
    if (is_quantized(call))
        return expect_shape(b, input(call, index), shape, what);
    struct tuple stored = {3, {shape.at[0], shape.at[2], shape.at[1]}};
    return move_axis(b, checked_input(b, call, index, stored, what), 1, 2);
}

static struct value *per_direction(struct builder *b, const struct call *call, size_t index,
                                   const struct expr *ways) {
    struct value *x = input(call, index);
    require_rank(call, x, 1, 2, "a scale or zero point");
    return expect_shape(b, x, tuple_replace(x->shape, 0, ways), "a scale or zero point");
}

static struct operands read_operands(struct builder *b, const struct call *call, size_t count) {
    static const int gate_counts[] = {[CELL_RNN] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};
    require_class(call, input(call, X), CLASS_FLOAT);
    require_rank(call, input(call, X), 3, 3, "X");
    require_rank(call, input(call, W), 3, 3, "W");
    require_rank(call, input(call, R), 3, 3, "R");
    struct value *x = move_axis(b, input(call, X), flag_attribute(call, "layout"), 0);
    const struct expr *width = input(call, R)->shape.at[is_quantized(call) ? 1 : 2],
                      *ways = size_of(b, (int64_t)count),
                      *gates = expr_times(width, gate_counts[cell_of(call)]);
    if (has_attribute(call, "hidden_size") &&
        !require_equal(b, width, size_of(b, int_attribute(call, "hidden_size"))))
        refuse(b->context, "hidden_size is %" PRId64 ", but R is for %s",
               int_attribute(call, "hidden_size"), expr_text(width));
    struct operands operands = {width, {x}};
    struct value **at = operands.at;
    at[W] = checked_weights(b, call, W, (struct tuple){3, {ways, x->shape.at[2], gates}});
    at[R] = checked_weights(b, call, R, (struct tuple){3, {ways, width, gates}});
    at[BIAS] = checked_input(b, call, BIAS, (struct tuple){2, {ways, expr_times(gates, 2)}}, "B");
    at[LENGTHS] = optional_input(call, LENGTHS) ? checked_lengths(b, call, x->shape) : NULL;
    for (size_t i = INITIAL_HIDDEN; i <= INITIAL_CELL; i++)
        at[i] = initial_state(b, call, i, (struct tuple){3, {ways, x->shape.at[1], width}});
    at[PEEPHOLES] =
        checked_input(b, call, PEEPHOLES, (struct tuple){2, {ways, expr_times(width, 3)}}, "P");
    for (size_t i = W_SCALE; is_quantized(call) && i <= R_ZERO_POINT; i++)
        at[i] = per_direction(b, call, i, ways);
    return operands;
}

// B holds the input's biases and then the recurrence's.
static void add_biases(struct builder *b, struct layer *layer, struct value *biases) {
    const struct expr *gates = layer->inputs->shape.at[2];
    struct value *early = slice(b, biases, 0, size_of(b, 0), gates),
                 *late = slice(b, biases, 0, gates, gates);
    if (flag_attribute(layer->call, "linear_before_reset")) {
        layer->late_bias = gates_of(b, layer, late, 2, 1);
        late = pad_with_zeros(b, gates_of(b, layer, late, 0, 2), late->shape);
    }
    layer->inputs = add(b, layer->inputs, add(b, early, late));
}

static struct quantized weights_of(struct builder *b, const struct call *call,
                                   struct value *const *at, size_t index, const struct expr *way) {
    struct quantized weights = {entry_at(b, at[index], way)};
    if (!is_quantized(call))
        return weights;
    weights.scale = entry_at(b, at[index == W ? W_SCALE : R_SCALE], way);
    weights.zero_point = entry_at(b, at[index == W ? W_ZERO_POINT : R_ZERO_POINT], way);
    return quantized_weights(b, call, weights);
}

// X is quantized as a whole, up to the end of the longest row.
static struct value *input_shares(struct builder *b, const struct call *call,
                                  struct value *const *at, const struct expr *way) {
    struct value *x = at[X];
    if (is_quantized(call) && at[LENGTHS]) {
        struct value *longest = reduce(b, OP_MAXIMUM, at[LENGTHS], axis_range(0, 2), false);
        x = choose(b, less(b, positions(b, x->shape, 0), longest), x, zero(b, x->dtype));
    }
    return apply_weights(b, (struct quantized){x}, weights_of(b, call, at, W, way));
}

// Reverses each row of [time, batch, features] within its length.
static struct value *reverse_rows(struct builder *b, struct value *x, struct value *lengths) {
    struct value *time = positions(b, x->shape, 0);
    time = choose(b, less(b, time, lengths), subtract(b, plus(b, lengths, -1), time), time);
    return gather(b, x, x->shape,
                  (struct value *[]){time, positions(b, x->shape, 1), positions(b, x->shape, 2)});
}

// Gives Y, and then the last states. As in ONNX Runtime, those of an empty row are zero.
static void run_direction(struct builder *b, struct layer layer, const struct operands *operands,
                          const struct expr *way, struct values *outputs) {
    struct value *const *at = operands->at;
    layer.inputs = input_shares(b, layer.call, at, way);
    layer.recurrence = weights_of(b, layer.call, at, R, way);
    // Rows that are quantized together affect each other, so they have to start together.
    bool reverses_rows = layer.is_reversed && layer.lengths && is_quantized(layer.call);
    if (reverses_rows) {
        layer.inputs = reverse_rows(b, layer.inputs, layer.lengths);
        layer.is_reversed = false;
    }
    layer.peepholes = at[PEEPHOLES] ? entry_at(b, at[PEEPHOLES], way) : NULL;
    if (at[BIAS])
        add_biases(b, &layer, entry_at(b, at[BIAS], way));
    struct loop loop = {.trips = at[X]->shape.at[0], .build = build_time_step, .argument = &layer};
    push(b->context, &loop.initial, entry_at(b, at[INITIAL_HIDDEN], way));
    if (cell_of(layer.call) == CELL_LSTM)
        push(b->context, &loop.initial, entry_at(b, at[INITIAL_CELL], way));
    struct turn whole = repeat(b, &loop);
    struct value *y = whole.stacked.at[0];
    y = reverses_rows ? reverse_rows(b, y, layer.lengths) : y;
    push(b->context, &outputs[0], unsqueeze(b, layer.is_reversed ? reverse_entries(b, y) : y, 1));
    struct value *lengths = layer.lengths ? layer.lengths : size_scalar(b, loop.trips);
    struct value *has_run = less(b, zero(b, DTYPE_INT64), lengths);
    for (size_t i = 0; i < whole.carried.count; i++) {
        struct value *state = whole.carried.at[i];
        if (layer.lengths || loop.trips->low == 0)
            state = choose(b, has_run, state, zero(b, state->dtype));
        push(b->context, &outputs[1 + i], unsqueeze(b, state, 0));
    }
}

static struct value *lower_recurrent(struct builder *b, struct call *call) {
    int direction = choice_attribute(call, "direction", "forward reverse bidirectional");
    size_t count = direction == BIDIRECTIONAL ? 2 : 1;
    if (has_attribute(call, "clip") && !(float_attribute(call, "clip") > 0))
        refuse(b->context, "clip must be positive");
    if (flag_attribute(call, "layout") && int_attribute(call, "layout") != 1)
        refuse(b->context, "layout must be 0 or 1");
    struct operands operands = read_operands(b, call, count);
    const struct activation *activations = read_activations(call, count);
    struct values outputs[3] = {0};
    for (size_t way = 0; way < count; way++) {
        struct layer layer = {call, operands.width, activations + way * (1 + (size_t)cell_of(call)),
                              .lengths = operands.at[LENGTHS],
                              .is_reversed = direction == REVERSE || way == 1};
        run_direction(b, layer, &operands, size_of(b, (int64_t)way), outputs);
    }
    bool is_batch_first = flag_attribute(call, "layout");
    for (size_t i = 1; i < COUNT_OF(outputs) && outputs[i].count > 0; i++)
        set_output(call, i, move_axis(b, concat(b, outputs[i].at, count, 0), is_batch_first, 0));
    return move_axis(b, concat(b, outputs[0].at, count, 1), is_batch_first ? 2 : 0, 0);
}

#define RNN \
    "activation_alpha:F activation_beta:F activations:S clip:f direction:s=forward hidden_size:i"
#define GRU RNN " linear_before_reset:i=0"
#define LSTM RNN " input_forget:i=0"

const struct definition recurrent_operators[] = {
    {"GRU", 3, 6, GRU " output_sequence:i=0", lower_recurrent, CELL_GRU},
    {"GRU", 7, 6, GRU, lower_recurrent, CELL_GRU},
    {"GRU", 14, 6, GRU " layout:i=0", lower_recurrent, CELL_GRU},
    {"LSTM", 1, 8, LSTM " output_sequence:i=0", lower_recurrent, CELL_LSTM},
    {"LSTM", 7, 8, LSTM, lower_recurrent, CELL_LSTM},
    {"LSTM", 14, 8, LSTM " layout:i=0", lower_recurrent, CELL_LSTM},
    {"RNN", 1, 6, RNN " output_sequence:i=0", lower_recurrent, CELL_RNN},
    {"RNN", 7, 6, RNN, lower_recurrent, CELL_RNN},
    {"RNN", 14, 6, RNN " layout:i=0", lower_recurrent, CELL_RNN},
    {0},
};

const struct definition microsoft_recurrent_operators[] = {
    {"DynamicQuantizeLSTM", 1, 12, LSTM, lower_recurrent, CELL_LSTM | QUANTIZED},
    {0},
};
