// Builds a loop, and finds bounds for the sizes that its iterations change.
#include "server/compiler/operators/crossing_internal.h"

#include "server/compiler/operators/advice.h"
#include "server/compiler/operators/arranging.h"

enum { MAX_ATTEMPTS = 6 };
// A size that changes is tried out with this much room, to see where the body takes it.
enum { TRIAL_ROOM = 1 << 24 };

// How a tensor crosses the border of a loop's body.
struct crossing {
    struct tuple bound;
    unsigned varying_axes;
    struct reach reaches[MAX_RANK]; // of those axes
};

// One attempt at a loop's body.
struct body {
    const struct loop *loop;
    struct crossing *crossings; // of the carried values
    struct builder builder;
    int first_symbol; // those from here on are measured inside
    struct values arguments;
    struct turn turn;
};

static bool varies(struct crossing crossing, int axis) {
    return crossing.varying_axes >> axis & 1;
}

static void let_vary(struct builder *b, struct crossing *crossing, int axis, struct reach reach) {
    crossing->varying_axes |= 1U << axis;
    crossing->reaches[axis] = reach;
    crossing->bound.at[axis] = expr_plus(size_of(b, reach.floor->high), reach.span);
}

// Adds the padded tensor and its varying sizes to `parts`.
static void take_apart(struct builder *b, struct value *x, struct crossing crossing,
                       struct values *parts) {
    push(b->context, parts, pad_with_zeros(b, x, crossing.bound));
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (varies(crossing, axis))
            push(b->context, parts, size_scalar(b, x->shape.at[axis]));
}

static struct value *put_together(struct builder *b, struct value *const **next,
                                  struct crossing crossing) {
    struct value *x = *(*next)++;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (varies(crossing, axis))
            x = cut_axis(b, x, axis, measure_within(b, *(*next)++, crossing.reaches[axis]));
    return x;
}

static void add_carried_parameters(struct builder *b, enum dtype dtype, struct crossing crossing) {
    add_parameter(b, dtype, crossing.bound);
    for (int axis = 0; axis < crossing.bound.rank; axis++)
        if (varies(crossing, axis))
            add_parameter(b, DTYPE_INT64, (struct tuple){0});
}

// As a symbol, the iteration's number may decide sizes and offsets, such as a Slice's.
static void build_body(struct builder *outer, struct body *body, bool is_again) {
    const struct loop *loop = body->loop;
    struct builder *b = &body->builder;
    *b = builder_inside(outer);
    count_repetitions(b, is_again ? MAX_ATTEMPTS : 1);
    body->first_symbol = b->program->symbol_count;
    struct value *iteration = add_parameter(b, DTYPE_INT64, (struct tuple){0});
    add_parameter(b, DTYPE_BOOL, (struct tuple){0});
    for (size_t i = 0; i < loop->initial.count; i++)
        add_carried_parameters(b, loop->initial.at[i]->dtype, body->crossings[i]);
    if (loop->trips)
        iteration = size_scalar(b, measure(b, iteration, expr_plus(loop->trips, -1)));
    struct value *const *next = b->region->parameters.at + 2;
    body->arguments = (struct values){0};
    for (size_t i = 0; i < loop->initial.count; i++)
        push(b->context, &body->arguments, put_together(b, &next, body->crossings[i]));
    body->turn = loop->build(b, loop->argument, iteration, body->arguments);
}

static _Noreturn void refuse_change(struct builder *b, const struct body *body, size_t i,
                                    const char *remedy) {
    refuse(b->context, "carried value %zu starts as %s, and an iteration turns %s into %s\n  %s", i,
           value_type_text(b->context, body->loop->initial.at[i]),
           value_type_text(b->context, body->arguments.at[i]),
           value_type_text(b->context, body->turn.carried.at[i]), remedy);
}

// Gives each varying axis room for a trial, if the body has changed one that seemed fixed.
static bool find_changes(struct builder *b, struct body *body) {
    bool found = false;
    for (size_t i = 0; i < body->arguments.count; i++) {
        const struct value *before = body->arguments.at[i], *after = body->turn.carried.at[i];
        struct crossing *crossing = &body->crossings[i];
        if (before->dtype != after->dtype || before->shape.rank != after->shape.rank)
            refuse_change(b, body, i, "it must keep its element type and its number of axes");
        for (int axis = 0; axis < before->shape.rank; axis++) {
            if (varies(*crossing, axis) || before->shape.at[axis] == after->shape.at[axis])
                continue;
            found = true;
            const struct expr *room =
                expr_plus(size_of(b, before->shape.at[axis]->high), TRIAL_ROOM);
            let_vary(b, crossing, axis, (struct reach){size_of(b, 0), room->constant});
        }
    }
    return found;
}

// The most that a trial's growth can be, or -1 if that may be as much as the room. An interval
// doesn't see that `n - max(n - 1, 0)`, the length of `x[-1:]`, is at most 1, but a proof does.
static int64_t most_growth(struct builder *b, const struct expr *growth) {
    if (growth->high < TRIAL_ROOM / 2)
        return growth->high;
    int64_t unproved = 0, proved = TRIAL_ROOM / 2;
    while (proved - unproved > 1) {
        int64_t middle = (unproved + proved) / 2;
        if (is_checked_at_most(b, growth, size_of(b, middle)))
            proved = middle;
        else
            unproved = middle;
    }
    return proved < TRIAL_ROOM / 2 ? proved : -1;
}

// The most that `size` can be if it is within a carried size that never grows, or else -1. So one
// mask may thin out several tensors.
static int64_t shrinking_bound(struct body *body, const struct expr *size) {
    for (size_t i = 0; i < body->arguments.count; i++)
        for (int axis = 0; axis < body->crossings[i].bound.rank; axis++) {
            const struct expr *before = body->arguments.at[i]->shape.at[axis],
                              *after = body->turn.carried.at[i]->shape.at[axis];
            if (varies(body->crossings[i], axis) &&
                is_checked_at_most(&body->builder, size, before) &&
                is_checked_at_most(&body->builder, after, before))
                return body->loop->initial.at[i]->shape.at[axis]->high;
        }
    return -1;
}

// Where a size can get to, judged from a trial.
static struct reach reach_after_trial(struct builder *b, struct body *body, size_t i, int axis) {
    const struct expr *start = body->loop->initial.at[i]->shape.at[axis],
                      *before = body->arguments.at[i]->shape.at[axis],
                      *after = body->turn.carried.at[i]->shape.at[axis], *trips = body->loop->trips;
    if (expr_is_at_most(after, before))
        return (struct reach){size_of(b, 0), start->high};
    int64_t ceiling = expr_is_at_most(before, after) ? -1 : shrinking_bound(body, after);
    if (ceiling >= 0)
        return (struct reach){size_of(b, 0), larger(start->high, ceiling)};
    if (after->high < before->high - TRIAL_ROOM / 2)
        return (struct reach){size_of(b, 0), larger(start->high, after->high)};
    const struct expr *growth = expr_sub(after, before);
    int64_t most = most_growth(&body->builder, growth);
    if (most < 0)
        refuse_change(b, body, i,
                      "kiln finds no bound for its size after an iteration: "
                      "end the body with a Slice to the most that it needs");
    if (!trips)
        refuse_change(b, body, i,
                      "kiln finds no bound for its size, which may grow with each iteration: "
                      "fix the trip count with --bind or limit it with a Min node");
    const struct expr *gain = expr_times(size_of(b, trips->high), most);
    if (growth->low >= 0)
        return (struct reach){start, gain->constant};
    return (struct reach){size_of(b, 0), expr_plus(gain, start->high)->constant};
}

// A bound that proved too low would fail the run, where the size is next measured.
static void settle_bounds(struct builder *b, struct body *body) {
    for (size_t i = 0; i < body->arguments.count; i++)
        for (int axis = 0; axis < body->crossings[i].bound.rank; axis++)
            if (varies(body->crossings[i], axis))
                let_vary(b, &body->crossings[i], axis, reach_after_trial(b, body, i, axis));
}

// A body whose carried shapes stay is built once. Otherwise trials follow, until no further axis
// changes, and then the body with the bounds that they showed.
static void settle_body(struct builder *b, struct body *body) {
    bool is_trial = false;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        build_body(b, body, attempt > 0);
        bool has_changes = find_changes(b, body);
        if (!has_changes && !is_trial)
            return;
        if (!has_changes)
            settle_bounds(b, body);
        is_trial = has_changes;
    }
    refuse(b->context, "the shapes of its carried values don't settle within %d iterations",
           MAX_ATTEMPTS - 2);
}

static struct crossing stacked_crossing(struct builder *b, const struct body *body,
                                        const struct value *x) {
    struct crossing crossing = {x->shape, 0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (has_symbol_from(x->shape.at[axis], body->first_symbol))
            let_vary(b, &crossing, axis, (struct reach){size_of(b, 0), x->shape.at[axis]->high});
    return crossing;
}

static struct value *truth(struct builder *b, struct value *condition) {
    return condition ? condition : integer(b, DTYPE_BOOL, 1);
}

static bool always_holds(struct builder *b, struct value *condition) {
    const struct expr *known = known_element(b, truth(b, condition), 0);
    return known && known->low > 0;
}

static void finish_body(struct body *body) {
    struct builder *b = &body->builder;
    struct values parts = {0};
    push(b->context, &parts, truth(b, body->turn.goes_on));
    for (size_t i = 0; i < body->turn.carried.count; i++)
        take_apart(b, body->turn.carried.at[i], body->crossings[i], &parts);
    for_each (x, body->turn.stacked)
        take_apart(b, x, stacked_crossing(b, body, x), &parts);
    for_each (part, parts)
        add_result(b, part);
}

static struct values start_loop(struct builder *b, const struct body *body) {
    const struct loop *loop = body->loop;
    struct values parts = {0};
    push(b->context, &parts, truth(b, loop->starts));
    for (size_t i = 0; i < loop->initial.count; i++)
        take_apart(b, loop->initial.at[i], body->crossings[i], &parts);
    struct value *limit = loop->trips   ? size_scalar(b, loop->trips)
                          : loop->limit ? loop->limit
                                        : integer(b, DTYPE_INT64, INT64_MAX);
    return build_loop(b, limit, parts, body->builder.region, loop->trips);
}

// A run fails unless every iteration gave the same sizes.
static struct value *cut_stack(struct builder *b, struct value *const **next,
                               struct crossing crossing, const struct expr *done) {
    const struct expr *origin = size_of(b, 0);
    struct value *x = slice(b, *(*next)++, 0, origin, done);
    for (int axis = 0; axis < crossing.bound.rank; axis++) {
        if (!varies(crossing, axis))
            continue;
        struct value *sizes = slice(b, *(*next)++, 0, origin, done);
        struct value *size =
            maximum(b, reduce(b, OP_MAXIMUM, sizes, 1, false), zero(b, DTYPE_INT64));
        fail_if_any(b, less(b, sizes, size));
        x = slice(b, x, 1 + axis, origin, measure(b, size, crossing.bound.at[axis]));
    }
    return x;
}

// After all the trips, a size that each one changes alike depends on no data.
static struct crossing final_crossing(const struct body *body, size_t i) {
    struct crossing crossing = body->crossings[i];
    for (int axis = 0; axis < crossing.bound.rank; axis++) {
        const struct expr *growth = expr_sub(body->turn.carried.at[i]->shape.at[axis],
                                             body->arguments.at[i]->shape.at[axis]);
        if (varies(crossing, axis) && growth->low >= 0 &&
            !has_symbol_from(growth, body->first_symbol))
            crossing.reaches[axis] =
                (struct reach){expr_add(body->loop->initial.at[i]->shape.at[axis],
                                        expr_mul(body->loop->trips, growth)),
                               0};
    }
    return crossing;
}

static _Noreturn void refuse_unbounded(struct builder *b, struct value *limit) {
    const char *problem =
        "it collects a value from each iteration, but its trip count has no bound";
    if (!limit || limit->is_constant)
        refuse(b->context, "%s\n  give it the largest trip count that it needs", problem);
    refuse(b->context, "%s\n  %s\n  or limit it with a Min node", problem,
           binding_advice(b, limit));
}

struct turn repeat(struct builder *b, const struct loop *loop) {
    struct body body = {loop, NEW_ARRAY(b->context, struct crossing, loop->initial.count)};
    for (size_t i = 0; i < loop->initial.count; i++)
        body.crossings[i].bound = loop->initial.at[i]->shape;
    settle_body(b, &body);
    bool runs_out = always_holds(b, loop->starts) && always_holds(b, body.turn.goes_on);
    if (runs_out && !loop->trips && !loop->limit)
        refuse(b->context, "it never ends: it has no trip count, and its condition always holds");
    if (body.turn.stacked.count > 0 && !loop->trips)
        refuse_unbounded(b, loop->limit);
    finish_body(&body);
    struct values outputs = start_loop(b, &body);
    struct value *const *next = outputs.at + 2;
    struct turn whole = {0};
    for (size_t i = 0; i < loop->initial.count; i++)
        push(b->context, &whole.carried,
             put_together(b, &next,
                          runs_out && loop->trips ? final_crossing(&body, i) : body.crossings[i]));
    bool is_counted = runs_out || body.turn.stacked.count == 0;
    const struct expr *done = is_counted ? loop->trips : measure(b, outputs.at[0], loop->trips);
    for_each (x, body.turn.stacked)
        push(b->context, &whole.stacked, cut_stack(b, &next, stacked_crossing(b, &body, x), done));
    return whole;
}
