// The pass `layout`: orders each value's axes in memory.
//
// The graph keeps ONNX's order of axes throughout. Hot primitives work with channels last, between
// transposes; this pass lets every other value lie the way that its input does, so those transposes
// cancel without a rewrite. Any order is correct, so a poor guess here only costs time.
#include "server/compiler/ir/address.h"
#include "server/compiler/passes/passes.h"

// Composing many reshapes makes indices grow, so a longer chain of views is cut by a copy.
enum { MAX_VIEW_CHAIN = 16, MAX_DIVIDING_VIEWS = 3 };

// How far apart neighbours along each axis are, at the largest shape; 0 where they repeat.
struct strides {
    int64_t along[MAX_RANK];
    int views, dividing_views; // how many lie between the value and what it rearranges
};

struct layout {
    struct context *context;
    struct strides **strides; // by value
};

static struct strides dense_strides(const struct value *value) {
    struct strides strides = {0};
    uint64_t stride = 1;
    for (int i = value->shape.rank - 1; i >= 0; i--) {
        strides.along[value->order[i]] = (int64_t)(stride & INT64_MAX);
        stride *= (uint64_t)value->shape.at[value->order[i]]->high;
    }
    return strides;
}

static struct strides strides_of(const struct layout *layout, const struct value *value) {
    return layout->strides[value->id] ? *layout->strides[value->id] : dense_strides(value);
}

static struct strides view_strides(const struct layout *layout, const struct node *node) {
    struct strides inner = strides_of(layout, node->inputs.at[0]);
    struct tuple source = node->view->source, shape = node->outputs.at[0]->shape;
    struct strides strides = {.views = inner.views + 1,
                              .dividing_views =
                                  inner.dividing_views + !index_is_linear(source, shape.rank)};
    const int64_t origin[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t step[MAX_RANK] = {0};
        step[axis] = 1;
        double distance = 0;
        for (int i = 0; i < source.rank; i++)
            distance += (double)inner.along[i] * ((double)expr_evaluate(source.at[i], step) -
                                                  (double)expr_evaluate(source.at[i], origin));
        distance = distance < 0 ? -distance : distance;
        strides.along[axis] = distance < 0x1p62 ? (int64_t)distance : INT64_MAX;
    }
    return strides;
}

// Sorts the axes that have a stride, widest first, among the places that they hold.
static void order_by_strides(struct value *value, const struct strides *strides) {
    for (int i = 0; i < value->shape.rank; i++) {
        for (int j = i + 1; j < value->shape.rank; j++) {
            uint8_t outer = value->order[i], inner = value->order[j];
            bool are_ranked = value->shape.at[outer]->high > 1 &&
                              value->shape.at[inner]->high > 1 && strides->along[outer] > 0;
            if (are_ranked && strides->along[inner] > strides->along[outer]) {
                value->order[i] = inner;
                value->order[j] = outer;
            }
        }
    }
}

// An input has more say if it repeats along no axis, and most if something has reordered it.
static int say_of(const struct layout *layout, const struct value *input) {
    struct strides strides = strides_of(layout, input);
    bool is_reordered = false;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (input->is_constant || (strides.along[axis] == 0 && input->shape.at[axis]->high > 1))
            return 0;
        is_reordered |= input->order[axis] != axis;
    }
    return 1 + is_reordered;
}

static void follow_inputs(const struct layout *layout, const struct node *node) {
    const struct value *leader = NULL;
    int best = 0;
    for_each (input, node->inputs) {
        int say = say_of(layout, input);
        leader = say > best ? input : leader;
        best = say > best ? say : best;
    }
    if (leader) {
        struct strides strides = strides_of(layout, leader);
        order_by_strides(node->outputs.at[0], &strides);
    }
}

// One that keeps the rank mostly takes elements along one axis, as a resize does.
static void lay_out_gather(const struct layout *layout, const struct node *node) {
    const struct value *data = node->inputs.at[0];
    if (data->shape.rank != node->outputs.at[0]->shape.rank || say_of(layout, data) == 0)
        return;
    struct strides strides = strides_of(layout, data);
    order_by_strides(node->outputs.at[0], &strides);
}

static bool lies_in_rows(struct context *context, struct value *value) {
    struct address address = address_of(context, value, shape_index(value->shape));
    const struct node *node = value_computer(address.base);
    if (node && !address.base->is_stored && node->kind == NODE_VIEW)
        return false; // padded
    int last = value->shape.rank - 1;
    if (!index_is_linear((struct tuple){1, {address.offset}}, value->shape.rank))
        return false;
    return last < 0 || value->shape.at[last]->high <= 1 ||
           expr_is(expr_stride(address.offset, last), 1);
}

static void lay_out_view(struct layout *layout, const struct node *node) {
    struct value *value = node->outputs.at[0];
    if (value->demand == DEMAND_STORED ||
        (value->demand == DEMAND_ROWS && !lies_in_rows(layout->context, value))) {
        value->is_stored = true;
        return;
    }
    struct strides strides = view_strides(layout, node);
    if (value->demand == DEMAND_NONE)
        order_by_strides(value, &strides);
    value->is_stored =
        strides.views > MAX_VIEW_CHAIN || strides.dividing_views > MAX_DIVIDING_VIEWS;
    if (!value->is_stored)
        layout->strides[value->id] = duplicate(layout->context, &strides, 1, sizeof strides);
}

static void lay_out_region(struct layout *layout, const struct region *region) {
    for_each (node, region->nodes) {
        check_cancelled(layout->context);
        if (node->kind == NODE_VIEW)
            lay_out_view(layout, node);
        else if (node->kind == NODE_GATHER)
            lay_out_gather(layout, node);
        else if (node->kind == NODE_MAP || node->kind == NODE_CONCAT || node->kind == NODE_REDUCE)
            follow_inputs(layout, node);
        for_each (inner, node->regions)
            lay_out_region(layout, inner);
    }
}

// A product that wrote a result with channels first would store it a lane at a time. It costs less
// to store whole vectors, and to turn those over in a kernel of their own.
static void store_before_turning(const struct layout *layout, struct value *result, int lanes) {
    struct tuple shape = result->shape;
    if (lanes == 1 || shape.rank < 2 || shape.at[shape.rank - 1]->low < lanes)
        return;
    struct strides strides = view_strides(layout, result->producer);
    bool turns = false;
    for (int axis = 0; axis < shape.rank - 1; axis++)
        turns |= strides.along[axis] == 1 && shape.at[axis]->low >= lanes;
    struct value *source =
        address_of(layout->context, result->producer->inputs.at[0], shape_index(shape)).base;
    if (turns && value_computer(source) && source->producer->kind != NODE_VIEW)
        source->is_stored = true;
}

void choose_layouts(struct program *program) {
    struct layout layout = {program->context, NEW_ARRAY(program->context, struct strides *,
                                                        program->graph.value_count)};
    lay_out_region(&layout, program->graph.body);
    for_each (result, program->graph.body->results)
        store_before_turning(&layout, result, target_lanes(program->options.target, result->dtype));
}
