// Scan, which runs a body over the slices of its inputs.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/containers.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/lowering.h"

struct scanner {
    const struct region *body;
    struct values scanned; // each along its first axis, forwards
};

static struct turn build_step(struct builder *b, const void *argument, struct value *iteration,
                              struct values states) {
    const struct scanner *scanner = argument;
    struct values arguments = {0};
    for_each (state, states)
        push(b->context, &arguments, state);
    for_each (x, scanner->scanned)
        push(b->context, &arguments, entry_at(b, x, known_element(b, iteration, 0)));
    struct values results = lower_region(b, scanner->body, arguments, NULL);
    if (results.count < states.count)
        refuse(b->context, "its body has %zu outputs for %zu states", results.count, states.count);
    struct turn turn = {0};
    for (size_t i = 0; i < results.count; i++)
        push(b->context, i < states.count ? &turn.carried : &turn.stacked,
             as_tensor(b, results.at[i], "an output of its body"));
    return turn;
}

// The entry of a list attribute that has one for each of `count` tensors, or is absent.
static int64_t setting(const struct call *call, const char *name, size_t i, size_t count) {
    struct integers list = ints_attribute(call, name);
    if (list.count > 0 && list.count != count)
        refuse(call->builder->context, "its attribute '%s' has %zu entries, but needs %zu", name,
               list.count, count);
    return list.count > 0 ? list.at[i] : 0;
}

static struct value *directed(struct builder *b, struct value *x, int64_t direction) {
    if (direction != 0 && direction != 1)
        refuse(b->context, "a direction is %" PRId64 ", not 0 or 1", direction);
    return direction ? reverse_entries(b, x) : x;
}

// Splits the inputs from `first` on into the states and the scanned tensors.
static void split_inputs(const struct call *call, size_t first, struct values *states,
                         struct values *scanned) {
    struct context *context = call->builder->context;
    int64_t count = int_attribute(call, "num_scan_inputs");
    for (size_t i = first; i < call->inputs.count; i++)
        push(context, (int64_t)(call->inputs.count - i) > count ? states : scanned, input(call, i));
    if (!scanned->at || (int64_t)scanned->count != count)
        refuse(context, "num_scan_inputs is %" PRId64 ", which doesn't fit its inputs", count);
}

static void require_one_size(struct builder *b, struct values tensors, int axis,
                             const struct expr *size) {
    for_each (x, tensors) {
        if (!require_equal(b, x->shape.at[axis], size))
            refuse(b->context, "its inputs differ in length: %s and %s", expr_text(size),
                   expr_text(x->shape.at[axis]));
    }
}

static struct turn scan_forwards(struct builder *b, const struct call *call, struct values states,
                                 struct values scanned, const struct expr *length) {
    struct scanner scanner = {graph_attribute(call, "body"), scanned};
    require_one_size(b, scanned, 0, length);
    return repeat(
        b, &(struct loop){
               .trips = length, .initial = states, .build = build_step, .argument = &scanner});
}

static struct value *give_outputs(struct call *call, struct values states, struct values stacked) {
    for (size_t i = 0; i < states.count + stacked.count; i++)
        set_output(call, i, i < states.count ? states.at[i] : stacked.at[i - states.count]);
    return first_output(call);
}

static struct value *lower_scan(struct builder *b, struct call *call) {
    struct values states = {0}, scanned = {0};
    split_inputs(call, 0, &states, &scanned);
    for (size_t i = 0; i < scanned.count; i++) {
        struct value *x = scanned.at[i];
        int axis =
            checked_axis(call, setting(call, "scan_input_axes", i, scanned.count), x->shape.rank);
        scanned.at[i] = directed(b, move_axis(b, x, axis, 0),
                                 setting(call, "scan_input_directions", i, scanned.count));
    }
    struct turn whole = scan_forwards(b, call, states, scanned, scanned.at[0]->shape.at[0]);
    for (size_t i = 0, count = whole.stacked.count; i < count; i++) {
        struct value *y =
            directed(b, whole.stacked.at[i], setting(call, "scan_output_directions", i, count));
        int axis = checked_axis(call, setting(call, "scan_output_axes", i, count), y->shape.rank);
        whole.stacked.at[i] = move_axis(b, y, 0, axis);
    }
    return give_outputs(call, whole.carried, whole.stacked);
}

// At opset 8 every tensor has a batch axis in front, and each row may have a length of its own.
struct batches {
    const struct call *call;
    struct values states, scanned;
    struct value *lengths;
};

static struct turn build_row(struct builder *b, const void *argument, struct value *iteration,
                             struct values carried) {
    const struct batches *batches = argument;
    const struct expr *row = known_element(b, iteration, 0),
                      *longest = batches->scanned.at[0]->shape.at[1];
    const struct expr *length =
        batches->lengths ? measure(b, entry_at(b, batches->lengths, row), longest) : longest;
    struct values states = {0}, scanned = {0};
    for_each (state, batches->states)
        push(b->context, &states, entry_at(b, state, row));
    for_each (x, batches->scanned) {
        int64_t direction =
            setting(batches->call, "directions", scanned.count, batches->scanned.count);
        push(b->context, &scanned,
             directed(b, slice(b, entry_at(b, x, row), 0, size_of(b, 0), length), direction));
    }
    struct turn whole = scan_forwards(b, batches->call, states, scanned, length);
    for_each (y, whole.stacked)
        push(b->context, &whole.carried, pad_with_zeros(b, y, tuple_replace(y->shape, 0, longest)));
    return (struct turn){.carried = carried, .stacked = whole.carried};
}

static struct value *lower_batched_scan(struct builder *b, struct call *call) {
    struct batches batches = {.call = call, .lengths = optional_input(call, 0)};
    split_inputs(call, 1, &batches.states, &batches.scanned);
    for_each (state, batches.states)
        require_rank(call, state, 1, MAX_RANK, "a state");
    for_each (x, batches.scanned)
        require_rank(call, x, 2, MAX_RANK, "a scanned input");
    struct tuple shape = batches.scanned.at[0]->shape;
    require_one_size(b, batches.states, 0, shape.at[0]);
    require_one_size(b, batches.scanned, 0, shape.at[0]);
    require_one_size(b, batches.scanned, 1, shape.at[1]);
    if (batches.lengths) {
        require_class(call, batches.lengths, CLASS_INTEGER);
        batches.lengths =
            expect_shape(b, batches.lengths, tuple_slice(shape, 0, 1), "sequence_lens");
    }
    struct loop rows = {.trips = shape.at[0], .build = build_row, .argument = &batches};
    return give_outputs(call, (struct values){0}, repeat(b, &rows).stacked);
}

const struct definition scanning_operators[] = {
    {"Scan", 8, VARIADIC, "body:g! num_scan_inputs:i! directions:I=0*", lower_batched_scan, 0,
     KEEPS_TYPES},
    {"Scan", 9, VARIADIC,
     "body:g! num_scan_inputs:i! scan_input_axes:I=0* scan_input_directions:I=0* "
     "scan_output_axes:I=0* scan_output_directions:I=0*",
     lower_scan, 0, KEEPS_TYPES},
    {0},
};
