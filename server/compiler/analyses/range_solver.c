// Intervals as a forward dataflow problem.
#include "server/compiler/analyses/range_solver.h"

#include "server/compiler/analyses/dataflow.h"
#include "server/compiler/analyses/region_tree.h"
#include "server/compiler/base/text.h"
#include "server/compiler/ir/window.h"
#include "server/compiler/primitives/evaluate.h"

#include <float.h>
#include <math.h>

// A computed constant that is larger is bounded from its recipe, which is far quicker than
// evaluating it.
enum { MAX_EVALUATED_ELEMENTS = 1 << 14, MAX_RECIPE_DEPTH = 32 };
// Winograd's transforms err in proportion to the largest sum, whatever a sum's own size.
static const double convolution_error = 0x1p-8;

struct fact {
    struct interval interval;
    struct interval sum; // of a product: `interval` before it is rounded or wrapped
    bool is_known;
    bool is_probability;
};

struct value_ranges {
    struct dataflow flow;
    enum weight_knowledge knowledge;
    struct fact *facts; // by value
};

static struct interval fact_of(const struct value_ranges *ranges, struct value *value, int depth);

// Constants.

static struct interval scan_constant(struct context *context, struct value *constant) {
    void *evaluated = constant->data ? NULL : evaluate(context, constant);
    const void *elements = evaluated ? evaluated : constant->data;
    size_t count = (size_t)shape_max_count(constant->shape);
    struct interval all = {count > 0 ? INFINITY : 0, count > 0 ? -INFINITY : 0};
    for (size_t i = 0; i < count; i++)
        all = interval_join(all, interval_of_element(constant->dtype, elements, i));
    if (evaluated)
        block_free(context, evaluated);
    return all;
}

static bool is_read(const struct value_ranges *ranges, const struct value *constant) {
    if (constant->is_literal)
        return true;
    return ranges->knowledge != WEIGHTS_UNKNOWN &&
           (constant->data || shape_max_count(constant->shape) <= MAX_EVALUATED_ELEMENTS);
}

// Products.

// The sums of the positive weights and of the negative ones that meet in one result.
struct weight_sums {
    double positive, negative;
};

// `x` holds 0, so each term does too, and no partial sum goes beyond the whole.
static struct interval weighted_sum(struct context *context, const struct node *node,
                                    struct interval x, size_t depth) {
    struct value *weights = node->inputs.at[1];
    struct tuple shape = weights->shape;
    size_t count = (size_t)shape_max_count(shape);
    size_t columns = node->kind == NODE_CONTRACT ? (size_t)shape.at[shape.rank - 1]->high : 1;
    void *elements = evaluate(context, weights);
    struct weight_sums *sums = block_allocate(context, columns, sizeof *sums);
    struct interval all = {0, 0, x.may_be_nan};
    for (size_t i = 0; i < count;) {
        for (size_t term = 0; term < depth; term++) {
            for (size_t column = 0; column < columns; column++) {
                struct interval weight = interval_of_element(weights->dtype, elements, i++);
                sums[column].positive += weight.high > 0 ? weight.high : 0;
                sums[column].negative += weight.low < 0 ? weight.low : 0;
            }
        }
        for (struct weight_sums *sum = sums; sum < sums + columns; sum++) {
            all.low = fmin(all.low, sum->positive * x.low + sum->negative * x.high);
            all.high = fmax(all.high, sum->positive * x.high + sum->negative * x.low);
            *sum = (struct weight_sums){0, 0};
        }
    }
    block_free(context, sums);
    block_free(context, elements);
    return all;
}

static bool is_finite(struct interval x) {
    return isfinite(x.low) && isfinite(x.high);
}

static struct interval sum_of_products(const struct value_ranges *ranges, const struct node *node,
                                       struct interval x, struct interval y) {
    struct context *context = ranges->flow.context;
    enum dtype dtype = node->outputs.at[0]->dtype;
    const struct expr *depth = product_depth(context, node);
    x = interval_join(x, (struct interval){0, 0});
    struct interval term =
        interval_apply(OP_MULTIPLY, dtype, (const struct interval *[MAX_OPERANDS]){&x, &y});
    struct interval sum = interval_reduce(OP_ADD, dtype, term, depth);
    double rounding = dtype_is(dtype, CLASS_FLOAT) ? expm1((double)depth->high * FLT_EPSILON) : 0;
    if (ranges->knowledge == WEIGHTS_SUMMED && node->kind != NODE_WINDOW && is_finite(sum) &&
        node->inputs.at[1]->is_folded && !y.may_be_nan && depth->high > 0)
        sum = interval_loosen(weighted_sum(context, node, x, (size_t)depth->high), rounding);
    if (node->kind != NODE_CONVOLVE || !dtype_is(dtype, CLASS_FLOAT))
        return sum;
    double slack = convolution_error * fmax(-sum.low, sum.high);
    return (struct interval){sum.low - slack, sum.high + slack, sum.may_be_nan || slack > 0x1p100};
}

// The other primitives.

// An expression whose bounds are the least and the most taps that meet the input.
static const struct expr *taps_inside(struct context *context, const struct node *node) {
    const struct window *window = node->window;
    bool is_never_empty = true;
    for (int axis = 0; axis < window->taps.rank; axis++) {
        const struct expr *size = node->inputs.at[0]->shape.at[1 + axis],
                          *last = expr_plus(node->outputs.at[0]->shape.at[1 + axis], -1);
        const struct expr *start = window_start(window, axis, last);
        is_never_empty &= expr_is(window->dilations.at[axis], 1) && size->low > 0 &&
                          window->before.at[axis]->high < window->taps.at[axis]->low &&
                          expr_is_at_most(expr_plus(start, 1), size);
    }
    const struct expr *taps = shape_count(context, window->taps);
    return is_never_empty ? taps : expr_variable(0, expr_plus(taps, 1));
}

static struct interval of_map(const struct value_ranges *ranges, const struct node *node,
                              int depth) {
    struct interval intervals[MAX_OPERANDS];
    const struct interval *operands[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < node->inputs.count; i++) {
        intervals[i] = fact_of(ranges, node->inputs.at[i], depth);
        // Two weights are one value only for as long as they are equal.
        bool is_first =
            node->inputs.at[i] == node->inputs.at[0] && !node->inputs.at[i]->is_constant;
        operands[i] = &intervals[is_first ? 0 : i];
    }
    return interval_apply(node->operation, node->outputs.at[0]->dtype, operands);
}

static struct interval join_inputs(const struct value_ranges *ranges, const struct node *node,
                                   size_t count, int depth) {
    struct interval all = fact_of(ranges, node->inputs.at[0], depth);
    for (size_t i = 1; i < count; i++)
        all = interval_join(all, fact_of(ranges, node->inputs.at[i], depth));
    return all;
}

// Before its result is rounded or wrapped. `depth` counts the steps into a constant's recipe.
static struct interval of_node(const struct value_ranges *ranges, const struct node *node,
                               int depth) {
    struct context *context = ranges->flow.context;
    const struct value *output = node->outputs.at[0];
    const struct expr *count = NULL;
    if (product_depth(context, node))
        return sum_of_products(ranges, node, fact_of(ranges, node->inputs.at[0], depth),
                               fact_of(ranges, node->inputs.at[1], depth));
    switch (node->kind) {
    case NODE_MAP: return of_map(ranges, node, depth);
    case NODE_IOTA: return interval_of_size(node->expr);
    case NODE_GATHER: return join_inputs(ranges, node, 1, depth);
    case NODE_VIEW:
    case NODE_CONCAT: return join_inputs(ranges, node, node->inputs.count, depth);
    case NODE_SCATTER:
        if (node->operation == OP_NONE || node->operation == OP_MINIMUM ||
            node->operation == OP_MAXIMUM)
            return join_inputs(ranges, node, 2, depth);
        break;
    case NODE_REDUCE: count = reduced_count(context, node); break;
    case NODE_SCAN: count = output->shape.at[node->axis]; break;
    case NODE_WINDOW: count = taps_inside(context, node); break;
    default: break;
    }
    return count ? interval_reduce(node->operation, output->dtype,
                                   fact_of(ranges, node->inputs.at[0], depth), count)
                 : interval_of_type(output->dtype);
}

// Constants are in no region, and get their facts when they are first read.
static struct interval fact_of(const struct value_ranges *ranges, struct value *value, int depth) {
    struct fact *fact = &ranges->facts[value->id];
    if (fact->is_known)
        return fact->interval;
    struct interval interval = interval_of_type(value->dtype);
    if (value->is_constant && is_read(ranges, value))
        interval = scan_constant(ranges->flow.context, value);
    else if (value->is_constant && value->producer && value->producer->outputs.count == 1 &&
             depth < MAX_RECIPE_DEPTH)
        interval = of_node(ranges, value->producer, depth + 1);
    fact->is_known = true;
    return fact->interval = interval_stored_as(value->dtype, interval);
}

// The dataflow problem.

static bool cover(struct value_ranges *ranges, const struct value *value, struct interval interval,
                  bool widens) {
    struct fact *fact = &ranges->facts[value->id];
    if (fact->is_known && interval_covers(fact->interval, interval))
        return false;
    if (fact->is_known) {
        struct interval whole = interval_of_type(value->dtype);
        interval.low = widens && interval.low < fact->interval.low ? whole.low : interval.low;
        interval.high = widens && interval.high > fact->interval.high ? whole.high : interval.high;
        interval = interval_join(interval, fact->interval);
    }
    fact->interval = interval;
    return fact->is_known = true;
}

static bool join(struct dataflow *flow, struct value *to, struct value *from, bool widens) {
    struct value_ranges *ranges = (struct value_ranges *)flow;
    return cover(ranges, to, fact_of(ranges, from, 0), widens);
}

static void count_iterations(struct value_ranges *ranges, const struct node *loop) {
    double most = fmax(fact_of(ranges, loop->inputs.at[0], 0).high, 0);
    cover(ranges, loop->outputs.at[0], (struct interval){0, most}, false);
    cover(ranges, loop->regions.at[0]->parameters.at[0], (struct interval){0, fmax(most - 1, 0)},
          false);
}

static void transfer(struct dataflow *flow, const struct node *node) {
    struct value_ranges *ranges = (struct value_ranges *)flow;
    if (node->kind == NODE_LOOP)
        count_iterations(ranges, node);
    for (size_t i = 0; node->regions.count == 0 && i < node->outputs.count; i++) {
        const struct value *output = node->outputs.at[i];
        struct fact *fact = &ranges->facts[output->id];
        fact->sum =
            node->outputs.count == 1 ? of_node(ranges, node, 0) : interval_of_type(output->dtype);
        struct interval exact = fact->sum;
        if (fact->is_probability)
            exact = (struct interval){0, 1 + 0x1p-16, true};
        cover(ranges, output, interval_stored_as(output->dtype, exact), false);
    }
}

// Intervals can't see that a quotient's dividend is a part of its divisor.
static void mark_probabilities(struct value_ranges *ranges, struct region *body) {
    struct region_tree tree = region_tree_of(ranges->flow.context, body);
    for_each (nested, tree) {
        for_each (lowered, nested->region->lowered) {
            const struct node *node = lowered.value->producer;
            if (node && node->onnx && !*node->onnx->domain &&
                string_equal(node->onnx->type, "Softmax") && lowered.image->dtype == DTYPE_FLOAT)
                ranges->facts[lowered.image->id].is_probability = true;
        }
    }
}

struct value_ranges *solve_ranges(const struct graph *graph, struct region *body,
                                  enum weight_knowledge knowledge) {
    struct value_ranges *ranges = NEW(graph->context, struct value_ranges);
    *ranges = (struct value_ranges){{graph->context, transfer, join},
                                    knowledge,
                                    NEW_ARRAY(graph->context, struct fact, graph->value_count)};
    mark_probabilities(ranges, body);
    for_each (parameter, body->parameters)
        cover(ranges, parameter, interval_of_type(parameter->dtype), false);
    solve_forward(&ranges->flow, body);
    return ranges;
}

bool has_range(const struct value_ranges *ranges, const struct value *value) {
    return !value->container && (value->is_folded || ranges->facts[value->id].is_known);
}

struct interval range_of(const struct value_ranges *ranges, struct value *value) {
    return fact_of(ranges, value, 0);
}

bool has_integer_accumulator(const struct node *node) {
    bool is_product = node->kind == NODE_CONTRACT || node->kind == NODE_CONVOLVE;
    return is_product && dtype_is(node->outputs.at[0]->dtype, CLASS_INTEGER);
}

struct interval accumulator_range(const struct value_ranges *ranges, const struct node *node) {
    return ranges->facts[node->outputs.at[0]->id].sum;
}
