// Loop, with the tensors and sequences that it carries.
#include "server/compiler/analyses/uses.h"
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/containers.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/lowering.h"
#include "server/compiler/primitives/bounds.h"

#include <math.h>

// How far back from a condition, or from an appended sequence, its origin is sought.
enum { MAX_TRACED_NODES = 8 };
enum { MAX_UNROLLED_TRIPS = 16 };

// How a value of the model goes round.
enum passage {
    PASSAGE_TENSOR,
    PASSAGE_STACK,    // a sequence, carried as its stack
    PASSAGE_APPENDED, // a sequence that the body only appends to: what it appends is stacked
};

struct rounds {
    const struct call *call;
    const struct region *body;
    size_t count; // of the carried values
    enum passage *passages;
};

static struct value *initial_value(const struct rounds *rounds, size_t i) {
    return input(rounds->call, 2 + i);
}

static struct value *scalar_of(struct builder *b, struct value *x, enum dtype dtype,
                               const char *what) {
    if (x && as_tensor(b, x, what)->dtype != dtype)
        refuse(b->context, "%s is %s, not %s", what, dtype_name(x->dtype), dtype_name(dtype));
    return x ? as_scalar(b, x) : NULL;
}

// Exporters write a while loop with the largest trip count there is, which bounds nothing.
static const struct expr *bounded_trips(struct builder *b, struct value *limit) {
    const struct expr *known = known_element(b, limit, 0);
    if (known && !expr_is_constant(known))
        return expr_at_least(known, 0);
    double most = fmax(element_bounds(b, limit, 0).high, 0);
    if (most >= INT32_MAX)
        return NULL;
    return measure(b, maximum(b, limit, zero(b, DTYPE_INT64)), size_of(b, (int64_t)most));
}

static bool is_standard_call(const struct node *node, const char *type, size_t input_count) {
    return node && !*node->onnx->domain && string_equal(node->onnx->type, type) &&
           node->inputs.count == input_count;
}

static bool is_single_integer(const struct value *x) {
    return x && !x->container && (x->dtype == DTYPE_INT32 || x->dtype == DTYPE_INT64) &&
           shape_is_single(x->shape);
}

static struct value *as_count(struct builder *b, struct value *x) {
    return is_single_integer(x) ? as_scalar(b, cast(b, x, DTYPE_INT64)) : NULL;
}

// An integer that the body takes from outside, as an int64 scalar, or null.
static struct value *outer_count(struct builder *b, const struct region *body, struct value *x) {
    if (!x || x->is_folded)
        return as_count(b, x);
    for_each (parameter, body->parameters) {
        if (parameter == x)
            return NULL;
    }
    return x->producer && x->producer->region == body ? NULL : as_count(b, x->image);
}

// Exporters often pass a body's results through Identity, to give each a name of its own.
static const struct value *before_identities(const struct value *x) {
    for (int i = 0; x && i < MAX_TRACED_NODES; i++) {
        const struct node *node = value_computer(x);
        if (!is_standard_call(node, "Identity", 1))
            break;
        x = node->inputs.at[0];
    }
    return x;
}

// The constant that each iteration adds to carried value i, or 0.
static int64_t counter_step(struct builder *b, const struct region *body, size_t i) {
    const struct node *sum = value_computer(before_identities(body->results.at[1 + i]));
    for (size_t side = 0; is_standard_call(sum, "Add", 2) && side < 2; side++) {
        struct value *step = outer_count(b, body, sum->inputs.at[1 - side]);
        if (step && step->is_constant && sum->inputs.at[side] == body->parameters.at[2 + i])
            return known_element(b, step, 0)->constant;
    }
    return 0;
}

// The most iterations if each but the last has `counter < end + slack`, or null. The limits on the
// numbers keep the counter from wrapping around.
static struct value *trips_below(struct builder *b, const struct rounds *rounds,
                                 const struct value *counter, struct value *end, int64_t slack) {
    const struct region *body = rounds->body;
    end = outer_count(b, body, end);
    if (!end || element_bounds(b, end, 0).high > MAX_USEFUL_BOUND)
        return NULL;
    counter = before_identities(counter);
    for (size_t i = 0; i < rounds->count; i++) {
        bool is_before_step = counter == body->parameters.at[2 + i];
        if (!is_before_step && counter != before_identities(body->results.at[1 + i]))
            continue;
        struct value *start = as_count(b, initial_value(rounds, i));
        int64_t step = counter_step(b, body, i);
        if (!start || step <= 0 || step > MAX_USEFUL_BOUND)
            continue;
        struct interval starts = element_bounds(b, start, 0);
        if (starts.low < -MAX_USEFUL_BOUND || starts.high > MAX_USEFUL_BOUND)
            continue;
        struct value *span = subtract(b, maximum(b, end, start), start);
        struct value *steps =
            divide(b, plus(b, span, (double)(slack + step - 1)), integer(b, DTYPE_INT64, step));
        return maximum(b, plus(b, steps, is_before_step), integer(b, DTYPE_INT64, 1));
    }
    return NULL;
}

// PyTorch writes `while i < n` and `for ... break` with the count in the body's condition.
static struct value *counted_trips(struct builder *b, const struct rounds *rounds,
                                   const struct value *condition, int depth) {
    const struct node *node = condition ? value_computer(condition) : NULL;
    if (!node || node->region != rounds->body || depth == MAX_TRACED_NODES)
        return NULL;
    struct value *const *operands = node->inputs.at;
    if (is_standard_call(node, "Less", 2) || is_standard_call(node, "LessOrEqual", 2))
        return trips_below(b, rounds, operands[0], operands[1], !is_standard_call(node, "Less", 2));
    if (is_standard_call(node, "Greater", 2) || is_standard_call(node, "GreaterOrEqual", 2))
        return trips_below(b, rounds, operands[1], operands[0],
                           !is_standard_call(node, "Greater", 2));
    struct value *trips = NULL;
    if (is_standard_call(node, "And", 2) || is_standard_call(node, "Identity", 1))
        for (size_t i = 0; !trips && i < node->inputs.count; i++)
            trips = counted_trips(b, rounds, operands[i], depth + 1);
    return trips;
}

static const struct expr *most_trips(struct builder *b, const struct rounds *rounds,
                                     struct value *limit) {
    const struct expr *trips = limit ? bounded_trips(b, limit) : NULL;
    struct value *counted = trips ? NULL : counted_trips(b, rounds, rounds->body->results.at[0], 0);
    return counted ? bounded_trips(b, limit ? minimum(b, limit, counted) : counted) : trips;
}

static bool is_only_appended_to(struct program *program, const struct region *body, size_t i) {
    const size_t *uses = analysis_uses(program)->count;
    const struct value *value = body->results.at[1 + i];
    bool has_grown = false;
    for (int steps = 0; steps < MAX_TRACED_NODES && value && uses[value->id] == 1; steps++) {
        const struct node *node = value_computer(value);
        bool appends = is_standard_call(node, "SequenceInsert", 2);
        if (!appends && !is_standard_call(node, "Identity", 1))
            return has_grown && value == body->parameters.at[2 + i];
        has_grown |= appends;
        value = node->inputs.at[0];
    }
    return false;
}

// Within an iteration the condition is known to hold.
static struct values lower_body(struct builder *b, const struct rounds *rounds,
                                struct value *iteration, struct values carried) {
    struct value *starts = optional_input(rounds->call, 1), *holds = integer(b, DTYPE_BOOL, 1);
    struct values arguments = {0};
    push(b->context, &arguments, iteration);
    push(b->context, &arguments, starts ? broadcast(b, holds, starts->shape) : holds);
    for_each (x, carried)
        push(b->context, &arguments, x);
    return lower_region(b, rounds->body, arguments, NULL);
}

static struct values carried_arguments(struct builder *b, const struct rounds *rounds,
                                       struct values tensors) {
    struct values arguments = {0};
    for (size_t i = 0, next = 0; i < rounds->count; i++) {
        struct value *x = rounds->passages[i] == PASSAGE_APPENDED
                              ? sequence_of_items(b, initial_value(rounds, i)->container->dtype,
                                                  (struct values){0})
                              : tensors.at[next++];
        push(b->context, &arguments,
             rounds->passages[i] == PASSAGE_STACK ? sequence_of_stack(b, x) : x);
    }
    return arguments;
}

// The stacked values are the appended sequences' new elements, and then the scan outputs.
static struct turn build_round(struct builder *b, const void *argument, struct value *iteration,
                               struct values tensors) {
    const struct rounds *rounds = argument;
    struct values arguments = carried_arguments(b, rounds, tensors);
    struct values results = lower_body(b, rounds, iteration, arguments);
    struct turn turn = {scalar_of(b, results.at[0], DTYPE_BOOL, "the body's condition")};
    for (size_t i = 0; i < rounds->count; i++) {
        struct value *x = results.at[1 + i];
        if (rounds->passages[i] == PASSAGE_TENSOR)
            push(b->context, &turn.carried, as_tensor(b, x, "a carried value"));
        else if (rounds->passages[i] == PASSAGE_STACK)
            push(b->context, &turn.carried,
                 sequence_stack(b, as_sequence(b, x, "a carried value"),
                                arguments.at[i]->container->stack));
        else
            push(b->context, &turn.stacked, sequence_stack(b, x->container, NULL));
    }
    for (size_t i = 1 + rounds->count; i < results.count; i++)
        push(b->context, &turn.stacked, as_tensor(b, results.at[i], "a scan output"));
    return turn;
}

// A first iteration that is thrown away, to learn what the empty sequences come to hold.
struct preview {
    const struct rounds *rounds;
    struct builder builder;
    struct values results;
};

static void lower_preview(void *argument) {
    struct preview *preview = argument;
    struct builder *b = &preview->builder;
    const struct rounds *rounds = preview->rounds;
    struct values carried = {0};
    count_repetitions(b, 2);
    for (size_t i = 0; i < rounds->count; i++) {
        struct value *x = initial_value(rounds, i);
        push(b->context, &carried, x->container ? x : add_parameter(b, x->dtype, x->shape));
    }
    preview->results =
        lower_body(b, rounds, add_parameter(b, DTYPE_INT64, (struct tuple){0}), carried);
}

static struct value *previewed_stack(struct builder *b, struct preview *preview, size_t i,
                                     int first_symbol) {
    if (preview->results.count == 0) {
        bool was_quiet = b->context->is_quiet;
        b->context->is_quiet = true;
        const char *fault = context_catch_refusal(b->context, lower_preview, preview);
        b->context->is_quiet = was_quiet;
        if (fault)
            unwind(b->context, COMPILER_REFUSED, fault);
    }
    const struct container *sequence =
        as_sequence(b, preview->results.at[1 + i], "a carried value");
    struct value *stack = sequence_stack(&preview->builder, sequence, NULL);
    for (int axis = 1; axis < stack->shape.rank; axis++)
        if (has_symbol_from(stack->shape.at[axis], first_symbol))
            refuse(b->context, "the elements of carried sequence %zu must all have one shape", i);
    return stack;
}

static struct values initial_tensors(struct builder *b, const struct rounds *rounds) {
    struct preview preview = {rounds, builder_inside(b), {0}};
    int first_symbol = b->program->symbol_count;
    struct values tensors = {0};
    for (size_t i = 0; i < rounds->count; i++) {
        struct value *x = initial_value(rounds, i);
        if (rounds->passages[i] == PASSAGE_STACK) {
            bool is_blank = sequence_is_blank(x->container);
            x = sequence_stack(b, x->container,
                               is_blank ? previewed_stack(b, &preview, i, first_symbol) : NULL);
        }
        if (rounds->passages[i] != PASSAGE_APPENDED)
            push(b->context, &tensors, x);
    }
    return tensors;
}

static enum passage passage_of(struct builder *b, const struct rounds *rounds, size_t i) {
    if (!initial_value(rounds, i)->container)
        return PASSAGE_TENSOR;
    as_sequence(b, initial_value(rounds, i), "a carried value that is no tensor");
    return is_only_appended_to(b->program, rounds->body, i) ? PASSAGE_APPENDED : PASSAGE_STACK;
}

static struct rounds plan_rounds(struct builder *b, const struct call *call) {
    struct rounds rounds = {call, graph_attribute(call, "body"),
                            call->inputs.count > 2 ? call->inputs.count - 2 : 0, NULL};
    size_t results = rounds.body->results.count;
    if (rounds.body->parameters.count != 2 + rounds.count || results < 1 + rounds.count)
        refuse(b->context,
               "its body has %zu inputs and %zu outputs, but needs %zu and at least %zu",
               rounds.body->parameters.count, results, 2 + rounds.count, 1 + rounds.count);
    rounds.passages = NEW_ARRAY(b->context, enum passage, rounds.count);
    for (size_t i = 0; i < rounds.count; i++) {
        check_cancelled(b->context);
        rounds.passages[i] = passage_of(b, &rounds, i);
    }
    return rounds;
}

// `appended` is [iteration, element of that iteration, ...].
static struct value *extend_sequence(struct builder *b, const struct container *sequence,
                                     struct value *appended, int first_symbol) {
    struct tuple shape = tuple_remove(appended->shape, 0);
    shape.at[0] = expr_mul(shape.at[0], appended->shape.at[0]);
    appended = reshape(b, appended, shape);
    struct value *parts[] = {sequence_stack(b, sequence, appended), appended};
    return sequence_of_iterations(b, concat(b, parts, 2, 0), first_symbol);
}

// One way of lowering the node.
struct attempt {
    struct builder *builder;
    const struct rounds *rounds;
    struct loop loop;
    struct values outputs;
};

static void lower_rolled(void *argument) {
    struct attempt *attempt = argument;
    struct builder *b = attempt->builder;
    const struct rounds *rounds = attempt->rounds;
    attempt->loop.initial = initial_tensors(b, rounds);
    int first_symbol = b->program->symbol_count;
    struct turn whole = repeat(b, &attempt->loop);
    size_t carried = 0, stacked = 0;
    for (size_t i = 0; i < rounds->count; i++) {
        struct value *x = rounds->passages[i] == PASSAGE_APPENDED
                              ? extend_sequence(b, initial_value(rounds, i)->container,
                                                whole.stacked.at[stacked++], first_symbol)
                              : whole.carried.at[carried++];
        push(b->context, &attempt->outputs,
             rounds->passages[i] == PASSAGE_STACK ? sequence_of_stack(b, x) : x);
    }
    while (stacked < whole.stacked.count)
        push(b->context, &attempt->outputs, whole.stacked.at[stacked++]);
}

static bool is_known_to_hold(struct builder *b, struct value *condition) {
    const struct expr *known = condition ? known_element(b, condition, 0) : size_of(b, 1);
    if (!known || known->low != known->high)
        refuse(b->context, "its condition is known only at run time");
    return known->low != 0;
}

// Each iteration's number is then a constant, and may decide ranks and the lengths of shapes.
static void lower_unrolled(void *argument) {
    struct attempt *attempt = argument;
    struct builder *b = attempt->builder;
    const struct rounds *rounds = attempt->rounds;
    int64_t trips = attempt->loop.trips->constant;
    size_t scan_count = rounds->body->results.count - 1 - rounds->count;
    struct values *scans = NEW_ARRAY(b->context, struct values, scan_count);
    count_repetitions(b, (size_t)trips);
    for (size_t i = 0; i < rounds->count; i++)
        push(b->context, &attempt->outputs, initial_value(rounds, i));
    struct value *goes_on = attempt->loop.starts;
    for (int64_t trip = 0; trip < trips && is_known_to_hold(b, goes_on); trip++) {
        struct values results =
            lower_body(b, rounds, integer(b, DTYPE_INT64, trip), attempt->outputs);
        goes_on = scalar_of(b, results.at[0], DTYPE_BOOL, "the body's condition");
        for (size_t i = 0; i < rounds->count; i++) {
            if (results.at[1 + i]->dtype != attempt->outputs.at[i]->dtype)
                refuse(b->context, "carried value %zu changes its type", i);
            attempt->outputs.at[i] = results.at[1 + i];
        }
        for (size_t i = 0; i < scan_count; i++)
            push(b->context, &scans[i], results.at[1 + rounds->count + i]);
    }
    for (size_t i = 0; i < scan_count; i++) {
        enum dtype dtype = scans[i].count > 0 ? scans[i].at[0]->dtype : DTYPE_NONE;
        push(b->context, &attempt->outputs,
             sequence_stack(b, sequence_of_items(b, dtype, scans[i])->container, NULL));
    }
}

static bool has_loop(const struct region *region) {
    for_each (node, region->nodes) {
        if (is_standard_call(node, "Loop", node->inputs.count))
            return true;
        for_each (inner, node->regions) {
            if (has_loop(inner))
                return true;
        }
    }
    return false;
}

// Trying both ways at each level of a nest would take exponential time.
static bool may_unroll(const struct attempt *attempt) {
    const struct expr *trips = attempt->loop.trips;
    return trips && expr_is_constant(trips) && trips->constant <= MAX_UNROLLED_TRIPS &&
           !has_loop(attempt->rounds->body);
}

// Returns the refusal, if there is one. Then neither nodes nor checks are left behind.
static const char *try_lowering(struct attempt *attempt, void (*lower)(void *)) {
    struct builder *b = attempt->builder, aside = builder_inside(b);
    struct attempt trial = {&aside, attempt->rounds, attempt->loop, {0}};
    const char *fault = context_catch_refusal(b->context, lower, &trial);
    if (!fault) {
        adopt_nodes(b, aside.region);
        attempt->outputs = trial.outputs;
    }
    return fault;
}

// Like ONNX Runtime, this heeds the body's condition even if the node has none of its own.
static struct value *lower_loop(struct builder *b, struct call *call) {
    struct rounds rounds = plan_rounds(b, call);
    struct value *limit = scalar_of(b, optional_input(call, 0), DTYPE_INT64, "the trip count");
    struct loop loop = {.limit = limit, .build = build_round, .argument = &rounds};
    loop.trips = most_trips(b, &rounds, limit);
    loop.starts = scalar_of(b, optional_input(call, 1), DTYPE_BOOL, "the condition");
    struct attempt attempt = {b, &rounds, loop, {0}};
    if (may_unroll(&attempt)) {
        const char *fault = try_lowering(&attempt, lower_rolled);
        if (fault && try_lowering(&attempt, lower_unrolled))
            unwind(b->context, COMPILER_REFUSED, fault);
    } else {
        lower_rolled(&attempt);
    }
    for (size_t i = 0; i < attempt.outputs.count; i++)
        set_output(call, i, attempt.outputs.at[i]);
    return first_output(call);
}

const struct definition looping_operators[] = {
    {"Loop", 1, VARIADIC, "body:g!", lower_loop, 0, ANY_KIND},
    {0},
};
