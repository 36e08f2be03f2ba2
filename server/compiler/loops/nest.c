// Loops over axes and whole shapes, cut into vectors.
#include "server/compiler/loops/emitter.h"

const struct expr *strip_count(struct strips strips) {
    return expr_over_up(strips.extent, strips.lanes * strips.vectors);
}

// A strip of the elements from `start`, of which `left` exist.
static struct strip make_strip(struct emitter *e, struct strips strips, const struct expr *number,
                               const struct expr *left) {
    struct strip strip = {.number = number, .lanes = strips.lanes};
    const struct expr *start = expr_times(number, strips.lanes * strips.vectors);
    for (int i = 0; i < strips.vectors; i++) {
        const struct expr *active =
            expr_at_most(expr_at_least(expr_plus(left, -i * strips.lanes), 0), strips.lanes);
        if (active->high == 0)
            break;
        strip.start[strip.count] = expr_plus(start, i * strips.lanes);
        strip.active[strip.count++] =
            bind_index(e, "active", active, expr_constant(e->context, active->high + 1));
    }
    return strip;
}

void emit_strip(struct emitter *e, struct strips strips, const struct expr *number,
                strip_body *body, const void *argument) {
    const struct expr *width = expr_constant(e->context, strips.lanes * strips.vectors);
    const struct expr *full = expr_div(strips.extent, width),
                      *rest = expr_mod(strips.extent, width);
    struct scope scope = scope_begin(e);
    if (full->high > 0) {
        const struct expr *test = expr_sub(expr_plus(full, -1), number);
        struct statement *branch = rest->high > 0 ? open_if_nonnegative(e, test) : NULL;
        struct strip strip = make_strip(e, strips, number, width);
        body(e, &strip, argument);
        open_else(e, scope, branch);
    }
    if (rest->high > 0) {
        struct strip strip = make_strip(e, strips, full, rest);
        body(e, &strip, argument);
    }
    scope_end(e, scope);
}

struct lanes open_lanes(struct emitter *e, int lanes, const struct expr *start,
                        const struct expr *active) {
    if (e->target->lanes > 1 || lanes == 1)
        return (struct lanes){use_vector(e, lanes, start, active), NULL};
    const struct expr *lane = open_loop(e, "lane", active);
    return (struct lanes){expr_add(start, lane), lane};
}

const struct code *sums_in(struct emitter *e, const struct code *sums, struct lanes lanes) {
    return lanes.lane ? code_lane(e, sums, lanes.lane) : sums;
}

const struct code *declare_sums(struct emitter *e, enum operation operation, enum dtype dtype,
                                int lanes) {
    if (e->target->lanes > 1 || lanes == 1)
        return declare_total(e, operation, dtype, lanes);
    const struct code *sums = declare(e, "total", dtype, lanes, NULL);
    sums->local->is_array = true;
    struct scope scope = scope_begin(e);
    if (operation != OP_ADD)
        assign(e, code_lane(e, sums, open_loop(e, "lane", expr_constant(e->context, lanes))),
               code_number(e, dtype, operation_identity(operation, dtype)));
    scope_end(e, scope);
    return sums;
}

struct tuple use_batch(struct emitter *e, const struct batch *batch, int i) {
    e->active = batch->active[i];
    return batch->index[i];
}

// The loops of a nest. The innermost may cover several axes.
struct loops {
    const struct nest *nest;
    int axes[MAX_RANK], count, first_inner;
    struct tuple index;
};

struct exprs probe_nest(struct emitter *e, const struct nest *nest, struct tuple *index) {
    struct emitter prober = *e;
    struct kernel kernel = {.variables = {.count = e->kernel->variables.count,
                                          .capacity = e->kernel->variables.count,
                                          .at = e->kernel->variables.at}};
    struct exprs accesses = {0};
    prober.kernel = &kernel;
    prober.block = &kernel.body;
    prober.known = (struct knowns){0};
    prober.accesses = &accesses;
    prober.lanes = 1;
    *index = nest->box.extent;
    for (int axis = 0; axis < index->rank; axis++)
        index->at[axis] = fresh_variable(&prober, "i", nest->box.extent.at[axis]);
    nest->body(&prober,
               &(struct batch){1, {box_index(&nest->box, *index)}, {expr_constant(e->context, 1)}},
               nest->argument);
    return accesses;
}

// Whether every access takes one step along `outer` as it would a whole run along `inner`.
static bool can_merge(const struct exprs *accesses, const struct expr *outer,
                      const struct expr *inner) {
    if (outer->kind != EXPR_VARIABLE || inner->kind != EXPR_VARIABLE)
        return false;
    for_each (access, *accesses) {
        const struct expr *long_step = expr_stride(access, outer->id),
                          *step = expr_stride(access, inner->id);
        if (!long_step || !step || long_step != expr_mul(step, inner->left))
            return false;
    }
    return true;
}

static struct tuple inner_shape(const struct loops *loops) {
    struct tuple shape = {0};
    for (int i = loops->first_inner; i < loops->count; i++)
        tuple_push(&shape, loops->nest->box.extent.at[loops->axes[i]]);
    return shape;
}

// Merges axes into the innermost loop while it would end in a short vector.
static void merge_inner_axes(struct emitter *e, struct loops *loops) {
    const struct nest *nest = loops->nest;
    const struct expr *lanes = expr_constant(e->context, nest->lanes);
    struct tuple index = {0};
    struct exprs accesses = {0};
    while (loops->first_inner > 0 &&
           !expr_is(expr_mod(shape_count(e->context, inner_shape(loops)), lanes), 0)) {
        if (index.rank == 0)
            accesses = probe_nest(e, nest, &index);
        if (!can_merge(&accesses, index.at[loops->axes[loops->first_inner - 1]],
                       index.at[loops->axes[loops->first_inner]]))
            return;
        loops->first_inner--;
    }
}

static void emit_batch(struct emitter *e, const struct strip *strip, const void *argument) {
    const struct loops *loops = argument;
    struct batch batch = {.count = strip->count};
    for (int i = 0; i < strip->count; i++) {
        const struct expr *position =
            use_vector(e, strip->lanes, strip->start[i], strip->active[i]);
        struct tuple inner = index_unflatten(position, inner_shape(loops));
        batch.index[i] = loops->index;
        batch.active[i] = strip->active[i];
        for (int axis = 0; axis < inner.rank; axis++)
            batch.index[i].at[loops->axes[loops->first_inner + axis]] = inner.at[axis];
        batch.index[i] = box_index(&loops->nest->box, batch.index[i]);
    }
    loops->nest->body(e, &batch, loops->nest->argument);
}

static const struct expr *open_level(struct emitter *e, const struct nest *nest, int level,
                                     const struct expr *extent) {
    return level == 0 && nest->makes_tasks ? open_outer_loops(e, (struct tuple){1, {extent}}).at[0]
                                           : open_loop(e, "i", extent);
}

void emit_nest(struct emitter *e, const struct nest *nest) {
    struct loops loops = {.nest = nest, .index = nest->box.extent};
    for (int i = 0; i < nest->box.extent.rank; i++) {
        int axis = nest->order ? nest->order[i] : i;
        loops.index.at[axis] = expr_constant(e->context, 0);
        if (!expr_is(nest->box.extent.at[axis], 1))
            loops.axes[loops.count++] = axis;
    }
    loops.first_inner = loops.count > 0 ? loops.count - 1 : 0;
    merge_inner_axes(e, &loops);
    const struct expr *extent = shape_count(e->context, inner_shape(&loops));
    struct strips strips = {extent, nest->lanes, expr_is_constant(extent) ? nest->vectors : 1};
    if (extent->high < MIN_MASKED_LANES)
        strips = (struct strips){extent, 1, 1};
    struct scope scope = scope_begin(e);
    for (int i = 0; i < loops.first_inner; i++)
        loops.index.at[loops.axes[i]] = open_level(e, nest, i, nest->box.extent.at[loops.axes[i]]);
    emit_strip(e, strips, open_level(e, nest, loops.first_inner, strip_count(strips)), emit_batch,
               &loops);
    scope_end(e, scope);
}
