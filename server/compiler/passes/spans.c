// Interval arithmetic on indices, with intervals that move with the task.
#include "server/compiler/passes/spans.h"

#include "server/compiler/ir/window.h"

#include <stdlib.h>

struct need {
    unsigned round, trace; // in which `along` was last added to
    size_t readers;
    struct span *along;
};

static const struct span whole = {.task_axis = WHOLE_AXIS};

// Products of two such numbers, and sums of many of those, don't overflow.
static bool is_modest(int64_t low, int64_t high) {
    return low > -(1 << 26) && high < 1 << 26;
}

static struct span span_of(const struct expr *index, const struct part *part);

// The same positions in every task.
static struct span fixed_span(const struct expr *index) {
    return is_modest(index->low, index->high) ? (struct span){0, 0, index->low, index->high}
                                              : whole;
}

// Terms that move along another task axis than the one with the longest step count in full.
static struct span span_of_sum(const struct expr *sum, const struct part *part) {
    struct span total = {0, 0, sum->constant, sum->constant};
    int64_t longest = 0;
    for (size_t i = 0; i < sum->term_count; i++) {
        struct term term = sum->terms[i];
        if (!is_modest(term.coefficient, term.coefficient) ||
            !is_modest(term.factor->low, term.factor->high))
            return whole;
        struct span span = span_of(term.factor, part);
        if (llabs(span.step * term.coefficient) > longest) {
            longest = llabs(span.step * term.coefficient);
            total.task_axis = span.task_axis;
        }
    }
    for (size_t i = 0; i < sum->term_count; i++) {
        struct term term = sum->terms[i];
        struct span span = span_of(term.factor, part);
        if (span.task_axis == WHOLE_AXIS || (span.step != 0 && span.task_axis != total.task_axis))
            span = fixed_span(term.factor);
        total.step += term.coefficient * span.step;
        total.low += term.coefficient * (term.coefficient > 0 ? span.low : span.high);
        total.high += term.coefficient * (term.coefficient > 0 ? span.high : span.low);
    }
    return is_modest(total.step, total.step) && is_modest(total.low, total.high) ? total : whole;
}

static struct span span_of(const struct expr *index, const struct part *part) {
    if (!index->has_variables || !is_modest(index->constant, index->constant))
        return fixed_span(index);
    if (index->kind == EXPR_VARIABLE)
        return part->along[index->id];
    if (index->kind == EXPR_SUM)
        return span_of_sum(index, part);
    if (index->kind != EXPR_DIV || !expr_is_constant(index->right))
        return fixed_span(index);
    struct span span = span_of(index->left, part);
    int64_t divisor = index->right->constant;
    if (span.task_axis == WHOLE_AXIS || span.step % divisor != 0)
        return fixed_span(index);
    return (struct span){span.task_axis, span.step / divisor, floor_divide(span.low, divisor),
                         floor_divide(span.high, divisor)};
}

struct part whole_part(void) {
    struct part part;
    for (int axis = 0; axis < MAX_RANK; axis++)
        part.along[axis] = whole;
    return part;
}

double part_count(const struct part *part, struct tuple shape) {
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)span_length(part->along[axis], shape.at[axis]);
    return count;
}

static struct span within(struct span span, const struct expr *size) {
    return span_length(span, size) < size->high ? span : whole;
}

// The part of a value of this shape that `index` reaches from `part`.
static struct part map_part(struct tuple index, const struct part *part, struct tuple shape) {
    struct part mapped = whole_part();
    for (int axis = 0; axis < index.rank; axis++)
        mapped.along[axis] = within(span_of(index.at[axis], part), shape.at[axis]);
    return mapped;
}

static struct part leading_axes(const struct part *part, int count) {
    struct part leading = whole_part();
    memcpy(leading.along, part->along, (size_t)count * sizeof *part->along);
    return leading;
}

static struct part under_window(const struct node *node, const struct part *output) {
    const struct window *window = node->window;
    struct tuple index = shape_index(node->outputs.at[0]->shape);
    struct part part = *output;
    for (int axis = 0; axis < window->taps.rank; axis++) {
        const struct expr *first = window_start(window, axis, index.at[1 + axis]);
        const struct expr *reach = window_reach(window, axis);
        struct span span = is_modest(0, reach->high) ? span_of(first, output) : whole;
        span.high += span.task_axis == WHOLE_AXIS ? 0 : reach->high;
        part.along[1 + axis] = within(span, node->inputs.at[0]->shape.at[1 + axis]);
    }
    return part;
}

// What a node reads of input i, to compute this part of its output.
static struct part part_of_input(const struct node *node, size_t i, const struct part *output) {
    int rank = node->outputs.at[0]->shape.rank;
    switch (node->kind) {
    case NODE_VIEW:
        return i == 0 ? map_part(node->view->source, output, node->inputs.at[0]->shape)
                      : whole_part();
    case NODE_GATHER: return i == 0 ? whole_part() : *output;
    case NODE_WINDOW: return i == 0 ? under_window(node, output) : whole_part();
    case NODE_CONTRACT:
        return leading_axes(output, i == 0 ? rank - 1 : node->contraction.batch_rank);
    default: return leading_axes(output, rank); // what differs can't be cut, or isn't in the output
    }
}

bool can_run_in_parts(const struct outline *kernel) {
    if (shape_max_count(kernel->root->shape) == 0)
        return false;
    switch (outline_kind(kernel)) {
    case NODE_MAP:
    case NODE_CONCAT:
    case NODE_REDUCE:
    case NODE_SCAN:
    case NODE_CONTRACT:
    case NODE_WINDOW:
    case NODE_TRANSFORM: return true;
    default: return false;
    }
}

bool can_cut_axis(const struct outline *kernel, int axis) {
    int rank = outline_domain(kernel)->shape.rank;
    switch (outline_kind(kernel)) {
    case NODE_CONCAT:
    case NODE_SCAN: return axis != kernel->anchor->axis;
    case NODE_CONTRACT: return axis < rank - 1;
    case NODE_WINDOW: return axis < rank - 2;
    // Its vectors must stay along the channels, where a crop keeps or drops all their lanes.
    case NODE_TRANSFORM: return axis >= 2 && axis < rank - 1;
    default: return true;
    }
}

struct part loops_for_root(const struct outline *kernel, struct part root) {
    for (size_t i = kernel->anchor_views.count; i-- > 0;)
        root = part_of_input(kernel->anchor_views.at[i], 0, &root);
    for (int axis = 0; axis < outline_domain(kernel)->shape.rank; axis++)
        root.along[axis] = can_cut_axis(kernel, axis) ? root.along[axis] : whole;
    return root;
}

struct part root_for_loops(const struct outline *kernel, struct part loops) {
    for_each (view, kernel->anchor_views)
        loops = map_part(view->view->inverse, &loops, view->outputs.at[0]->shape);
    return loops;
}

struct needs needs_new(struct program *program) {
    return (struct needs){program->context,
                          NEW_ARRAY(program->context, struct need, program->graph.value_count), 1,
                          0};
}

void needs_forget(struct needs *needs) {
    needs->round++;
}

static struct span hull(struct span a, struct span b) {
    if (a.task_axis != b.task_axis || a.step != b.step)
        return whole;
    return (struct span){a.task_axis, a.step, a.low < b.low ? a.low : b.low,
                         a.high > b.high ? a.high : b.high};
}

static void add_need(struct needs *needs, const struct value *value, struct part part) {
    struct need *need = &needs->of[value->id];
    if (!need->along)
        need->along = NEW_ARRAY(needs->context, struct span, (size_t)value->shape.rank + 1);
    // A view that several kernels share is followed for each of them anew.
    bool is_buffer = value->is_stored || !value_computer(value);
    bool is_first = is_buffer ? need->round != needs->round : need->trace != needs->trace;
    for (int axis = 0; axis < value->shape.rank; axis++)
        need->along[axis] =
            is_first ? part.along[axis]
                     : within(hull(need->along[axis], part.along[axis]), value->shape.at[axis]);
    need->readers = (is_first ? 0 : need->readers) + (need->trace != needs->trace);
    need->round = needs->round;
    need->trace = needs->trace;
}

size_t needs_of(const struct needs *needs, const struct value *value, struct part *part) {
    const struct need *need = &needs->of[value->id];
    *part = whole_part();
    if (need->round != needs->round)
        return 0;
    memcpy(part->along, need->along, (size_t)value->shape.rank * sizeof *part->along);
    return need->readers;
}

void needs_trace(struct needs *needs, const struct outline *kernel, const struct part *loops,
                 const struct part *held) {
    needs->trace++;
    for (size_t n = kernel->nodes.count; n-- > 0;) {
        const struct node *node = kernel->nodes.at[n];
        struct part output = node == kernel->anchor ? *loops : *held;
        if (node != kernel->anchor && node != kernel->root->producer)
            needs_of(needs, node->outputs.at[0], &output);
        for (size_t i = 0; i < node->inputs.count; i++)
            add_need(needs, node->inputs.at[i], part_of_input(node, i, &output));
    }
}
