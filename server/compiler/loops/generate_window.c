// The sliding-window kernel, for depthwise convolution and pooling.
//
// Vectors run along the channels. A run of neighbouring outputs on the last spatial axis is
// computed together, so each input is loaded once for all the taps that meet it. Padding is never
// read: the loops over taps are clamped, and an input that may lie past a row's end has a test.
#include "server/compiler/ir/window.h"
#include "server/compiler/loops/emitter.h"

enum { MAX_RUN = 8, MAX_UNROLLED_TAPS = 7 };

struct sliding {
    const struct node *node;
    struct value *input, *weights;
    int last;                 // the last spatial axis, counted among those of the window
    bool is_unrolled;         // its taps are written out
    struct tuple row;         // the index of the output row: batch and outer spatial axes
    const struct expr *first; // of the run, in the row
    int length;
};

// Opens the loop over the taps that fall inside the input.
static const struct expr *open_taps(struct emitter *e, const struct sliding *sliding, int axis,
                                    const struct expr *output) {
    const struct window *window = sliding->node->window;
    const struct expr *taps = window->taps.at[axis];
    int64_t dilation = window->dilations.at[axis]->constant;
    const struct expr *origin = window_start(window, axis, output);
    const struct expr *start = expr_at_least(expr_over_up(expr_times(origin, -1), dilation), 0);
    const struct expr *end = expr_min(
        expr_over_up(expr_sub(sliding->input->shape.at[1 + axis], origin), dilation), taps);
    return open_range(e, "tap", start, end, taps);
}

static void add_term(struct emitter *e, const struct sliding *sliding, const struct code *total,
                     const struct code *element, const struct code *weight) {
    if (!weight) {
        accumulate(e, sliding->node->operation, total, element);
        return;
    }
    bool is_narrow =
        total->dtype == DTYPE_INT32 && sliding->input->is_widening && sliding->weights->is_widening;
    accumulate_product(e, is_narrow ? 1 : 0, total, element, weight);
}

static const struct code *load_weight(struct emitter *e, const struct sliding *sliding,
                                      struct tuple tap) {
    return sliding->weights ? bind_local(e, emit_element(e, sliding->weights, tap)) : NULL;
}

// Adds the input at `distance` from the run's origin to every output whose window covers it.
static void add_input(struct emitter *e, const struct sliding *sliding, struct tuple index,
                      int64_t distance, const struct code *const *totals,
                      const struct code *const *weights) {
    const struct window *window = sliding->node->window;
    int axis = sliding->last;
    const struct expr *at = expr_plus(window_start(window, axis, sliding->first), distance);
    const struct expr *tests[] = {at,
                                  expr_sub(expr_plus(sliding->input->shape.at[1 + axis], -1), at)};
    if (tests[0]->high < 0 || tests[1]->high < 0)
        return;
    struct scope scope = scope_begin(e);
    open_if(e, code_test(e, (struct exprs){tests, 2, 2}));
    const struct code *element =
        bind_local(e, emit_element(e, sliding->input, tuple_replace(index, 1 + axis, at)));
    for (int i = 0; i < sliding->length; i++)
        for (int tap = 0; tap < window->taps.at[axis]->constant; tap++)
            if (i * window->strides.at[axis]->constant +
                    tap * window->dilations.at[axis]->constant ==
                distance)
                add_term(e, sliding, totals[i], element, weights[tap]);
    scope_end(e, scope);
}

// The least distance from the run's origin, past `after`, at which a tap meets the input; or -1.
static int64_t next_distance(const struct sliding *sliding, int64_t after) {
    const struct window *window = sliding->node->window;
    int64_t next = -1;
    for (int i = 0; i < sliding->length; i++) {
        for (int tap = 0; tap < window->taps.at[sliding->last]->constant; tap++) {
            int64_t distance = i * window->strides.at[sliding->last]->constant +
                               tap * window->dilations.at[sliding->last]->constant;
            next = distance > after && (next < 0 || distance < next) ? distance : next;
        }
    }
    return next;
}

static void add_taps(struct emitter *e, const struct sliding *sliding, const struct strip *strip,
                     const struct code *const *totals) {
    const struct window *window = sliding->node->window;
    struct tuple output = tuple_insert(sliding->row, sliding->row.rank, sliding->first);
    struct tuple index = output, tap = tuple_remove(output, 0);
    struct scope scope = scope_begin(e);
    for (int axis = 0; axis < sliding->last + !sliding->is_unrolled; axis++) {
        tap.at[axis] = open_taps(e, sliding, axis, output.at[1 + axis]);
        index.at[1 + axis] = expr_add(window_start(window, axis, output.at[1 + axis]),
                                      expr_mul(tap.at[axis], window->dilations.at[axis]));
    }
    struct lanes channels = open_lanes(e, strip->lanes, strip->start[0], strip->active[0]);
    tuple_push(&index, channels.position);
    tuple_push(&tap, channels.position);
    if (sliding->is_unrolled) {
        const struct code *weights[MAX_UNROLLED_TAPS];
        for (int i = 0; i < window->taps.at[sliding->last]->constant; i++)
            weights[i] = load_weight(
                e, sliding, tuple_replace(tap, sliding->last, expr_constant(e->context, i)));
        for (int64_t distance = 0; distance >= 0; distance = next_distance(sliding, distance))
            add_input(e, sliding, index, distance, totals, weights);
    } else {
        add_term(e, sliding, sums_in(e, totals[0], channels),
                 emit_element(e, sliding->input, index), load_weight(e, sliding, tap));
    }
    scope_end(e, scope);
}

static void emit_channels(struct emitter *e, const struct strip *strip, const void *argument) {
    const struct sliding *sliding = argument;
    const struct code *totals[MAX_RUN] = {0};
    for (int i = 0; i < sliding->length; i++)
        totals[i] = declare_sums(e, sliding->node->operation, sliding->input->dtype, strip->lanes);
    add_taps(e, sliding, strip, totals);
    struct scope scope = scope_begin(e);
    struct lanes channels = open_lanes(e, strip->lanes, strip->start[0], strip->active[0]);
    for (int i = 0; i < sliding->length; i++) {
        struct tuple place = {2, {expr_plus(sliding->first, i), channels.position}};
        emit_result(e, tuple_join(sliding->row, place), sums_in(e, totals[i], channels));
    }
    scope_end(e, scope);
}

// Covers the outputs from `start` to below `end`, of which there are none or at least `length`. A
// last run that would be short overlaps the one before.
static void emit_runs(struct emitter *e, struct sliding sliding, const struct expr *start,
                      const struct expr *end, int length) {
    const struct expr *count = expr_over_up(expr_sub(end, start), length);
    if (count->high <= 0)
        return;
    struct scope scope = scope_begin(e);
    sliding.first = expr_add(start, expr_times(open_loop(e, "run", count), length));
    if (expr_add(start, expr_times(count, length)) != end)
        sliding.first = bind_index(e, "at", expr_min(sliding.first, expr_plus(end, -length)),
                                   expr_plus(end, 1 - length));
    sliding.length = length;
    struct strips channels = {sliding.input->shape.at[sliding.last + 2],
                              target_sum_lanes(e->target, sliding.input->dtype), 1};
    emit_strip(e, channels, open_loop(e, "channel", strip_count(channels)), emit_channels,
               &sliding);
    scope_end(e, scope);
}

static void emit_row(struct emitter *e, struct sliding sliding, const struct expr *width) {
    const struct expr *start = expr_constant(e->context, 0);
    if (!sliding.is_unrolled || e->target->lanes == 1) {
        emit_runs(e, sliding, start, width, 1);
    } else if (expr_is_constant(width)) {
        int64_t runs = expr_over_up(width, MAX_RUN)->constant;
        emit_runs(e, sliding, start, width, (int)expr_over_up(width, runs)->constant);
    } else {
        const struct expr *whole = expr_times(expr_over(width, MAX_RUN / 2), MAX_RUN / 2);
        emit_runs(e, sliding, start, whole, MAX_RUN / 2);
        emit_runs(e, sliding, whole, width, 1);
    }
}

void generate_window(struct emitter *e) {
    const struct node *node = e->anchor;
    struct tuple shape = node->outputs.at[0]->shape;
    struct sliding sliding = {.node = node,
                              .input = node->inputs.at[0],
                              .weights = node_input(node, 1),
                              .last = node->window->taps.rank - 1};
    const struct expr *taps = node->window->taps.at[sliding.last];
    sliding.is_unrolled = expr_is_constant(taps) && taps->constant <= MAX_UNROLLED_TAPS &&
                          e->target->array_lanes == 0;
    sliding.row =
        box_index(&e->box, open_outer_loops(e, tuple_slice(e->box.extent, 0, shape.rank - 2)));
    emit_row(e, sliding, shape.at[shape.rank - 2]);
}
