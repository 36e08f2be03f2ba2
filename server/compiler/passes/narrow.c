// The pass `narrow`: drops the clamps, choices and index checks that intervals have decided, and
// warns of a sum of bytes that they can't prove to fit.
#include "server/compiler/analyses/firm_ranges.h"
#include "server/compiler/analyses/ranges.h"
#include "server/compiler/analyses/region_tree.h"
#include "server/compiler/passes/passes.h"

// Whether `x` is the minimum of the two. If it is NaN, so is that.
static bool is_least(struct interval x, struct interval other) {
    return !other.may_be_nan && x.high <= other.low;
}

static bool is_greatest(struct interval x, struct interval other) {
    return !other.may_be_nan && x.low >= other.high;
}

// The input that a map always passes on, or null.
static struct value *passed_input(const struct value_ranges *ranges, const struct node *node) {
    struct value *const *inputs = node->inputs.at;
    if (node->operation == OP_SELECT) {
        struct interval condition = range_of(ranges, inputs[0]);
        return condition.low > 0 ? inputs[1] : condition.high == 0 ? inputs[2] : NULL;
    }
    if (node->operation != OP_MINIMUM && node->operation != OP_MAXIMUM)
        return NULL;
    for (size_t i = 0; i < 2; i++)
        if ((node->operation == OP_MINIMUM ? is_least : is_greatest)(
                range_of(ranges, inputs[i]), range_of(ranges, inputs[1 - i])))
            return inputs[i];
    return NULL;
}

// The indices are the last inputs, one for each axis of the first.
static void prove_indices(const struct value_ranges *ranges, struct node *node) {
    struct tuple shape = node->inputs.at[0]->shape;
    struct value *const *indices = node->inputs.at + node->inputs.count - shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        struct interval index = range_of(ranges, indices[axis]);
        if (index.low >= 0 && index.high < (double)shape.at[axis]->low)
            node->proven_axes |= 1U << axis;
    }
}

// Wider integers are left to wrap around in silence, as they do in every other operator.
static bool sums_bytes(const struct value_ranges *ranges, const struct node *node) {
    const struct interval differences_of_bytes = {-UINT8_MAX, UINT8_MAX};
    return has_integer_accumulator(node) &&
           interval_covers(differences_of_bytes, range_of(ranges, node->inputs.at[0])) &&
           interval_covers(differences_of_bytes, range_of(ranges, node->inputs.at[1]));
}

// The weights are only read where the operands' types don't settle it.
static void prove_accumulator(struct program *program, const struct node *node) {
    enum dtype dtype = node->outputs.at[0]->dtype;
    struct interval room = interval_of_type(dtype);
    if (dtype != DTYPE_INT32 ||
        interval_covers(room, accumulator_range(analysis_firm_ranges(program), node)))
        return;
    struct interval sum = accumulator_range(analysis_ranges(program), node);
    if (interval_covers(room, sum))
        return;
    struct blame blame;
    blame_node(program->context, &blame, node);
    warn(program->context,
         "its sums could reach %.0f, and would then overflow their 32 bits\n"
         "  split it along its inner dimension, or quantize it to fewer bits",
         sum.high > -sum.low ? sum.high : sum.low);
    blame_end(&blame);
}

static void narrow_node(struct program *program, struct node *node) {
    const struct value_ranges *ranges = analysis_firm_ranges(program);
    for (size_t i = 0; i < node->inputs.count; i++)
        node->inputs.at[i] = value_replacement(node->inputs.at[i]);
    struct value *passed = node->kind == NODE_MAP ? passed_input(ranges, node) : NULL;
    // What reads a constant was built to fold, and what reads this wasn't.
    if (passed && !passed->is_constant)
        node->outputs.at[0]->image = passed;
    if (node->kind == NODE_GATHER || node->kind == NODE_SCATTER)
        prove_indices(ranges, node);
    if (sums_bytes(ranges, node))
        prove_accumulator(program, node);
}

void narrow_primitives(struct program *program) {
    struct region_tree tree = region_tree_of(program->context, program->graph.body);
    for_each (nested, tree) {
        for_each (node, nested->region->nodes)
            narrow_node(program, node);
    }
    graph_prune(&program->graph);
}
