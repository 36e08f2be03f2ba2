// The kernels of reductions and prefix scans.
//
// Vectors run along whichever axis is contiguous in the input. Each reduced axis, and each chunk of
// a long one, has a total of its own, so that a sum's rounding error grows slowly with its length.
#include "server/compiler/loops/emitter.h"

enum { CHUNK = 1024, TOTALS = 4 };

struct reduction {
    const struct node *node;
    struct value *input;
    int axes[MAX_RANK], axis_count; // the reduced ones, outermost in memory first
    int lanes_within;               // more than 1 if vectors run along the last of `axes`
};

// The running totals of a batch of results, and the input index that each has reached.
struct totals {
    struct batch batch;
    const struct code *code[MAX_STRIP_VECTORS];
};

static void add_axes(struct emitter *e, const struct reduction *reduction, int level,
                     struct totals totals);

static struct totals start_totals(struct emitter *e, const struct reduction *reduction,
                                  struct batch batch) {
    struct totals totals = {batch, {0}};
    for (int i = 0; i < batch.count; i++)
        totals.code[i] =
            declare_total(e, reduction->node->operation, reduction->input->dtype, e->lanes);
    return totals;
}

static void add_totals(struct emitter *e, const struct reduction *reduction,
                       const struct totals *to, const struct totals *from) {
    for (int i = 0; i < to->batch.count; i++)
        accumulate(e, reduction->node->operation, to->code[i], from->code[i]);
}

// Combines each lane with the one half a vector away, then a quarter, and so on. Lanes from `used`
// on hold the identity.
static const struct code *fold_lanes(struct emitter *e, enum operation operation,
                                     const struct code *vector, int64_t used) {
    for (int distance = vector->lanes / 2; distance > 0; distance /= 2) {
        int from[MAX_LANES];
        for (int lane = 0; lane < vector->lanes; lane++)
            from[lane] = lane ^ distance;
        if (distance < used)
            accumulate(e, operation, vector, code_shuffle(e, vector, vector, from));
    }
    return code_lane(e, vector, expr_constant(e->context, 0));
}

// The input at `at` on the contiguous axis.
static const struct code *term_at(struct emitter *e, const struct reduction *reduction,
                                  const struct totals *totals, const struct expr *at) {
    int axis = reduction->axes[reduction->axis_count - 1];
    return emit_element(e, reduction->input, tuple_replace(totals->batch.index[0], axis, at));
}

// Adds less than a vector's worth: to `vector` if the count is fixed, or else to the scalar total.
static void add_rest(struct emitter *e, const struct reduction *reduction, const struct expr *start,
                     const struct expr *count, const struct totals *totals,
                     const struct code *vector) {
    enum operation operation = reduction->node->operation;
    struct scope scope = scope_begin(e);
    if (expr_is_constant(count) && count->constant >= MIN_MASKED_LANES) {
        int lanes = vector->lanes, from[MAX_LANES];
        for (int lane = 0; lane < lanes; lane++)
            from[lane] = lane < count->constant ? lane : lanes + lane;
        const struct code *part = term_at(e, reduction, totals, use_vector(e, lanes, start, count));
        const struct code *identity =
            code_number(e, vector->dtype, operation_identity(operation, vector->dtype));
        accumulate(
            e, operation, vector,
            code_shuffle(e, code_splat(e, part, lanes), code_splat(e, identity, lanes), from));
    } else {
        const struct expr *at = expr_add(start, open_loop(e, "k", count));
        accumulate(e, operation, totals->code[0], term_at(e, reduction, totals, at));
    }
    scope_end(e, scope);
}

// Adds `length` elements from `start` along the contiguous axis to a scalar total.
static void add_vectors(struct emitter *e, const struct reduction *reduction,
                        const struct expr *start, const struct expr *length,
                        const struct totals *totals) {
    enum operation operation = reduction->node->operation;
    int lanes = reduction->lanes_within,
        most = length->high >= (int64_t)TOTALS * lanes ? TOTALS : 1;
    const struct expr *width = expr_constant(e->context, lanes),
                      *done = expr_constant(e->context, 0);
    const struct code *vectors[TOTALS];
    for (int i = 0; i < most; i++)
        vectors[i] = declare_total(e, operation, reduction->input->dtype, lanes);
    // Several vectors at a time, and then single ones.
    for (int count = most; count > 0; count /= TOTALS) {
        int step = count * lanes;
        const struct expr *steps = expr_over(expr_sub(length, done), step);
        struct scope scope = scope_begin(e);
        const struct expr *at =
            expr_add(expr_add(start, done), expr_times(open_loop(e, "k", steps), step));
        for (int i = 0; i < count; i++)
            accumulate(e, operation, vectors[i],
                       term_at(e, reduction, totals,
                               use_vector(e, lanes, expr_plus(at, i * lanes), width)));
        scope_end(e, scope);
        done = expr_times(expr_over(length, step), step);
    }
    add_rest(e, reduction, expr_add(start, done), expr_sub(length, done), totals, vectors[0]);
    for (int i = 1; i < most; i++)
        accumulate(e, operation, vectors[0], vectors[i]);
    accumulate(e, operation, totals->code[0], fold_lanes(e, operation, vectors[0], length->high));
    e->lanes = 1;
}

static void add_run(struct emitter *e, const struct reduction *reduction, int level,
                    const struct expr *start, const struct expr *length, struct totals totals) {
    bool is_last = level == reduction->axis_count - 1;
    if (is_last && reduction->lanes_within > 1) {
        add_vectors(e, reduction, start, length, &totals);
        return;
    }
    struct scope scope = scope_begin(e);
    const struct expr *at = expr_add(start, open_loop(e, "k", length));
    for (int i = 0; i < totals.batch.count; i++)
        totals.batch.index[i].at[reduction->axes[level]] = at;
    if (is_last) {
        add_axes(e, reduction, level + 1, totals);
    } else {
        struct totals inner = start_totals(e, reduction, totals.batch);
        add_axes(e, reduction, level + 1, inner);
        add_totals(e, reduction, &totals, &inner);
    }
    scope_end(e, scope);
}

static void add_axes(struct emitter *e, const struct reduction *reduction, int level,
                     struct totals totals) {
    if (level == reduction->axis_count) {
        for (int i = 0; i < totals.batch.count; i++)
            accumulate(e, reduction->node->operation, totals.code[i],
                       emit_element(e, reduction->input, use_batch(e, &totals.batch, i)));
        return;
    }
    const struct expr *extent = reduction->input->shape.at[reduction->axes[level]];
    int64_t chunk = CHUNK * (level == reduction->axis_count - 1 ? reduction->lanes_within : 1);
    if (extent->high <= 2 * chunk || reduction->node->operation != OP_ADD ||
        !dtype_is(reduction->input->dtype, CLASS_FLOAT)) {
        add_run(e, reduction, level, expr_constant(e->context, 0), extent, totals);
        return;
    }
    struct scope scope = scope_begin(e);
    const struct expr *start =
        expr_times(open_loop(e, "chunk", expr_over_up(extent, chunk)), chunk);
    const struct expr *length =
        bind_index(e, "length", expr_at_most(expr_sub(extent, start), chunk),
                   expr_constant(e->context, chunk + 1));
    struct totals inner = start_totals(e, reduction, totals.batch);
    add_run(e, reduction, level, start, length, inner);
    add_totals(e, reduction, &totals, &inner);
    scope_end(e, scope);
}

static void reduce_body(struct emitter *e, const struct batch *batch, const void *argument) {
    const struct reduction *reduction = argument;
    struct totals totals = start_totals(e, reduction, *batch);
    for (int i = 0; i < batch->count; i++)
        while (totals.batch.index[i].rank < reduction->input->shape.rank)
            tuple_push(&totals.batch.index[i], expr_constant(e->context, 0));
    add_axes(e, reduction, 0, totals);
    for (int i = 0; i < batch->count; i++)
        emit_result(e, use_batch(e, batch, i), totals.code[i]);
}

void generate_reduce(struct emitter *e) {
    const struct value *result = e->anchor->outputs.at[0];
    struct reduction reduction = {
        .node = e->anchor, .input = e->anchor->inputs.at[0], .lanes_within = 1};
    struct tuple shape = reduction.input->shape;
    int innermost = -1, lanes = target_lanes(e->target, result->dtype);
    for (int i = 0; i < shape.rank; i++) {
        int axis = reduction.input->order[i];
        if (expr_is(shape.at[axis], 1))
            continue;
        innermost = axis;
        if (axis >= result->shape.rank)
            reduction.axes[reduction.axis_count++] = axis;
    }
    bool is_within = innermost >= result->shape.rank && !e->anchor->is_across;
    if (is_within &&
        (shape.at[innermost]->high >= lanes || (expr_is_constant(shape.at[innermost]) &&
                                                shape.at[innermost]->constant > MIN_MASKED_LANES)))
        reduction.lanes_within = lanes;
    emit_nest(e, &(struct nest){e->box, result->order, is_within ? 1 : lanes,
                                is_within ? 1 : TOTALS, true, reduce_body, &reduction});
}

static void scan_body(struct emitter *e, const struct batch *batch, const void *argument) {
    (void)argument;
    const struct node *node = e->anchor;
    struct value *input = node->inputs.at[0];
    const struct code *totals[MAX_STRIP_VECTORS];
    for (int i = 0; i < batch->count; i++)
        totals[i] = declare_total(e, node->operation, input->dtype, e->lanes);
    struct scope scope = scope_begin(e);
    const struct expr *at = open_loop(e, "k", input->shape.at[node->axis]);
    for (int i = 0; i < batch->count; i++) {
        struct tuple index = tuple_replace(use_batch(e, batch, i), node->axis, at);
        accumulate(e, node->operation, totals[i], emit_element(e, input, index));
        emit_result(e, index, totals[i]);
    }
    scope_end(e, scope);
}

// Lines that lie side by side are scanned in the lanes of vectors.
void generate_scan(struct emitter *e) {
    struct box lines = e->box;
    int axis = e->anchor->axis;
    lines.extent.at[axis] = expr_constant(e->context, 1);
    bool is_across = shape_max_count(tuple_slice(lines.extent, axis, lines.extent.rank)) > 1;
    int lanes = is_across ? target_lanes(e->target, e->anchor->outputs.at[0]->dtype) : 1;
    emit_nest(e, &(struct nest){lines, NULL, lanes, lanes > 1 ? TOTALS : 1, true, scan_body, NULL});
}
