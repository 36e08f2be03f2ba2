// The pass `select`: chooses how each hot primitive is computed, and states what its kernel needs.
//
// A convolution becomes a window if it is depthwise, Winograd's products where those are cheaper,
// and otherwise one matrix product whose left operand is a view of the input's patches. That view
// is never stored.
#include "server/compiler/passes/select.h"

#include "server/compiler/ir/address.h"
#include "server/compiler/ir/window.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/primitives/builder_internal.h"

enum { MAX_PANEL_VECTORS = 8 };

// With few rows, a wider panel keeps enough independent sums in flight.
static int choose_panel(const struct target *target, enum dtype dtype, int64_t rows,
                        int64_t columns) {
    if (target->array_lanes > 0)
        return (int)(columns < 1                     ? 1
                     : columns < target->array_lanes ? columns
                                                     : target->array_lanes);
    int lanes = target_lanes(target, dtype);
    int64_t vectors = target->tile_vectors;
    while (vectors < MAX_PANEL_VECTORS &&
           rows <= (target->tile_rows - 2) * target->tile_vectors / (2 * vectors))
        vectors *= 2;
    int64_t needed = columns > lanes ? (columns + lanes - 1) / lanes : 1;
    // A short last panel makes poor tiles, and a second copy of the code.
    if (vectors == 4 && needed % 4 != 0 && (needed % 3 == 0 || needed % 3 > needed % 4))
        vectors = 3;
    return (int)(needed < vectors ? needed : vectors) * lanes;
}

// Lays y[batch, depth, column] out in the order that the register tile reads it.
static struct value *pack(struct builder *b, struct value *y, int batch_rank, int panel) {
    int last = y->shape.rank - 1;
    struct tuple shape = tuple_insert(tuple_replace(y->shape, last, size_of(b, panel)), batch_rank,
                                      expr_over_up(y->shape.at[last], panel));
    struct tuple index = shape_index(shape), source = tuple_remove(index, batch_rank);
    source.at[last] = expr_add(expr_times(index.at[batch_rank], panel), source.at[last]);
    struct value *packed = padded_view(b, y, shape, source, zero(b, y->dtype));
    if (!packed->is_constant)
        return demand(b, packed, DEMAND_STORED);
    packed->is_folded = true; // even if the padding makes it grow
    packed->is_literal = false;
    return packed;
}

struct value *packed_product(struct builder *b, struct value *x, struct value *y,
                             struct contraction contraction) {
    struct value *of_bytes = byte_product(b, x, y, contraction);
    if (of_bytes)
        return of_bytes;
    int group = contraction.group ? contraction.group : 1;
    const struct expr *columns = expr_over(y->shape.at[y->shape.rank - 1], group);
    struct tuple rows =
        tuple_slice(x->shape, contraction.batch_rank, x->shape.rank - contraction.depth_rank);
    // The targets of one artifact share the best one's weights. A narrower tile reads them in
    // slices.
    const struct target *target = b->program->options.target;
    int width = choose_panel(y->is_constant ? target->best : target, x->dtype,
                             shape_max_count(rows), columns->high);
    contraction.panel = choose_panel(target, x->dtype, shape_max_count(rows), columns->high);
    while (width % contraction.panel != 0)
        contraction.panel -= target_lanes(target, x->dtype);
    return contract(b, x, pack(b, y, contraction.batch_rank, width * group), contraction, columns);
}

struct tuple spatial_axes(struct tuple shape) {
    return tuple_slice(shape, 1, shape.rank - 1);
}

static struct value *window_over_rows(struct builder *b, enum operation operation, struct value *x,
                                      struct value *weights, const struct node *node) {
    return slide(b, operation, widened_in_place(b, x),
                 weights ? widened_in_place(b, weights) : NULL, node->window,
                 spatial_axes(node->outputs.at[0]->shape));
}

static struct value *select_depthwise(struct builder *b, const struct node *node) {
    struct value *x = node->inputs.at[0], *filters = squeeze(b, node->inputs.at[1], 1);
    int last = x->shape.rank - 1;
    // With a channel multiplier, each input channel feeds several filters.
    struct tuple shape = tuple_replace(x->shape, last, filters->shape.at[0]),
                 source = shape_index(shape);
    source.at[last] = expr_div(source.at[last], expr_div(shape.at[last], x->shape.at[last]));
    return window_over_rows(b, OP_ADD, view(b, x, shape, source),
                            move_axis(b, filters, 0, last - 1), node);
}

// An image of a few colours is read in the planes that it comes in. Interleaving them would take
// about as long as the convolution.
static bool stays_in_planes(struct builder *b, struct value *x) {
    enum { MAX_PLANES = 4 };
    int last = x->shape.rank - 1;
    const struct expr *offset = address_of(b->context, x, shape_index(x->shape)).offset;
    const struct expr *stride = expr_stride(offset, last - 1);
    return x->dtype == DTYPE_FLOAT && x->shape.at[last]->high <= MAX_PLANES &&
           x->shape.at[last]->low > 1 && stride && expr_is(stride, 1);
}

static struct value *demand_with_channels_at(struct builder *b, struct value *x, int axis,
                                             enum demand least) {
    int last = x->shape.rank - 1;
    return axis == last ? demand(b, x, least)
                        : move_axis(b, demand(b, move_axis(b, x, last, axis), least), axis, last);
}

// A copy with the zeros written out costs far less than tests in the register tile would.
static struct value *pad_for_window(struct builder *b, struct value *x, const struct window *window,
                                    struct tuple space, int channel_axis) {
    struct tuple shape = x->shape;
    bool needs_padding = false;
    for (int axis = 0; axis < space.rank; axis++) {
        const struct expr *reach = window_reach(window, axis);
        const struct expr *last = expr_mul(expr_plus(space.at[axis], -1), window->strides.at[axis]);
        shape.at[1 + axis] = expr_at_least(expr_plus(expr_add(last, reach), 1), 0);
        needs_padding |= !expr_is(window->before.at[axis], 0) ||
                         !expr_is_at_most(shape.at[1 + axis], x->shape.at[1 + axis]);
    }
    if (!needs_padding)
        return demand_with_channels_at(b, x, channel_axis, DEMAND_ROWS);
    struct tuple source = shape_index(shape);
    for (int axis = 0; axis < space.rank; axis++)
        source.at[1 + axis] = expr_sub(source.at[1 + axis], window->before.at[axis]);
    return demand_with_channels_at(b, padded_view(b, x, shape, source, zero(b, x->dtype)),
                                   channel_axis, DEMAND_STORED);
}

// The view [group, batch, space, taps, channel of the group] of a padded input.
static struct value *patches(struct builder *b, struct value *x, const struct window *window,
                             struct tuple space, const struct expr *groups,
                             const struct expr *group_size) {
    struct tuple shape =
        tuple_join(tuple_join((struct tuple){2, {groups, x->shape.at[0]}}, space), window->taps);
    tuple_push(&shape, group_size);
    struct tuple index = shape_index(shape), source = {1, {index.at[1]}};
    for (int axis = 0; axis < space.rank; axis++)
        tuple_push(&source,
                   expr_add(expr_mul(index.at[2 + axis], window->strides.at[axis]),
                            expr_mul(index.at[2 + space.rank + axis], window->dilations.at[axis])));
    tuple_push(&source, expr_add(expr_mul(index.at[0], group_size), index.at[shape.rank - 1]));
    return view(b, x, shape, source);
}

// The view [group, taps, channel of the group, filter of the group] of the filters.
static struct value *filter_columns(struct builder *b, struct value *filters,
                                    const struct expr *groups) {
    const struct expr *per_group = expr_div(filters->shape.at[0], groups);
    struct tuple shape =
        tuple_insert(tuple_slice(filters->shape, 2, filters->shape.rank), 0, groups);
    shape = tuple_join(shape, (struct tuple){2, {filters->shape.at[1], per_group}});
    struct tuple index = shape_index(shape);
    const struct expr *filter =
        expr_add(expr_mul(index.at[0], per_group), index.at[shape.rank - 1]);
    struct tuple source = {2, {filter, index.at[shape.rank - 2]}};
    return view(b, filters, shape, tuple_join(source, tuple_slice(index, 1, shape.rank - 2)));
}

static struct value *select_convolution(struct builder *b, const struct node *node) {
    struct value *x = node->inputs.at[0], *filters = node->inputs.at[1];
    struct tuple shape = node->outputs.at[0]->shape, space = spatial_axes(shape);
    const struct expr *group_size = filters->shape.at[1];
    const struct expr *groups = expr_at_least(expr_div(x->shape.at[shape.rank - 1], group_size), 1);
    if (expr_is(group_size, 1) && groups->low > 1)
        return select_depthwise(b, node);
    const struct target *target = b->program->options.target;
    const struct winograd *variant =
        choose_winograd(target->lanes > 1 ? target->best : target, node);
    if (variant)
        return winograd_convolution(b, variant, node);
    bool is_planar = stays_in_planes(b, x);
    x = pad_for_window(b, x, node->window, space, is_planar ? 1 : shape.rank - 1);
    x = patches(b, x, node->window, space, groups, group_size);
    filters = filter_columns(b, filters, groups);
    if (is_planar) {
        x = move_axis(b, x, x->shape.rank - 1, 2 + space.rank);
        filters = move_axis(b, filters, 1 + space.rank, 1);
    }
    struct value *product =
        packed_product(b, x, filters, (struct contraction){1, space.rank + 1, 0});
    return reshape(b, move_axis(b, product, 0, shape.rank - 1), shape);
}

// Returns what replaces the node's output, or null if the node stays.
static struct value *select_node(struct builder *b, struct node *node) {
    struct value **inputs = node->inputs.at;
    switch (node->kind) {
    case NODE_CONVOLVE: return select_convolution(b, node);
    case NODE_CONTRACT:
        return packed_product(b, demand(b, inputs[0], DEMAND_ROWS), inputs[1], node->contraction);
    case NODE_WINDOW:
        return window_over_rows(b, node->operation, inputs[0], node_input(node, 1), node);
    case NODE_ROUTINE:
        for (size_t i = 0; i < node->inputs.count; i++)
            inputs[i] = inputs[i]->is_folded ? inputs[i] : demand(b, inputs[i], DEMAND_STORED);
        return NULL;
    default: return NULL;
    }
}

static bool stops_being_constant(const struct node *node) {
    if (node->outputs.count == 0 || !node->outputs.at[0]->is_constant)
        return false;
    bool stops = node->kind == NODE_ROUTINE;
    for_each (input, node->inputs)
        stops |= value_replacement(input) != input;
    return stops;
}

// A constant too large to fold stays a node, and can't be evaluated once an input is replaced. But
// it may be in the recipe of one that did fold, such as its sum, so the run gets a copy of it.
static struct node *with_replacements(struct builder *b, struct node *node) {
    if (stops_being_constant(node)) {
        const struct node *recipe = node;
        node = duplicate(b->context, recipe, 1, sizeof *recipe);
        node->inputs = node->outputs = (struct values){0};
        for_each (input, recipe->inputs)
            push(b->context, &node->inputs, input);
        for_each (output, recipe->outputs)
            output->image = add_output(b, node, output->dtype, output->shape);
    }
    for (size_t i = 0; i < node->inputs.count; i++)
        node->inputs.at[i] = value_replacement(node->inputs.at[i]);
    return node;
}

static void select_in_region(struct program *program, struct region *region) {
    struct nodes nodes = region->nodes;
    region->nodes = (struct nodes){0};
    struct builder b = builder_for(program, region);
    for_each (node, nodes) {
        struct blame blame;
        blame_node(b.context, &blame, node);
        b.source = node->source;
        struct node *current = with_replacements(&b, node);
        for_each (inner, node->regions)
            select_in_region(program, inner);
        struct value *replacement = select_node(&b, current);
        if (replacement)
            node->outputs.at[0]->image = replacement;
        else
            region_append(b.context, region, current);
        blame_end(&blame);
    }
}

void select_algorithms(struct program *program) {
    select_in_region(program, program->graph.body);
    graph_prune(&program->graph);
}
